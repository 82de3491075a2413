"""The page's questions: which rows of the review are asked together, and which boxes an answer is for."""

from collections import defaultdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from zsl.answering.gallery import Gallery
from zsl.answering.review import SHOWS
from zsl.answering.survey_review import as_answered
from zsl.data.decisions import KEY_PREFIX
from zsl.data.entries import statements_of
from zsl.data.labels import word_on
from zsl.data.subjects import picture_of
from zsl.labelling.desk import Asked, Desk

Subjects = list[dict[str, Any]]  # each with `id`, `box` and `key`


def undecided(rows: pa.Table, desk: Desk) -> pa.Table:
    """The review's rows without those that a waiting decision answers."""
    known = desk.known
    words = known.words(waiting := known.waiting())
    pictures = {picture_of(each.subject) for each in statements_of(waiting)}
    keys = (known.photos.keys[row] for picture in pictures for row in known.rows_of_picture(picture))
    answered = [KEY_PREFIX + key for key in keys if (word := word_on(words, key)) and word.is_decision]
    return rows.filter(pc.invert(pc.is_in(rows["key"], pa.array(answered, pa.string()))))


def in_step(rows: pa.Table, gallery: Gallery) -> pa.Table:
    """The undecided rows as a survey's table has them now. An audit's sample must be taken before this."""
    return as_answered(rows, gallery.survey, gallery.desk.words()) if gallery.survey else rows


def questions(rows: pa.Table) -> tuple[pa.Table, dict[tuple[str, str], Subjects]]:
    """The boxes of an event, or else of a frame, that seem to show the same are one question.

    Returns the first row of each question, and by that row's id and key its subjects, if there are any boxes or events.
    """
    if rows["event"].null_count == rows["box"].null_count == len(rows):
        return rows, {}
    asked, firsts = defaultdict[tuple[Any, ...], Subjects](list), []
    columns = rows.select(["id", "box", "key", "event", "reason", "label", SHOWS.name]).to_pydict().values()
    for place, (id, box, key, event, *alike) in enumerate(zip(*columns, strict=True)):
        own = asked[event or (id,), *alike]
        firsts += [place] * (not own)
        own.append({"id": id, "box": box, "key": key})
    return rows.take(pa.array(firsts, pa.int64())), {(own[0]["id"], own[0]["key"]): own for own in asked.values()}


def as_asked(gallery: Gallery, photos: list[Asked]) -> list[Asked]:
    """The photos of one answer, with the boxes that its question asked about in place of each whole frame.

    The question is told by the first photo's key, or by the other frames. An id alone answers no question.
    """
    known, first = gallery.desk.known, photos[0]
    is_open = [each.box is None and len(known.frame(each.id)) > 1 for each in photos]
    if first.is_tally or not any(is_open) or not (first.key or len(photos) > 1):
        return photos
    key, ids = (first.key or "").removeprefix(KEY_PREFIX), {each.id for each in photos}
    leads = {KEY_PREFIX + known.photos.keys[row] for row in known.rows(first.id, first.box, key, first.label or "")}
    rows, every = questions(in_step(undecided(gallery.queue()[0], gallery.desk), gallery))
    fitting = [
        (every[row["id"], row["key"]], row["suggested"])
        for row in rows.select(["id", "key", "suggested"]).to_pylist()
        if any(each["id"] == first.id and each["key"] in leads for each in every.get((row["id"], row["key"]), ()))
    ]
    if not fitting:
        return photos
    subjects, _ = max(fitting, key=lambda each: ({one["id"] for one in each[0]} == ids, each[1] == first.label))
    found = []
    for photo, is_whole in zip(photos, is_open, strict=True):
        own = [each for each in subjects if each["id"] == photo.id] if is_whole else []
        is_among = photo.key is None or photo.key in (each["key"] for each in own)
        found += [photo._replace(box=each["box"], key=each["key"]) for each in own if is_among] or [photo]
    return found
