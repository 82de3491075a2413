"""Bringing a workspace's log up to date. Each original file stays beside its successor, under a hidden name."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from features.files import DamagedError, locked, read_json, replacing, write_bytes, write_json
from zsl.data.subjects import picture_of
from zsl.storage.bundles import read_bundle
from zsl.storage.label_log import ENDING, ENTRY_VERSION, LabelLog, keep_copies, write_entry
from zsl.storage.migrate.additions import to_version_2
from zsl.storage.migrate.entries import Converter, OldEntry
from zsl.storage.migrate.keys import has_file_digest, pictures_by_digest
from zsl.storage.migrate.pending import take_pending
from zsl.storage.workspace import Workspace, time_of

DONE = "log.json"


def upgrade_log(workspace: Workspace) -> None:
    """Call this before the log is read, and before a run is deleted. It can be cut off and run again."""
    if _version(workspace) == ENTRY_VERSION or not os.access(workspace.path, os.W_OK):
        return
    with locked(workspace.path / ".migration.lock"):
        if (version := _version(workspace)) < ENTRY_VERSION:
            is_whole = [version == 2 or to_version_2(workspace), *map(_to_version_3, LabelLog.all(workspace))]
            take_pending(workspace)
            if all(is_whole):
                write_json(workspace.additions / DONE, {"format_version": ENTRY_VERSION})


def _version(workspace: Workspace) -> int:
    with suppress(OSError, DamagedError):
        return read_json(workspace.additions / DONE, ENTRY_VERSION, "", lambda content: content["format_version"])
    return 1


def _to_version_3(label_log: LabelLog) -> bool:
    """Returns whether every entry could be read."""
    workspace, folder = label_log.workspace, label_log.folder
    entries, are_whole = _old_entries(label_log.folder, "[0-9]*")
    waiting, is_whole = _old_entries(folder / "waiting", "[0-9]" * 8)
    converter = Converter(_pictures(label_log, [*entries.values(), *waiting.values()]))
    for path, old in entries.items():
        entry = converter.entry(old, time_of(old.id))
        if not (workspace.path / "export.json").exists():  # That gets no copies of photos.
            keep_copies(workspace, entry.statements)
        if not _original(path).exists():
            write_bytes(_original(path), path.read_bytes())
        write_entry(path, entry)
    batches = defaultdict(list)
    for path, old in waiting.items():
        batches[next(iter(json.loads(old.given)[2:]), "") or path].append(path)
    for paths in batches.values():
        first, parts = waiting[paths[0]], [waiting[path] for path in paths]
        views = {
            view: np.concatenate([each.views[view] for each in parts if each.views])
            for view in max((each.views for each in parts), key=len)
        }
        batch = replace(first, labels=[label for each in parts for label in each.labels], views=views)
        entry = converter.entry(batch, time := time_of(first.id) + int(paths[0].stem))
        if present := [path for path in paths if path.exists()]:
            label_log.keep_waiting(
                replace(entry, id=str(time), given=json.dumps(json.loads(first.given)[:2]), waits=True)
            )
            for path in present:
                path.replace(_original(path))
    return are_whole and is_whole


def _original(path: Path) -> Path:
    return path.with_name(f".{path.stem}.version-2")


def _old_entries(folder: Path, pattern: str) -> tuple[dict[Path, OldEntry], bool]:
    """The folder's entries of version 2 in their order, converted or not, and whether none is damaged."""
    stems = {path.stem for path in folder.glob(pattern + ENDING)}
    found, is_whole = {}, True
    for stem in sorted(stems | {path.stem[1:] for path in folder.glob(f".{pattern}.version-2")}):
        path = folder / f"{stem}{ENDING}"
        try:
            about, views = read_bundle(_original(path) if _original(path).exists() else path, ENTRY_VERSION)
        except (OSError, ValueError):
            is_whole = False
            continue
        if about["format_version"] == 2:
            found[path] = OldEntry.of(about, views)
    return found, is_whole


def _pictures(label_log: LabelLog, entries: Iterable[OldEntry]) -> dict[str, str]:
    """The keys of the labelled pictures that are at hand. Their copies get those names too."""
    workspace, files = label_log.workspace, defaultdict[str, list[str | Path]](list)
    for label in (label for entry in entries for label in entry.labels if has_file_digest(label.key)):
        files[picture_of(label.key)].append(label.file)
    copies = [path for path in workspace.additions.glob(".photos/*") if path.stem in files]
    for copy in copies:
        files[copy.stem] = [copy]
    for run in workspace.readable_runs() if files else ():
        if run.id == label_log.run_id:
            with suppress(DamagedError):
                run.photos()  # Reading them notes their keys.
    pictures = pictures_by_digest(workspace.path, files)
    for copy in (each for each in copies if each.stem in pictures):
        with replacing(copy.with_stem(pictures[copy.stem])) as partial:
            try:
                os.link(copy, partial)  # Older runs name the copy as it is.
            except OSError:
                shutil.copyfile(copy, partial)
    return pictures
