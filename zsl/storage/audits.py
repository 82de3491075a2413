"""The random samples of the inbox that were drawn. People's answers are in the log of labels, and not here."""

import logging
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from features.files import DamagedError, read_json, write_json
from zsl.storage.workspace import RUN_ID, Workspace

log = logging.getLogger("zsl")

FORMAT_VERSION = 1
FOLDER = "audits"
REMEDY = "Delete it, and draw another sample with `zsl review --reason audit`. The answers that you gave stay."


class Member(NamedTuple):
    key: str
    answer: str  # that of the run that drew it, from a model that was not fitted on it
    probability: float
    is_asked: bool  # If not, it had a label already, or was too doubtful to be accepted.


@dataclass(frozen=True)
class Audit:
    run_id: str
    fit: str  # the one that answered, as `Figures.trials` names it
    accept: float | None
    members: list[Member]  # the first photos of the inbox in a random order, one of each event


def write_audit(workspace: Workspace, audit: Audit) -> None:
    name = f"{datetime.now(UTC).strftime(RUN_ID)}.json"
    write_json(workspace.path / FOLDER / name, {"format_version": FORMAT_VERSION, **asdict(audit)})


def read_audits(workspace: Workspace) -> list[Audit]:
    """The newest first. A damaged one is passed over, so that it stops no training."""
    audits = []
    for path in sorted((workspace.path / FOLDER).glob("[0-9]*.json"), reverse=True):
        try:
            audits.append(read_json(path, FORMAT_VERSION, REMEDY, _parse))
        except DamagedError as error:
            log.warning("%s", error.with_flags())
    return audits


def _parse(content: dict[str, Any]) -> Audit:
    members = [Member(str(key), str(name), float(p), bool(asked)) for key, name, p, asked in content["members"]]
    return Audit(str(content["run_id"]), str(content["fit"]), content["accept"], members)
