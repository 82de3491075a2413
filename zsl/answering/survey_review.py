"""The review's rows on a survey, kept in step with its table of sightings."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zsl.answering.event_view import clarity
from zsl.answering.inbox_survey import InboxSurvey
from zsl.data.boxes import box_at, boxes_of, kind_of
from zsl.data.decisions import KEY_PREFIX
from zsl.data.frames import Answer, State, column
from zsl.data.labels import Words
from zsl.data.photo_set import EVENT, PhotoSet
from zsl.data.subjects import picture_of
from zsl.labelling.known import Known
from zsl.options.using import NO_BOX, UNCERTAIN, UNKNOWN


def place_of(row: dict[str, Any]) -> tuple[str, str, int | None]:
    """Return the key of a row's answer in `InboxSurvey.answers`."""
    return row["event"], picture_of(row["key"].removeprefix(KEY_PREFIX)), row["box"]


def shows(answer: Answer) -> str:
    """Boxes of an event that agree in this seem to show the same thing."""
    return f"{kind_of(answer.box.detection)} {answer.label}"


def judged_in_events(photos: PhotoSet, survey: InboxSurvey, words: Words, names: list[str]) -> list[np.ndarray]:
    """Return these boxes' likeliest classes among `names`, their probabilities and familiarity, each (n_box,)."""
    answers, number = (
        survey.answers(words, set(column(photos, EVENT))),
        {name: place for place, name in enumerate(names)},
    )
    places = zip(column(photos, EVENT), map(picture_of, photos.keys), (b.shown for b in boxes_of(photos)), strict=True)
    own = [answers[place] for place in places]
    return [
        np.array([number.get(each.label, 0) for each in own], int),
        np.array([each.probability for each in own], np.float32),
        np.array([each.ranks[0].get("familiarity", 1) for each in own], np.float32),
    ]


def as_answered(rows: pa.Table, survey: InboxSurvey, words: Words) -> pa.Table:
    """Return the rows with the answers that the table has now, without those whose sighting a person has checked."""
    names = survey.events_with(words)
    is_touched = pc.and_(_is_among(rows["event"], names), _is_among(rows["reason"], [UNKNOWN, UNCERTAIN, NO_BOX]))
    if not len(places := pc.indices_nonzero(is_touched)):
        return rows
    touched = rows.take(places).to_pylist()
    events = {each.name: each for each in survey.events(words, {row["event"] for row in touched})}
    answers = survey.answers(words, events)
    checked = {(name, each.name) for name, event in events.items() for each in event.sightings if each.checked}
    kept = dict[int, dict[str, Any]]()
    for place, row in zip(places.to_pylist(), touched, strict=True):
        answer = answers.get(place_of(row))
        if row["reason"] == NO_BOX:
            kept |= {} if events[row["event"]].sightings[0].state.is_sighting else {place: row}
        elif not answer or answer.state is State.UNKNOWN:
            kept[place] = row
        elif (row["event"], answer.name) not in checked:
            now = {"suggested": answer.name, "probability": answer.probability, "shows": shows(answer)}
            kept[place] = row | now | {"reason": UNCERTAIN, "alike": None}
    others = pc.indices_nonzero(pc.invert(is_touched))
    order = pc.sort_indices(pa.concat_arrays([others, pa.array(kept, others.type)]))
    return pa.concat_tables([rows.take(others), pa.Table.from_pylist(list(kept.values()), rows.schema)]).take(order)


def clearest_of_each(rows: pa.Table, known: Known) -> pa.Table:
    """Return one row for the boxes of an event that seem to show the same."""
    best = dict[tuple[Any, ...], tuple[float, int]]()
    for place, row in enumerate(rows.select(["id", "key", "event", "reason", "shows"]).to_pylist()):
        copies = known.copies(row["key"].removeprefix(KEY_PREFIX))
        own = (-clarity(box_at(known.photos, copies[0])) if copies else 0, place)
        question = (row["event"] or (row["id"],), row["reason"], row["shows"])
        best[question] = min(best.get(question, own), own)
    return rows.take(pa.array([place for _, place in best.values()], pa.int64()))


def with_predictions(photos: list[dict[str, Any]], survey: InboxSurvey, words: Words) -> list[dict[str, Any]]:
    """Return Browse's photos with the table's answers in place of those for single boxes."""
    answers = survey.answers(words, {each["event"] for each in photos})
    found = ((each, answers.get(place_of(each))) for each in photos)
    return [
        each | {"predicted": own.label, "is_unknown": own.state is State.UNKNOWN} if own and not own.checked else each
        for each, own in found
    ]


def pooled_likeliest(row: dict[str, Any], survey: InboxSurvey, words: Words) -> dict[str, float]:
    """Return the classes of a row's box with their probabilities, as the table of answers has them."""
    answer = survey.answers(words, [row["event"]]).get(place_of(row))
    is_known = answer and answer.state is not State.UNKNOWN
    return {each["class_name"]: each["probability"] for each in answer.ranks} if answer and is_known else {}


def first_of_each(ids: np.ndarray) -> np.ndarray:
    """Return a mask (n_row,) of the first row of each frame."""
    return np.isin(np.arange(len(ids)), np.unique(ids, return_index=True)[1])


def _is_among(cells: pa.ChunkedArray, values: Iterable[str]) -> pa.Array:
    return pc.is_in(cells, pa.array(list(values), pa.string())).combine_chunks()
