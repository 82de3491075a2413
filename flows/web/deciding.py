"""Routes that change labels and classes. Decisions wait in the workspace until they are published together."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Body, Form, Query, UploadFile

from features.errors import ZslError
from flows.web.browsing import Limit, Offset
from flows.web.classifying import received
from flows.web.messages import Decided, Decision, History, Pending, Publication, Renaming, Shown, State, Undoing
from flows.web.published import Current, Published
from flows.web.starting import state
from zsl.answering.questions import as_asked
from zsl.labelling.desk import ANY, Asked, Conflict
from zsl.stages import add
from zsl.storage.figures import Figures
from zsl.storage.run import PROTOTYPES, Run
from zsl.training.relearning import Tell

router = APIRouter(tags=["decide"])

Wait = Annotated[bool, Query(description="If not, the reply comes at once, and `/state` says how far the work is.")]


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
        was = each.was if "was" in each.model_fields_set else ANY
        asked += as_asked(gallery, [Asked(one.id, each.label, each.is_new, one.box, one.key, was) for one in photos])
    with published.desk() as desk:
        return Decided(id=asked[0].id, label=asked[0].label, batch=desk.decide(asked))


@router.post("/review/keep")
def keep(
    published: Current, file: UploadFile, label: Annotated[str, Form()], is_new: Annotated[bool, Form()] = False
) -> Decided:
    """Keep an upload, with this label. If the run knows the photo, this is a decision on that one."""
    with received([file]) as (folder, _):
        photo, models = published.embed_to_keep(folder)
        with published.desk() as desk:
            if not (rows := desk.known.rows_of_picture(photo.keys[0])):
                batch = desk.keep_upload(Asked(id := file.filename or "photo", label, is_new), photo, models)
            else:
                batch = desk.decide([Asked(id := desk.known.photos.ids[rows[0]], label, is_new)])
    return Decided(id=id, label=label, batch=batch)


@router.post("/review/undo")
def undo(published: Current, which: Undoing | None = None) -> Decided:
    """Take back a waiting decision, by default the last, and give it. With `time`, give the undo, which waits."""
    which = which or Undoing.model_validate({})
    with published.desk() as desk:
        if which.time is not None:
            return Decided(**desk.undo_at(which.key or "", which.time)._asdict())
        return Decided(**desk.undo(which.id, which.batch)._asdict())


@router.get("/review/pending", response_model=Pending)
def waiting(published: Current) -> dict[str, Any]:
    """How many decisions wait."""
    desk = published.gallery().desk
    return desk.pending() | {"rejection": desk.rejection}


@router.get("/review/history", response_model=History)
def history(published: Current, offset: Offset = 0, limit: Limit = 48) -> dict[str, Any]:
    """The decisions, waiting and published, the newest first."""
    total, decisions = published.gallery().desk.history(slice(offset, offset + limit))
    return {"total": total, "decisions": decisions}


@router.post("/review/publish")
def publish(published: Current, wait: Wait = True) -> Publication | State:
    """Make a new run of the decisions, as `zsl add --labels` does."""

    def work(tell: Tell) -> tuple[Run, int, int]:
        done = add.publish_waiting(published.workspace, published.options, tell)
        if not any(done[1:]):
            raise Conflict("There is nothing to publish.")
        return done

    return _changing(published, "Publishing", work, wait)


@router.post("/class/rename")
def rename(published: Current, names: Renaming, wait: Wait = True) -> Publication | State:
    """Rename a class, or merge it into another, as `zsl rename` does."""
    run, device = published.loaded().run, published.options.device
    if names.old not in run.record.classes:
        raise ZslError(f'No class is named "{names.old}" any more. Load the page again.')
    return _changing(
        published, "Renaming", lambda tell: (add.rename(run, names.old, names.new, device, tell), 0, 0), wait
    )


def _changing(
    published: Published, title: str, change: Callable[[Tell], tuple[Run, int, int]], wait: bool
) -> Publication | State:
    def work(tell: Tell) -> Publication:
        before, estimate_before = _standing(published.workspace.find())
        run, n_published, n_dropped = change(tell)
        after, estimate = _standing(run)
        gained = {name: count - before.get(name, 0) for name, count in after.items() if count > before.get(name, 0)}
        tell("Looking at the photos again", 0.9)
        published.gallery().queue(is_patient=False)
        return Publication(
            run_id=run.id,
            n_published=n_published,
            n_dropped=n_dropped,
            gained=gained if n_published else {},
            estimate_before=estimate_before,
            estimate=estimate,
            is_refitted=run.record.fitted_by == run.id,
        )

    done = published.jobs.start(title, work, may_queue=wait)
    return (wait and done.result()) or state(published)


def _standing(run: Run) -> tuple[dict[str, int], float | None]:
    """Each class's photos, and the accuracy on new photos."""
    counts = run.table(PROTOTYPES).select(["class_name", "n_photos"]).to_pydict()
    return dict(zip(*counts.values(), strict=True)), headline.value if (headline := Figures.of(run).headline) else None
