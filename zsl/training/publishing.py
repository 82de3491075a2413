"""Publishing a run together with its labels. No torch."""

from collections.abc import Iterable
from pathlib import Path

from zsl.labelling.standing import open_logs
from zsl.labelling.words import news_of_data
from zsl.storage.label_log import LabelLog
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace


def publish(run: Run, label_log: LabelLog | None = None, spent: Iterable[Path] = ()) -> Run:
    """A run or a sealed draft, whose entries alone stand afterwards. The files `spent` go in the same step."""
    workspace, record = Workspace.of(run), run.record
    named = (each for each in open_logs(workspace) if each.name == record.catalogue)
    label_log = label_log or next(named, LabelLog(workspace, str(record.catalogue)))
    files = label_log.state_after(run.id, record.classes, record.entries) | dict.fromkeys(spent)
    published = workspace.published()
    if not published or published.record.training != record.training:
        files |= label_log.in_data_with(news_of_data(run, label_log))
    with label_log.waiting_lock():
        return workspace.publish(run, files)


def finish(draft: Run) -> Run:
    """Publish a new training, unless it is held back."""
    draft.seal()
    return Workspace.of(draft).keep(draft) if draft.record.held_back else publish(draft)
