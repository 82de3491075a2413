"""Publishing a run together with its labels. No torch."""

from collections.abc import Iterable
from pathlib import Path

from zsl.labelling.standing import open_logs
from zsl.storage.label_log import LabelLog
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace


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
