"""Routes for the review queue. Decisions wait in the workspace until they are published together."""

from typing import Annotated, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, HTTPException, Query

import zsl
from flows.web.browsing import Offset, card
from flows.web.messages import Decision, Publication, Queue
from flows.web.published import Current
from zsl.options.review import DUPLICATE, LABEL, UNCERTAIN
from zsl.stages.gallery import Gallery
from zsl.stages.steps.known_photos import TEST
from zsl.storage.additions import standing_decisions
from zsl.storage.pending import Pending

router = APIRouter(prefix="/review", tags=["review"])

N_CHOICES = 4


@router.get("", response_model=Queue)
def queue(
    published: Current,
    reason: Literal["label", "uncertain", "duplicate"] | None = None,
    offset: Offset = 0,
    at: Annotated[str | None, Query(description="Start at this photo, in place of `reason` and `offset`.")] = None,
    limit: Annotated[int, Query(ge=0, le=200)] = 2,
) -> dict[str, Any]:
    """The undecided photos of one reason, the most urgent first. Default: the first reason that has any."""
    gallery = published.gallery()
    rows, pending = gallery.queue(), Pending(published.workspace).read()
    rows = rows.filter(pc.invert(pc.is_in(rows["id"], pa.array([id for id, _ in pending], pa.string()))))
    sections = {each: rows.filter(pc.equal(rows["reason"], each)) for each in (LABEL, UNCERTAIN, DUPLICATE)}
    shown: str = reason or next((each for each, section in sections.items() if len(section)), LABEL)
    for each, section in sections.items():
        if at is not None and (place := pc.index(section["id"], at).as_py()) >= 0:
            shown, offset = each, place
    offset = offset if offset < len(sections[shown]) else 0  # Those that were skipped come round again.
    return {
        "run_id": gallery.run.id,
        "counts": {each: len(section) for each, section in sections.items()},
        "n_pending": len(dict(pending)),
        "last": {"id": pending[-1][0], "label": pending[-1][1]} if pending else None,
        "rejection": gallery.rejection,
        "reason": shown,
        "offset": offset,
        "questions": [_question(gallery, row) for row in sections[shown][offset : offset + limit].to_pylist()],
    }


def _question(gallery: Gallery, row: dict[str, Any]) -> dict[str, Any]:
    if row["reason"] == DUPLICATE:
        return row | {"choices": []}
    likeliest = gallery.likeliest(row["id"], N_CHOICES)
    # A labelled photo has drawn its own class toward itself, so only its held-out probability is fair.
    probabilities = likeliest if row["reason"] == UNCERTAIN else {row["suggested"]: row["probability"]}
    names = list(dict.fromkeys(filter(None, [row["suggested"], row["label"], *likeliest])))[:N_CHOICES]
    return row | {"choices": [card(gallery, name) | {"probability": probabilities.get(name)} for name in names]}


def _is_valid(gallery: Gallery, id: str, label: str) -> bool:
    row, is_label = gallery.known.row_of(id), label == gallery.rejection or label in gallery.cards.number
    return is_label and row is not None and gallery.known.origins[row] != TEST


@router.post("/decide")
def decide(published: Current, decision: Decision) -> Decision:
    """Keep a decision. The last one on a photo counts."""
    if not _is_valid(published.gallery(), decision.id, decision.label):
        raise HTTPException(404, "There is no such photo to review, or no such class.")
    with Pending(published.workspace).changing() as pending:
        pending.append((decision.id, decision.label))
    return decision


@router.post("/undo")
def undo(published: Current) -> Decision:
    """Take back the last decision that is not yet published, and give it."""
    with Pending(published.workspace).changing() as pending:
        if not pending:
            raise HTTPException(409, "There is nothing to undo.")
        id, label = pending.pop()
    return Decision(id=id, label=label)


@router.post("/publish")
def publish(published: Current) -> Publication:
    """Make a new run of the decisions, as `zsl add --labels` does."""
    with Pending(published.workspace).changing() as pending:
        if not pending:
            raise HTTPException(409, "There is nothing to publish.")
        gallery, options, decided = published.gallery(), published.options, dict(pending)
        standing = standing_decisions(gallery.run)  # A kill may have come between the last new run and the clearing.
        valid = {id: label for id, label in decided.items() if _is_valid(gallery, id, label)}
        labels = [{"id": id, "label": label} for id, label in valid.items() if standing.get(id) != label]
        model = zsl.load(published.workspace.path)
        if labels:
            model = model.add(labels=pa.Table.from_pylist(labels), precision=options.precision, device=options.device)
        pending.clear()
    return Publication(run_id=model.run_id, n_published=len(valid), n_dropped=len(decided) - len(valid))
