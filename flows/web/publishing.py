"""Routes that make a new run: of the waiting decisions, or with other classes."""

from collections.abc import Callable
from typing import Annotated

import pyarrow as pa
from fastapi import APIRouter, Query

from features.errors import ZslError
from flows.web.messages import Addition, NewClass, Publication, Renaming, State
from flows.web.published import Current, Published
from flows.web.starting import state
from zsl.labelling.desk import Conflict
from zsl.names import name_key
from zsl.options import AddOptions, InMemory
from zsl.stages import add
from zsl.storage.figures import Figures
from zsl.storage.run import Run
from zsl.training.relearning import Tell

router = APIRouter(tags=["publish"])

Wait = Annotated[bool, Query(description="If not, the reply comes at once, and `/state` says how far the work is.")]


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


@router.post("/class/add")
def add_class(published: Current, new: NewClass, wait: Wait = True) -> Publication | State:
    """Add a class that is known by its name alone."""
    gallery, name = published.gallery(), " ".join(new.name.split())
    if not gallery.run.record.has_vlm:
        raise ZslError(
            "This model cannot read names, so a new class needs a photo. Drop one on the page, and give it the new "
            "name as its label."
        )
    if name_key(name) in ("", name_key(gallery.desk.rejection), *map(name_key, gallery.run.record.classes)):
        raise ZslError(f'A new class cannot be named "{name}". Choose a name that is not in use.')
    return _adding(published, "Adding a class", wait, attributes=InMemory(pa.table({"class": [name]}), "the new class"))


@router.post("/class/addition")
def set_addition(published: Current, change: Addition, wait: Wait = True) -> Publication | State:
    """Take back or restore a new class or a merge, as `zsl add --undo` and `--restore` do."""
    title, option = ("Redoing", "restore") if change.stands else ("Undoing", "undo")
    return _adding(published, title, wait, **{option: change.addition})


def _adding(published: Published, title: str, wait: bool, **given: object) -> Publication | State:
    options = AddOptions.pick(vars(published.options) | given)

    def work(tell: Tell) -> tuple[Run, int, int]:
        tell("Learning from all labels", 0.1)
        return add.add(published.workspace.find(), options), 0, 0

    return _changing(published, title, work, wait)


def _changing(
    published: Published, title: str, change: Callable[[Tell], tuple[Run, int, int]], wait: bool
) -> Publication | State:
    def work(tell: Tell) -> Publication:
        before, estimate_before = _standing(published.workspace.find())
        run, n_published, n_dropped = change(tell)
        after, estimate = _standing(run)
        changes = {name: after.get(name, 0) - before.get(name, 0) for name in before | after} if n_published else {}
        tell("Looking at the photos again", 0.9)
        published.gallery().queue(is_patient=False)
        return Publication(
            run_id=run.id,
            n_published=n_published,
            n_dropped=n_dropped,
            gained={name: change for name, change in changes.items() if change > 0},
            lost={name: -change for name, change in changes.items() if change < 0},
            new_classes=[name for name in after if name not in before],
            estimate_before=estimate_before,
            estimate=estimate,
            is_refitted=run.record.fitted_by == run.id,
        )

    done = published.jobs.start(title, work, may_queue=wait)
    return (wait and done.result()) or state(published)


def _standing(run: Run) -> tuple[dict[str, int], float | None]:
    """Each class's photos, and the accuracy on new photos."""
    return run.n_photos(), headline.value if (headline := Figures.of(run).headline) else None
