"""Routes for the review queue. Decisions wait in the workspace until they are published together."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, HTTPException, Query

from features.errors import ZslError
from features.photos import digest
from flows.web.browsing import Offset, card
from flows.web.messages import Decided, Decision, Publication, Queue
from flows.web.published import Current
from zsl.answering.gallery import Gallery
from zsl.data import decisions
from zsl.data.photo_set import INBOX, frame_key
from zsl.labelling.waiting import as_it_was_made, keep_waiting
from zsl.options.using import DUPLICATE, LABEL, UNCERTAIN, UNKNOWN
from zsl.stages.add import publish_waiting

router = APIRouter(prefix="/review", tags=["review"])

N_CHOICES = 4


@router.get("", response_model=Queue)
def queue(
    published: Current,
    reason: Literal["unknown", "label", "uncertain", "duplicate"] | None = None,
    offset: Offset = 0,
    at: Annotated[str | None, Query(description="Start at this photo, in place of `reason` and `offset`.")] = None,
    limit: Annotated[int, Query(ge=0, le=200)] = 2,
) -> dict[str, Any]:
    """The undecided photos of one reason, the most urgent first. Default: the first reason that has any."""
    gallery = published.gallery()
    rows, waiting = gallery.queue(), gallery.label_log.waiting()
    keys = {decisions.KEY_PREFIX + label.key for entry in waiting for label in entry.labels}
    rows = rows.filter(pc.invert(pc.is_in(rows["key"], pa.array(keys, pa.string()))))
    others = defaultdict[tuple[str, ...], list[str]](list)  # An event's frames of one suggestion are one question.
    if rows["event"].null_count < len(rows):
        is_first = []
        for id, *subject in zip(*rows.select(["id", "event", "reason", "suggested"]).to_pydict().values(), strict=True):
            others[tuple(subject)].append(id)
            is_first.append(not subject[0] or len(others[tuple(subject)]) == 1)
        rows = rows.filter(pa.array(is_first, pa.bool_()))
    sections = {each: rows.filter(pc.equal(rows["reason"], each)) for each in (UNKNOWN, LABEL, UNCERTAIN, DUPLICATE)}
    shown: str = reason or next((each for each, section in sections.items() if len(section)), LABEL)
    for each, section in sections.items():
        if at is not None and (place := pc.index(section["id"], at).as_py()) >= 0:
            shown, offset = each, place
    offset = offset if offset < len(sections[shown]) else 0  # Those that were skipped come round again.
    return {
        "run_id": gallery.run.id,
        "counts": {each: len(section) for each, section in sections.items()},
        "n_pending": sum(frame_key(key[1:]) == key[1:] for key in keys),
        "last": as_it_was_made(waiting[-1]) if waiting else None,
        "rejection": gallery.rejection,
        "reason": shown,
        "offset": offset,
        "questions": [
            _question(gallery, row)
            | {"others": sorted(others[row["event"], row["reason"], row["suggested"]][1:]) if row["event"] else []}
            for row in sections[shown][offset : offset + limit].to_pylist()
        ],
    }


def _question(gallery: Gallery, row: dict[str, Any]) -> dict[str, Any]:
    if row["reason"] == DUPLICATE:
        return row | {"choices": []}
    likeliest = gallery.likeliest(row["id"], N_CHOICES)
    # A labelled photo has drawn its own class toward itself, so only its held-out probability is fair.
    probabilities = likeliest if row["reason"] == UNCERTAIN else {row["suggested"]: row["probability"]}
    names = list(dict.fromkeys(filter(None, [row["suggested"], row["label"], *likeliest])))[:N_CHOICES]
    return row | {"choices": [card(gallery, name) | {"probability": probabilities.get(name)} for name in names]}


@router.post("/decide")
def decide(published: Current, decision: Decision) -> Decided:
    """Keep a decision. The last one on a photo counts."""
    gallery = published.gallery()
    decider, said = (
        gallery.index.decider,
        [decisions.Decision("", id, decision.label) for id in (decision.id, *decision.others)],
    )
    try:
        rows, is_reviewed = list(map(decider.row_of, said)), bool(decider.labels(said))
    except ZslError:
        is_reviewed = False
    if not is_reviewed:
        raise HTTPException(404, "There is no such photo to review, or no such class.")
    known = decider.known
    files = {Path(known.files[row]): frame_key(known.keys[row]) for row in rows if known.origins[row] == INBOX}
    is_replaced = any(file.is_file() and digest(file) != key for file, key in files.items())
    if is_replaced or decision.key not in (None, decisions.KEY_PREFIX + known.keys[rows[0]]):
        raise HTTPException(409, "Another photo has taken this one's name. Look again once the inbox has been scanned.")
    keep_waiting(gallery.label_log, decider, *said)
    return decision


@router.post("/undo")
def undo(published: Current) -> Decided:
    """Take back the last decision that is not yet published, and give it."""
    label_log = published.gallery().label_log
    with label_log.waiting_lock() as files:
        if not files:
            raise HTTPException(409, "There is nothing to undo.")
        last = as_it_was_made(label_log.waiting()[-1])
        files[-1].unlink()
    return Decided(**last)


@router.post("/publish")
def publish(published: Current) -> Publication:
    """Make a new run of the decisions, as `zsl add --labels` does."""
    run, n_published, n_dropped = publish_waiting(published.workspace, published.options)
    if not n_published + n_dropped:
        raise HTTPException(409, "There is nothing to publish.")
    return Publication(run_id=run.id, n_published=n_published, n_dropped=n_dropped)
