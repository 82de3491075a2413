"""Routes for the review's queue and grid."""

from collections import Counter
from itertools import accumulate
from typing import Annotated, Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Query

from flows.web.auditing import sample_of, standing_of
from flows.web.browsing import Limit, Offset, card
from flows.web.messages import Grid, Holding, Queue
from flows.web.published import Current, Published
from zsl.answering.event_view import EventView
from zsl.answering.gallery import Gallery
from zsl.answering.questions import in_step, questions, undecided
from zsl.answering.survey_review import clearest_of_each, pooled_likeliest
from zsl.options.using import ACCEPTED, AUDIT, DUPLICATE, LABEL, NO_BOX, UNCERTAIN, UNKNOWN

router = APIRouter(prefix="/review", tags=["review"])

N_CHOICES, MOST_CLASSES = 4, 12

Reviewer = Annotated[
    str | None, Query(max_length=100, description="Any name. Photos that another name is shown are left out.")
]


class Rows(NamedTuple):
    """The review's rows that no waiting decision answers."""

    gallery: Gallery
    rows: pa.Table
    is_whole: bool  # whether the labelled photos' are among them
    is_sample: bool  # whether they are only of a sample of the inbox


def _open_rows(published: Published, reason: str | None, may_hurry: bool, may_sample: bool) -> Rows:
    def read(gallery: Gallery) -> Rows:
        if may_hurry and may_sample and (first := gallery.first_questions()) is not None:
            rows = undecided(first, gallery.desk)
            if len(rows.filter(pc.field("reason") == reason) if reason else rows):
                return Rows(gallery, rows, is_whole=False, is_sample=True)
        rows, is_whole = gallery.queue(is_patient=not may_hurry)
        return Rows(gallery, undecided(rows, gallery.desk), is_whole, is_sample=False)

    return published.reading(read)


def _without(rows: pa.Table, keys: set[str]) -> pa.Table:
    return rows.filter(pc.invert(pc.is_in(rows["key"], pa.array(keys, pa.string())))) if keys else rows


@router.post("/hold")
def hold(published: Current, holding: Holding) -> None:
    """Keep a reviewer's subjects from the others for another half minute. No keys give them back."""
    published.holds.renew(holding.reviewer, holding.keys)


@router.get("", response_model=Queue)
def queue(
    published: Current,
    reason: Literal["unknown", "label", "uncertain", "duplicate", "empty", "accepted", "audit"] | None = None,
    offset: Offset = 0,
    at: Annotated[str | None, Query(description="An id or a key to start at, in place of `offset`.")] = None,
    limit: Annotated[int, Query(ge=0, le=200)] = 2,
    wait: Annotated[bool, Query(description="If not, reasons that are still being worked out have no count.")] = True,
    reviewer: Reviewer = None,
) -> dict[str, Any]:
    """The undecided photos of one reason, the most urgent first. Default: the first reason that has any."""
    may_hurry = not wait and reason not in (LABEL, DUPLICATE)
    gallery, rows, is_whole, is_sample = _open_rows(published, reason, may_hurry, may_sample=at is None)
    audit, (rows, subjects) = sample_of(gallery, rows), questions(in_step(rows, gallery))
    rows = pa.concat_tables([rows, audit])
    reasons = [UNKNOWN, LABEL, UNCERTAIN, DUPLICATE] if is_whole else [UNKNOWN, UNCERTAIN]
    reasons += [e for e in (NO_BOX, AUDIT, ACCEPTED) if reason == e or pc.index(rows["reason"], e).as_py() >= 0]
    sections = {each: rows.filter(pc.equal(rows["reason"], each)) for each in reasons}
    counts = {} if is_sample else {each: len(section) for each, section in sections.items()}
    lead = next((key for (_, key), own in subjects.items() if any(each["key"] == at for each in own)), at)
    with published.holds.dealing(reviewer) as (held, own):
        sections = {each: _without(section, held - {lead}) for each, section in sections.items()}
        shown: str = reason or next((each for each in sections if each != ACCEPTED and len(sections[each])), reasons[1])
        for each, section in sorted(sections.items(), key=lambda each: each[0] == reason) if lead else ():
            if (place := max(pc.index(section[column], lead).as_py() for column in ("id", "key"))) >= 0:
                shown, offset = each, place
        offset = offset if offset < len(sections[shown]) else 0  # Those that were skipped come round again.
        asked = [
            (row, [row] if shown == AUDIT else subjects.get((row["id"], row["key"]), [row]))
            for row in sections[shown][offset : offset + limit].to_pylist()
        ]
        own.update(each["key"] for _, first in asked[:1] for each in first)
    return gallery.desk.pending() | {
        "run_id": gallery.run.id,
        "counts": counts,
        "n_open": counts.get(UNKNOWN, 0) + counts.get(UNCERTAIN, 0),
        **standing_of(gallery),
        "is_whole": is_whole,
        "reason": shown,
        "offset": offset,
        "questions": [_question(gallery, *each) for each in asked],
    }


