"""Routes for an empty workspace, and for following long work."""

from typing import Any

from fastapi import APIRouter, UploadFile

from flows.web.messages import Names, State
from flows.web.published import Current, Published
from zsl.labelling.desk import Conflict
from zsl.stages.start import Start
from zsl.training.relearning import Tell

router = APIRouter(tags=["start"])


@router.get("/state")
def state(published: Current, job: str | None = None) -> State:
    """What an open page follows: the published run, if any, and the long work of the id `job`, or else the latest."""
    found = next((each for each in list(published.jobs.recent) if each.id == job), published.jobs.last)
    found = found and found.model_copy()  # First, so that a finished one has its run.
    return State(run_id=published.run_id(), job=found)


def _start(published: Published) -> Start:
    if published.jobs.last and not published.jobs.last.is_done:
        raise Conflict("A training is reading the files that were handed in. Wait until it has finished.")
    return Start(published.workspace, published.options)


@router.post("/start/clear")
def clear(published: Current) -> None:
    """Forget what was handed in."""
    _start(published).clear()


@router.post("/start/files")
def keep(published: Current, files: list[UploadFile]) -> None:
    """Hand in a sheet, photos named CLASS/NAME, or photos without a class, which become the inbox."""
    for file in files:
        _start(published).keep(file.filename or "", file.file)


@router.post("/start/names")
def keep_names(published: Current, names: Names) -> None:
    """Hand in the classes' names, in place of a sheet."""
    _start(published).keep_names(names.text)


@router.get("/start/check")
def check(published: Current) -> dict[str, Any]:
    """As `zsl check`, of what was handed in."""
    return Start(published.workspace, published.options).check()


@router.post("/start/train")
def train(published: Current) -> State:
    """Train on what was handed in. `/state` says how far it is."""
    start = Start(published.workspace, published.options)

    def work(tell: Tell) -> None:
        tell("Fetching the models and reading the classes. The first time, that takes minutes", 0.02)
        start.train(lambda done, total: tell(f"Looked at {done:,} of {total:,} photos", 0.05 + 0.85 * done / total))

    published.jobs.start("Training", work)
    return state(published)
