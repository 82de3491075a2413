"""Decisions that were made on the page. Each keeps its photo's content and vectors until it is published."""

import json
import logging
from functools import cache

from features.files import locked
from zsl.data.decisions import Decision
from zsl.data.labels import Entry
from zsl.labelling.decisions import Decider
from zsl.labelling.labelled import Labelled
from zsl.storage.label_log import LabelLog
from zsl.storage.migrate.labels import has_old_waiting, take_waiting
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")


def keep_waiting(label_log: LabelLog, decider: Decider, decision: Decision) -> None:
    label_log.keep_waiting(decider.entry(json.dumps([decision.id, decision.label]), decider.labels([decision])))


def as_it_was_made(waiting: Entry) -> dict[str, str]:
    return dict(zip(("id", "label"), json.loads(waiting.given), strict=True))


def upgrade_waiting(workspace: Workspace, logs: list[LabelLog]) -> None:
    if logs and has_old_waiting(workspace):
        decider = cache(lambda: Decider(Labelled.of(workspace.find())))
        with locked(workspace.path / ".waiting-migration.lock"):
            for problem in take_waiting(
                workspace, lambda *said: keep_waiting(logs[0], decider(), Decision("A waiting decision", *said))
            ):
                log.warning("%s", problem)