def _question(gallery: Gallery, row: dict[str, Any], subjects: list[dict[str, Any]]) -> dict[str, Any]:
    row = row | {"subjects": subjects, "others": sorted({each["id"] for each in subjects} - {row["id"]})}
    survey, words = gallery.survey, gallery.desk.words()
    if row["reason"] != DUPLICATE and (row["event"] or row["box"] is not None):
        view, events = EventView(gallery.desk, words), survey.events(words, [row["event"]]) if survey else []
        row["stills"] = view.stills(events[0]) if events else view.stills_of([row["id"], *row["others"]])
    if row["reason"] in (DUPLICATE, NO_BOX):
        return row | {"choices": []}
    pooled = pooled_likeliest(row, survey, words) if survey and row["reason"] != LABEL else {}
    likeliest = pooled or gallery.likeliest(row["key"], N_CHOICES)
    # A labelled photo has drawn its own class toward itself, so only its held-out probability is fair.
    probabilities = pooled or (likeliest if row["reason"] not in (LABEL, UNKNOWN) else {}) | {
        row["suggested"]: row["probability"]
    }
    names = list(dict.fromkeys(filter(None, [row["suggested"], row["label"], *likeliest])))[:N_CHOICES]
    return row | {"choices": [card(gallery, name) | {"probability": probabilities.get(name)} for name in names]}


@router.get("/grid", response_model=Grid)
def grid(
    published: Current,
    names: Annotated[
        list[str] | None, Query(alias="class", description="Default: the first that fill a screen.")
    ] = None,
    alike: Annotated[int | None, Query(description="In place of classes, this group of unknown photos.")] = None,
    limit: Limit = 48,
    reviewer: Reviewer = None,
) -> dict[str, Any]:
    """The inbox's undecided photos that the model gives to each of these classes, the most typical first."""
    gallery, rows, *_ = _open_rows(published, None, may_hurry=True, may_sample=False)
    rows = clearest_of_each(in_step(rows, gallery), gallery.desk.known) if gallery.survey else rows
    with published.holds.dealing(reviewer) as (held, own):
        free = _without(rows, held)
        screen = _screenful(gallery, free, names, alike, limit)
        own.update(photo["key"] for group in screen["groups"] for photo in group["photos"])
    wanted = pc.field("alike") == alike if alike else pc.field("reason") == UNCERTAIN
    return screen | {"n_held": len(rows.filter(wanted)) - len(free.filter(wanted))}


def _screenful(
    gallery: Gallery, rows: pa.Table, names: list[str] | None, alike: int | None, limit: int
) -> dict[str, Any]:
    inbox = rows.filter(pc.equal(rows["reason"], UNCERTAIN))
    counts = Counter(inbox["suggested"].to_pylist())
    order = [name for name in dict.fromkeys([*gallery.grid_order, *counts]) if name in counts]
    filling = [name for name, n in zip(order, accumulate(map(counts.__getitem__, order)), strict=True) if n <= limit]

    def group(name: str | None, own: pa.Table) -> dict[str, Any]:
        photos, rivals = gallery.typical_first(own.select(["id", "box", "key"]).to_pylist(), name, N_CHOICES - 1)
        cards = [card(gallery, each) for each in rivals]
        return {
            "suggested": name and card(gallery, name),
            "rivals": cards,
            "total": len(photos),
            "photos": photos[:limit],
        }

    shown = [name for name in names or filling or order[:1] if name in counts][:MOST_CLASSES]
    groups = [(name, inbox.filter(pc.equal(inbox["suggested"], name))) for name in shown]
    return {
        "run_id": gallery.run.id,
        "classes": [{"class_name": each, "n_photos": counts[each]} for each in order],
        "groups": [group(None, rows.filter(pc.equal(rows["alike"], alike)))]
        if alike
        else [group(*each) for each in groups],
        "limit": limit,
        "most_classes": MOST_CLASSES,
    }
