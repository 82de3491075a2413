"""Decisions that were made on the page. Each keeps its photo's content and vectors until it is published."""

import json
import logging
from functools import cache

from features.files import locked
from zsl.data.decisions import Decision
from zsl.data.labels import GIVEN, WITHDRAWN, in_present_names, latest_labels
from zsl.labelling.decisions import Decider
from zsl.labelling.labelled import Labelled
from zsl.storage.label_log import LabelLog
from zsl.storage.migrate.labels import has_old_waiting, take_waiting
from zsl.storage.present import entries_of
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")


def keep_waiting(label_log: LabelLog, decider: Decider, decision: Decision) -> None:
    with label_log.waiting_lock():
        label_log.keep_waiting([decider.entry(json.dumps([decision.id, decision.label]), decider.labels([decision]))])


def decided_labels(run: Run) -> dict[str, str]:
    """By key, what people have decided: in this run, and since on the page. A rejected photo has ""."""
    entries = entries_of(run)
    logs = (each for each in LabelLog.all(Workspace.of(run)) if each.name == run.record.catalogue)
    # A waiting decision has the id of the run that the page showed, so it follows that run's entry.
    every = in_present_names(
        sorted([*entries, *(each for own in logs for each in own.waiting())], key=lambda each: each.id)
    )
    return {key: label.name for key, label in latest_labels(every).items() if label.origin not in (GIVEN, WITHDRAWN)}


def upgrade_waiting(workspace: Workspace, logs: list[LabelLog]) -> None:
    if logs and has_old_waiting(workspace):
        decider = cache(lambda: Decider(Labelled.of(workspace.find())))
        with locked(workspace.path / ".waiting-migration.lock"):
            for problem in take_waiting(
                workspace, lambda *said: keep_waiting(logs[0], decider(), Decision("A waiting decision", *said))
            ):
                log.warning("%s", problem)
