"""The log of labels: all that `add`, `rename` and the page were given. No entry is ever changed or deleted."""

import logging
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from features.errors import ZslError
from features.files import locked, read_json, replacing
from features.photos import stamp
from features.pictures import picture_key
from zsl.data.entries import Entry, Row, still_waiting
from zsl.data.labels import Statement
from zsl.data.subjects import file_key
from zsl.options import ModelSettings
from zsl.storage.bundles import read_bundle, write_bundle
from zsl.storage.migrate.entries import Converter, OldEntry
from zsl.storage.migrate.keys import with_present_subjects
from zsl.storage.run import Run
from zsl.storage.workspace import STAGED, Workspace, time_of

log = logging.getLogger("zsl")

FORMAT_VERSION, ENTRY_VERSION = 1, 3
STATE, IN_DATA, ENDING = "standing.json", "data.json", ".safetensors"


@dataclass(frozen=True)
class LabelLog:
    """One catalogue's part of the log. Its state changes only together with the published run."""

    workspace: Workspace
    name: str
    run_id: str = ""  # the last of its runs to be published
    classes: list[str] = field(default_factory=list)  # all that it has had
    stands: dict[str, bool] = field(default_factory=dict)  # by entry, oldest first; False if it was taken back

    @staticmethod
    def all(workspace: Workspace) -> "list[LabelLog]":
        """The published run's comes first."""
        published = workspace.published()
        names = {path.name for path in workspace.additions.glob("[0-9]*")}
        names |= {published.record.catalogue} if published and published.record.catalogue else set()
        logs = [LabelLog._read(workspace, name) for name in sorted(names, reverse=True)]
        return sorted(logs, key=lambda log: not published or log.run_id != published.id)

    @staticmethod
    def _read(workspace: Workspace, name: str) -> "LabelLog":
        def parse(found: dict[str, Any]) -> LabelLog:
            return LabelLog(workspace, name, found["run_id"].strip(), [*found["classes"]], {**found["stands"]})

        if (path := workspace.additions / name / STATE).exists():
            return read_json(path, FORMAT_VERSION, "Delete it: it is made again from the runs.", parse)
        stands = dict.fromkeys((each.stem for each in path.parent.glob(f"[0-9]*{ENDING}")), False)
        for run in filter(None, [workspace.published(), *reversed(workspace.readable_runs())]):
            if run.record.catalogue == name:
                stands |= dict.fromkeys(run.record.entries, True)
                return LabelLog(workspace, name, run.id, run.record.classes, dict(sorted(stands.items())))
        return LabelLog(workspace, name, stands=dict(sorted(stands.items())))

    @property
    def folder(self) -> Path:
        return self.workspace.additions / self.name

    @property
    def standing(self) -> list[str]:
        return [id for id, stands in self.stands.items() if stands]

    def has_labels(self) -> bool:
        return bool(self.standing or self.waiting())

    def state_after(self, run_id: str, classes: Iterable[str], entries: Iterable[str]) -> dict[Path, Any]:
        """The file that says that this run is published, and that these entries alone stand."""
        stands = dict.fromkeys(self.stands, False) | dict.fromkeys(entries, True)
        state = {"run_id": run_id, "classes": sorted({*self.classes, *classes}), "stands": stands}
        return {self.folder / STATE: {"format_version": FORMAT_VERSION, **state}}

    def in_data(self) -> list[Statement]:
        """What published trainings found in DATA, of the pictures that people had spoken of."""
        if not (path := self.folder / IN_DATA).exists():
            return []
        remedy = "Put it back from a backup, or delete it: decisions then count as if their photos had moved only once."
        found = read_json(path, FORMAT_VERSION, remedy, lambda found: list(map(_statement, found["statements"])))
        return with_present_subjects(found, self.workspace.path)

    def in_data_with(self, new: Sequence[Statement]) -> dict[Path, Any]:
        """The file that has these statements of DATA too."""
        every = [vars(each) for each in [*self.in_data(), *new]]
        return {self.folder / IN_DATA: {"format_version": FORMAT_VERSION, "statements": every}} if new else {}

    def entries(self) -> Iterator[Entry]:
        """All that can be read: those that stand, that were taken back, and that wait."""
        for id in self.stands:
            with suppress(ZslError):
                yield read_entry(self.workspace, id)
        yield from self.waiting()

    def next_time(self) -> int:
        """The time in microseconds, but after every run and waiting decision, even if the clock was set back."""
        runs, waiting = self.workspace.runs()[-1:], self.waiting_files()[-1:]
        earlier = [*(time_of(run.id) for run in runs), *(int(file.stem) for file in waiting)]
        return max(time.time_ns() // 1000, 1 + max(earlier, default=0))

    def stage(self, entry: Entry, draft: Run) -> None:
        """Put an entry in a draft. It joins the log when the draft becomes a run."""
        write_entry(draft.folder / STAGED / self.name / f"{entry.id}{ENDING}", entry)

    def waiting_files(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.folder.glob(f"waiting/[0-9]*{ENDING}"))

    def waiting(self, files: Iterable[Path] | None = None) -> list[Entry]:
        """The decisions that were made on the page, and are neither published nor taken back, oldest first."""
        found = []
        for path in self.waiting_files() if files is None else files:
            with suppress(FileNotFoundError):  # It has just been published.
                found.append(_read_waiting(path, self.workspace.path, stamp(path)))
        return still_waiting(found)

    def keep_waiting(self, entry: Entry) -> None:
        """Needs the `waiting_lock`."""
        keep_copies(self.workspace, entry.statements)
        write_entry(self.folder / "waiting" / f"{entry.id}{ENDING}", entry)

    def waiting_lock(self) -> AbstractContextManager[None]:
        """It is held for the moment that a decision or the last step of a publication takes, never during a fit."""
        return locked(self.workspace.path / ".pending.lock")


def write_entry(path: Path, entry: Entry) -> None:
    write_bundle(
        path, ENTRY_VERSION, {name: each for name, each in vars(entry).items() if name != "views"}, entry.views
    )


def read_entry(workspace: Workspace, id: str, draft: Run | None = None) -> Entry:
    homes = [workspace.additions, *([draft.folder / STAGED] if draft else [])]
    found = (path for home in homes for path in home.glob(f"[0-9]*/{id}{ENDING}"))
    path = next(found, workspace.additions / "…" / f"{id}{ENDING}")
    try:
        return _entry_in(path, workspace.path)
    except (FileNotFoundError, ValueError) as error:
        raise ZslError(
            f"{path}, which holds addition {id}, is {'damaged' if path.exists() else 'missing'}. Put it back from "
            f"a backup, or give it up with: zsl add --undo {id}"
        ) from error


@lru_cache(maxsize=10_000)  # The page asks for all of them after each decision.
def _read_waiting(path: Path, workspace: Path, version: str) -> Entry:
    try:
        return _entry_in(path, workspace)
    except ValueError as error:
        raise ZslError(f"{path}, which holds a waiting decision, is damaged. Delete it, and decide again.") from error


def _entry_in(path: Path, workspace: Path) -> Entry:
    about, views = read_bundle(path, ENTRY_VERSION)
    if about["format_version"] == 2:  # in a workspace that cannot be written
        entry = Converter({}).entry(OldEntry.of(about, views), time_of(about["id"]))
        return replace(entry, statements=with_present_subjects(entry.statements, workspace))
    if about.pop("format_version") != ENTRY_VERSION:
        raise ValueError("it was not migrated")
    about["rows"] = [Row(**each) for each in about["rows"]]
    about["statements"] = with_present_subjects(list(map(_statement, about["statements"])), workspace)
    about["models"] = {view: ModelSettings(**each) for view, each in about["models"].items()}
    return Entry(**about, views=views)


def _statement(stored: dict[str, Any]) -> Statement:
    return replace(Statement(**stored), in_data=tuple(stored["in_data"]))


def keep_copies(workspace: Workspace, statements: Iterable[Statement], draft: Run | None = None) -> None:
    """Copy each labelled photo that is not in DATA, for other models' vectors. A draft's copies arrive with its run."""
    wanted = {copy_of(workspace, each): each for each in statements if each.brings_photo and each.label and each.file}
    for copy, statement in wanted.items():
        if not (file := file_of(workspace, statement)):
            log.warning("%s is gone or has changed. Its label holds until you change the backbone.", statement.file)
        elif file != copy:
            with replacing(draft.folder / STAGED / copy.relative_to(workspace.additions) if draft else copy) as partial:
                shutil.copyfile(file, partial)


def copy_of(workspace: Workspace, statement: Statement) -> Path:
    # Hidden, or a workspace that lies in the photo folder would pass for a class.
    return workspace.additions / ".photos" / f"{file_key(statement.subject)}{Path(statement.file).suffix.lower()}"


def file_of(workspace: Workspace, statement: Statement) -> Path | None:
    """A file that has this very picture, if there is one."""
    files = [copy_of(workspace, statement), Path(statement.file)] if statement.file else []
    return next((file for file in files if file.is_file() and picture_key(file) == file_key(statement.subject)), None)
