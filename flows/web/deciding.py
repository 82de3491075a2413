"""Routes that change labels. Decisions wait in the workspace until they are published together."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Form, Query, UploadFile

from features.errors import ZslError
from flows.web.browsing import Limit, Offset
from flows.web.classifying import received
from flows.web.messages import (
    Decided,
    Decision,
    History,
    Kept,
    OneDecision,
    Pending,
    Refused,
    Shown,
    TakenBack,
    TakingBack,
    Undoing,
)
from flows.web.published import Current, Published
from zsl.answering.questions import as_asked
from zsl.data.decisions import KEY_PREFIX
from zsl.labelling.desk import ANY, Asked, Conflict, DecidedMeanwhile, Unknown
from zsl.labelling.history import history_of

router = APIRouter(tags=["decide"])

Field = Annotated[str, Form()]


@router.post("/review/decide")
def decide(published: Current, decision: Decision) -> Decided:
    """Keep a decision on one photo or several. The last one on a photo counts."""
    return decide_all(published, [decision])


@router.post("/review/decide-all")
def decide_all(published: Current, decisions: Annotated[list[Decision], Body(min_length=1)]) -> Decided:
    """Keep all of these decisions or none, as one batch. Gives the first."""
    gallery, asked = published.gallery(), []
    for each in decisions:
        photos = [
            each,
            *(Shown(id=other, box=None, key=None) if isinstance(other, str) else other for other in each.others),
        ]
        asked += as_asked(gallery, [_asked(each)._replace(id=one.id, box=one.box, key=one.key) for one in photos])
    with published.desk() as desk:
        return Decided(id=asked[0].id, label=asked[0].label, batch=desk.decide(asked))


@router.post("/review/decide-some")
def decide_some(published: Current, decisions: Annotated[list[OneDecision], Body(min_length=1)]) -> Kept:
    """Keep those of the decisions that conflict with nobody's, and list the others."""
    with published.desk() as desk:
        batch, refused = desk.decide_some(list(map(_asked, decisions)))
        known = desk.known
    kept = Kept(batches=[batch] if batch else [], conflicts=[])
    for asked, error in refused:
        # An upload that is not published is known by the workspace's copy alone.
        picture = (asked.key or "").removeprefix(KEY_PREFIX)
        if asked.label and not known.rows_of_picture(picture) and (copy := published.kept_copy(picture)):
            with copy.open("rb") as content:
                _keep_if(published, UploadFile(content, filename=asked.id), asked, kept)
        else:
            kept.conflicts.append(_refused(asked, error))
    return kept


def _asked(decision: OneDecision) -> Asked:
    was = decision.was if "was" in decision.model_fields_set else ANY
    return Asked._make(getattr(decision, name) for name in Asked._fields)._replace(was=was)


def _refused(asked: Asked, error: ZslError) -> Refused:
    label, may_overrule = (error.label, True) if isinstance(error, DecidedMeanwhile) else (None, False)
    problem = error.with_flags()
    return Refused(id=asked.id, box=asked.box, key=asked.key, problem=problem, may_overrule=may_overrule, label=label)


@router.post("/review/keep")
def keep(published: Current, file: UploadFile, label: Field, is_new: Annotated[bool, Form()] = False) -> Decided:
    """Keep an upload, with this label. If the run knows the photo, this is a decision on that one."""
    return _keep(published, file, Asked(file.filename or "photo", label, is_new))


@router.post("/review/keep-if")
def keep_if(
    published: Current, file: UploadFile, label: Field, was: Field = "", is_new: Annotated[bool, Form()] = False
) -> Kept:
    """As `/review/keep`, unless the photo has a label that is neither `label` nor `was`."""
    kept = Kept(batches=[], conflicts=[])
    _keep_if(published, file, Asked(file.filename or "photo", label, is_new, was=was or None), kept)
    return kept


def _keep_if(published: Published, file: UploadFile, asked: Asked, kept: Kept) -> None:
    try:
        kept.batches.append(_keep(published, file, asked).batch)
    except (Conflict, Unknown) as error:
        kept.conflicts.append(_refused(asked, error))


def _keep(published: Published, file: UploadFile, asked: Asked) -> Decided:
    with received([file]) as (folder, _):
        photo, models = published.embed_to_keep(folder)
        with published.desk() as desk:
            batch, rows = desk.keep_upload(asked, photo, models), desk.known.rows_of_picture(photo.keys[0])
    return Decided(id=desk.known.photos.ids[rows[0]] if rows else asked.id, label=asked.label, batch=batch)


@router.post("/review/undo")
def undo(published: Current, which: Undoing | None = None) -> Decided:
    """Take back a waiting decision, by default the last, and give it. With `time`, give the undo, which waits."""
    which = which or Undoing.model_validate({})
    with published.desk() as desk:
        if which.time is not None:
            return Decided(**desk.undo_at(which.key or "", which.time)._asdict())
        return Decided(**desk.undo(which.id, which.batch)._asdict())


@router.post("/review/take-back", response_model=TakenBack)
def take_back(published: Current, which: TakingBack) -> dict[str, Any]:
    """Take back a batch, whether it waits or is published. Decisions that were made after it stay."""
    with published.desk() as desk:
        taken = desk.take_back(which.batch, which.key)
    return taken._asdict() | {"redo": [each._asdict() for each in taken.redo]}


@router.get("/review/standing")
def standing(published: Current, batch: Annotated[list[str], Query()]) -> list[str]:
    """Those of the batches of which something is left to take back."""
    return published.reading(lambda gallery: gallery.desk.standing(batch))


@router.post("/review/labels")
def labels(published: Current, keys: Annotated[list[str], Body()]) -> dict[str, str]:
    """The labels of those of the subjects that have one, by key. Waiting decisions count."""
    subjects = {key: key.removeprefix(KEY_PREFIX) for key in keys}
    return published.reading(lambda gallery: gallery.labels_of(subjects))


@router.get("/review/pending", response_model=Pending)
def waiting(published: Current) -> dict[str, Any]:
    """How many decisions wait."""
    return published.reading(lambda gallery: gallery.desk.pending())


@router.get("/review/history", response_model=History)
def history(
    published: Current,
    text: Annotated[str, Query(description="Words of the label or of the photo's id.")] = "",
    offset: Offset = 0,
    limit: Limit = 48,
) -> dict[str, Any]:
    """The decisions, waiting and published, the newest first."""
    total, decisions = published.reading(lambda gallery: history_of(gallery.desk, slice(offset, offset + limit), text))
    return {"total": total, "decisions": decisions}
