"""Publishing a run together with its labels, and making a run of another's inputs and other labels."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from zsl.data.labels import Entry
from zsl.labelling.standing import Standing, open_logs
from zsl.storage.label_log import LabelLog
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace

MAX_DISPOSABLE_RUNS = 3


def publish(run: Run, label_log: LabelLog | None = None, spent: Iterable[Path] = ()) -> Run:
    """A run or a sealed draft, whose entries alone stand afterwards. The files `spent` go in the same step."""
    workspace, record = Workspace.of(run), run.record
    named = (each for each in open_logs(workspace) if each.name == record.catalogue)
    label_log = label_log or next(named, LabelLog(workspace, str(record.catalogue)))
    return workspace.publish(run, label_log.state_after(run.id, record.classes, record.entries) | dict.fromkeys(spent))


def finish(draft: Run) -> Run:
    """Publish a new training, unless it is held back."""
    draft.seal()
    return Workspace.of(draft).keep(draft) if draft.record.held_back else publish(draft)


def publish_with(parent: Run, standing: Standing, new: list[Entry], device: str, spent: Iterable[Path] = ()) -> Run:
    """Learn from the parent's inputs, the standing entries and the `new` ones, which take the run's id."""
    from zsl.report.page import report_run
    from zsl.training.learning import learn
    from zsl.training.scoring import score_run

    workspace = Workspace.of(parent)
    with workspace.draft() as draft:
        parent.hand_on_inputs(draft)
        changes = {"run_id": draft.id, "parent": parent.id, "is_disposable": True, "held_back": None, "checksums": {}}
        draft.write_record(replace(parent.record, **changes))  # type: ignore[arg-type]
        learn(draft, standing, [replace(entry, id=draft.id) for entry in new], device, parent)
        score_run(draft, device)
        report_run(draft)
        draft.seal(parent)
        run = publish(draft, standing.label_log, spent)
    workspace.prune(MAX_DISPOSABLE_RUNS, only_disposable=True)
    return run
