"""The log of labels: all that `add` and `rename` were given. No entry is ever changed or deleted."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from features.errors import ZslError
from features.files import locked, read_json, replacing
from features.photos import digest, stamp
from zsl.data.labels import Entry, Label, Row
from zsl.data.photo_set import TRAINING, frame_key
from zsl.options import ModelSettings
from zsl.storage.bundles import read_bundle, write_bundle
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")

FORMAT_VERSION, ENTRY_VERSION = 1, 2
STATE, ENDING = "standing.json", ".safetensors"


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
        return bool(self.standing or self.waiting_files())

    def state_after(self, run_id: str, classes: Iterable[str], entries: Iterable[str]) -> dict[Path, Any]:
        """The file that says that this run is published, and that these entries alone stand."""
        stands = dict.fromkeys(self.stands, False) | dict.fromkeys(entries, True)
        state = {"run_id": run_id, "classes": sorted({*self.classes, *classes}), "stands": stands}
        return {self.folder / STATE: {"format_version": FORMAT_VERSION, **state}}

    def write(self, entry: Entry, path: Path | None = None) -> None:
        """With a copy of each new photo, from which other models' vectors can be had. It does not stand yet."""
        for label in entry.labels:
            if label.origin == TRAINING or not (label.name and label.file):
                continue
            if not (file := file_of(self.workspace, label)):
                log.warning("%s is gone or has changed. Its label holds until you change the backbone.", label.file)
            elif file != (copy := copy_of(self.workspace, label)):
                with replacing(copy) as partial:
                    shutil.copyfile(file, partial)
        write_entry(path or self.folder / f"{entry.id}{ENDING}", entry)

    def waiting_files(self) -> list[Path]:
        """The decisions that were made on the page and are not yet published, oldest first."""
        return sorted(self.folder.glob(f"waiting/[0-9]*{ENDING}"))

    def waiting(self) -> list[Entry]:
        """Each has the id of the run that the page showed."""
        found = []
        for path in self.waiting_files():
            with suppress(FileNotFoundError):  # It has just been published or taken back.
                found.append(_read_waiting(path, stamp(path)))
        return found

    def keep_waiting(self, entries: Iterable[Entry]) -> None:
        """Needs the `waiting_lock`."""
        last = max((int(file.stem) for file in self.waiting_files()), default=0)
        for number, entry in enumerate(entries, start=last + 1):
            self.write(entry, self.folder / "waiting" / f"{number:08}{ENDING}")

    @contextmanager
    def waiting_lock(self) -> Iterator[list[Path]]:
        with locked(self.workspace.path / ".pending.lock"):
            yield self.waiting_files()


def write_entry(path: Path, entry: Entry) -> None:
    write_bundle(
        path, ENTRY_VERSION, {name: each for name, each in vars(entry).items() if name != "views"}, entry.views
    )


def read_entry(workspace: Workspace, id: str) -> Entry:
    path = next(workspace.additions.glob(f"[0-9]*/{id}{ENDING}"), workspace.additions / "…" / f"{id}{ENDING}")
    try:
        return _entry_in(path)
    except (FileNotFoundError, ValueError) as error:
        raise ZslError(
            f"{path}, which holds addition {id}, is {'damaged' if path.exists() else 'missing'}. Put it back from "
            f"a backup, or give it up with: zsl add --undo {id}"
        ) from error


@lru_cache(maxsize=10_000)  # The page asks for all of them after each decision.
def _read_waiting(path: Path, version: str) -> Entry:
    try:
        return _entry_in(path)
    except ValueError as error:
        raise ZslError(f"{path}, which holds a waiting decision, is damaged. Delete it, and decide again.") from error


def _entry_in(path: Path) -> Entry:
    about, views = read_bundle(path, ENTRY_VERSION)
    if about.pop("format_version") != ENTRY_VERSION:
        raise ValueError("it was not migrated")
    about["rows"], about["labels"] = (
        [Row(**each) for each in about["rows"]],
        [Label(**each) for each in about["labels"]],
    )
    about["models"] = {view: ModelSettings(**each) for view, each in about["models"].items()}
    return Entry(**about, views=views)


def copy_of(workspace: Workspace, label: Label) -> Path:
    # Hidden, or a workspace that lies in the photo folder would pass for a class.
    return workspace.additions / ".photos" / f"{frame_key(label.key)}{Path(label.file).suffix.lower()}"


def file_of(workspace: Workspace, label: Label) -> Path | None:
    """A file that has this photo's very content, if there is one."""
    files = [copy_of(workspace, label), Path(label.file)] if label.file else []
    return next((file for file in files if file.is_file() and digest(file) == frame_key(label.key)), None)
