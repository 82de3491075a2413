"""Routes for the review's queue and grid."""

from collections import Counter
from itertools import accumulate
from typing import Annotated, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Query

from flows.web.auditing import sample_of, standing_of
from flows.web.browsing import Limit, Offset, card
from flows.web.messages import Grid, Queue
from flows.web.published import Current
from zsl.answering.gallery import Gallery
from zsl.answering.questions import questions, undecided
from zsl.options.using import ACCEPTED, AUDIT, DUPLICATE, LABEL, NO_BOX, UNCERTAIN, UNKNOWN

router = APIRouter(prefix="/review", tags=["review"])

N_CHOICES, MOST_CLASSES = 4, 12


@router.get("", response_model=Queue)
def queue(
    published: Current,
    reason: Literal["unknown", "label", "uncertain", "duplicate", "empty", "accepted", "audit"] | None = None,
    offset: Offset = 0,
    at: Annotated[str | None, Query(description="Start at this photo, in place of `reason` and `offset`.")] = None,
    limit: Annotated[int, Query(ge=0, le=200)] = 2,
    wait: Annotated[bool, Query(description="If not, reasons that are still being worked out have no count.")] = True,
) -> dict[str, Any]:
    """The undecided photos of one reason, the most urgent first. Default: the first reason that has any."""
    gallery = published.gallery()
    rows, is_whole = gallery.queue(is_patient=wait or reason in (LABEL, DUPLICATE))
    sample = sample_of(gallery, rows := undecided(rows, gallery.desk))
    rows, subjects = questions(rows)
    rows = pa.concat_tables([rows, sample])
    reasons = [UNKNOWN, LABEL, UNCERTAIN, DUPLICATE] if is_whole else [UNKNOWN, UNCERTAIN]
    reasons += [e for e in (NO_BOX, AUDIT, ACCEPTED) if reason == e or pc.index(rows["reason"], e).as_py() >= 0]
    sections = {each: rows.filter(pc.equal(rows["reason"], each)) for each in reasons}
    shown: str = reason or next((each for each in sections if each != ACCEPTED and len(sections[each])), reasons[1])
    for each, section in sorted(sections.items(), key=lambda each: each[0] == reason):
        if at is not None and (place := pc.index(section["id"], at).as_py()) >= 0:
            shown, offset = each, place
    offset = offset if offset < len(sections[shown]) else 0  # Those that were skipped come round again.
    return gallery.desk.pending() | {
        "run_id": gallery.run.id,
        "counts": {each: len(section) for each, section in sections.items()},
        "n_open": len(sections[UNKNOWN]) + len(sections[UNCERTAIN]),
        **standing_of(gallery),
        "rejection": gallery.desk.rejection,
        "reason": shown,
        "offset": offset,
        "questions": [
            _question(gallery, row, [row] if shown == AUDIT else subjects.get((row["id"], row["key"]), [row]))
            for row in sections[shown][offset : offset + limit].to_pylist()
        ],
    }


def _question(gallery: Gallery, row: dict[str, Any], subjects: list[dict[str, Any]]) -> dict[str, Any]:
    row = row | {"subjects": subjects, "others": sorted({each["id"] for each in subjects} - {row["id"]})}
    if row["reason"] in (DUPLICATE, NO_BOX):
        return row | {"choices": []}
    likeliest = gallery.likeliest(row["key"], N_CHOICES)
    # A labelled photo has drawn its own class toward itself, so only its held-out probability is fair.
    probabilities = (likeliest if row["reason"] not in (LABEL, UNKNOWN) else {}) | {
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
) -> dict[str, Any]:
    """The inbox's undecided photos that the model gives to each of these classes, the most typical first."""
    gallery = published.gallery()
    rows = undecided(gallery.queue(is_patient=False)[0], gallery.desk)
    inbox = rows.filter(pc.equal(rows["reason"], UNCERTAIN))
    counts = Counter(inbox["suggested"].to_pylist())
    order = [name for name in gallery.grid_order if name in counts]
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
