"""A new run of another's inputs and other labels."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from zsl.data.entries import Entry
from zsl.labelling.standing import Standing
from zsl.options import Input
from zsl.report.page import report_run
from zsl.storage.label_log import keep_copies
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace
from zsl.training.learning import learn
from zsl.training.publishing import publish
from zsl.training.scoring import score_run

MAX_DISPOSABLE_RUNS = 3

Tell = Callable[[str, float], None]  # what is being done, and the share that is done


def silent(step: str, share: float) -> None:
    pass


def publish_with(
    parent: Run,
    standing: Standing,
    new: Entry | None,
    device: str,
    spent: Iterable[Path] = (),
    tell: Tell = silent,
    unlabelled: Input | None = None,
) -> Run:
    """Learn from the parent's inputs, the standing entries and the `new` one, which takes the run's id."""
    workspace = Workspace.of(parent)
    with workspace.draft() as draft:
        parent.hand_on_inputs(draft)
        changes = {"run_id": draft.id, "parent": parent.id, "is_disposable": True, "held_back": None, "checksums": {}}
        draft.write_record(replace(parent.record, **changes))  # type: ignore[arg-type]
        tell("Learning from all labels", 0.1)
        learn(draft, standing, new and replace(new, id=draft.id), device, parent, unlabelled)
        tell("Measuring the new model", 0.6)
        score_run(draft, device)
        report_run(draft)
        keep_copies(workspace, new.statements if new else (), draft)
        draft.seal(parent)
        run = publish(draft, standing.label_log, spent)
    workspace.prune(MAX_DISPOSABLE_RUNS, only_disposable=True)
    return run
