"""An export's folder. docs/reference/exports.md describes the files."""

import ctypes
import json
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from features.backbones import Backbone
from features.errors import ZslError
from features.file_digests import PAIRS, copy_pairs
from features.files import PARTIAL, write_json
from zsl.data.entries import Entry, statements_of
from zsl.data.subjects import picture_of
from zsl.options import UNKNOWN_RATE
from zsl.storage.label_log import ENDING, LabelLog, write_entry
from zsl.storage.migrate.log import upgrade_log
from zsl.storage.run import PROTOTYPES, RECORD, REPORT, Run
from zsl.storage.workspace import Workspace

FORMAT_VERSION = 1
MANIFEST = "export.json"
GRAPH = "model.onnx"
DRAFT = f"{PARTIAL}export"
KEY_PAIRS = f"features/{PAIRS}"
OWN_HIDDEN = (".next", ".publishing.lock", ".migration.lock")  # what writing a workspace leaves


@contextmanager
def exporting(folder: Path, run: Run, format: str) -> Iterator[Path]:
    """Yield an empty folder, whose content takes the place of an earlier export's if the block succeeds.

    A kill leaves the one or the other whole. Nothing in `folder` is deleted that an export did not write.
    """
    earlier = _earlier_files(folder, run)
    draft, beside = folder / DRAFT, folder.with_name(f"{PARTIAL}{folder.name}")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        draft.mkdir(parents=True)
        yield draft
        manifest = {"format_version": FORMAT_VERSION, "format": format, "run_id": run.id, "files": _files_in(draft)}
        write_json(draft / MANIFEST, manifest)
        shutil.rmtree(beside, ignore_errors=True)
        if _may_be_swapped(folder, earlier):
            with suppress(OSError):  # It may be a mounted volume.
                shutil.copymode(folder, draft)
                draft = draft.rename(beside)
        if not (draft == beside and _swap(beside, folder)):
            _move_in(draft, folder, manifest, earlier)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _may_be_swapped(folder: Path, earlier: list[str]) -> bool:
    """Swapping deletes the whole folder, so it must hold nothing but the earlier export, and no shell."""
    ours = {MANIFEST, *earlier, *(parent.as_posix() for name in earlier for parent in Path(name).parents), *OWN_HIDDEN}
    found = (path.relative_to(folder).as_posix() for path in folder.rglob("*"))
    is_ours = all(name in ours or name.partition("/")[0] == DRAFT for name in found)
    return is_ours and not Path.cwd().is_relative_to(folder)


def _swap(one: Path, other: Path) -> bool:
    """Exchange two folders in one step, if the file system can. Python has no call for it."""
    here, exchange = -100, 2  # AT_FDCWD, and RENAME_EXCHANGE or RENAME_SWAP
    if sys.platform == "darwin":
        return not ctypes.CDLL(None).renamex_np(bytes(one), bytes(other), exchange)
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return rename is not None and not rename(here, bytes(one), here, bytes(other), exchange)


def _move_in(draft: Path, folder: Path, manifest: dict[str, Any], earlier: list[str]) -> None:
    """The new files arrive, those that make them count last, before any earlier one goes."""
    write_json(folder / MANIFEST, manifest | {"files": sorted({*earlier, *manifest["files"]})})
    last = [RECORD, "promotion.json", PROTOTYPES, GRAPH]
    for name in sorted(manifest["files"], key=lambda name: [Path(name).name == each for each in reversed(last)]):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(folder / name)
    for name in sorted(set(earlier) - set(manifest["files"]), key=lambda name: Path(name).name != RECORD):
        (folder / name).unlink()
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):
                (folder / parent).rmdir()  # once it is empty
    (draft / MANIFEST).replace(folder / MANIFEST)


def _earlier_files(folder: Path, run: Run) -> list[str]:
    if folder.is_file() or run.folder.is_relative_to(folder):
        problem = "is a file" if folder.is_file() else "holds the run that is to be exported"
        raise ZslError(f"{folder} {problem}. Give `--output` a new or empty folder.")
    found = _files_in(folder)
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        exported = {MANIFEST, *manifest["files"]} if {"format_version", "run_id"} <= set(manifest) else set()
    except (OSError, ValueError, KeyError, TypeError):
        exported = set()
    if others := [name for name in found if name not in exported and name != KEY_PAIRS]:
        raise ZslError(f"{folder} holds {others[0]}, which no export wrote. Give `--output` a new or empty folder.")
    return [name for name in found if name != MANIFEST]


def _files_in(folder: Path) -> list[str]:
    """Without the hidden ones, such as locks, and Python's caches."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    names = (path.as_posix() for path in paths)
    return sorted(name for name in names if name == KEY_PAIRS or not re.search(r"(^|/)(\.|__py)", name))


def write_workspace(folder: Path, run: Run, entries: Sequence[Entry], models: Mapping[str | None, Backbone]) -> None:
    """A workspace of this run alone, with its part of the log and, by key, its models. No photo comes along."""
    workspace = Workspace(folder)
    unwanted = shutil.ignore_patterns(REPORT, "evaluations", ".*")  # Those pages show photos.
    shutil.copytree(run.folder, folder / "runs" / run.id, ignore=unwanted, copy_function=shutil.copyfile)
    for key, model in models.items():
        (place := workspace.models / (key or "presumed")).mkdir(parents=True)
        for file in model.paths:
            shutil.copyfile(file, place / file.name)
    log = LabelLog(workspace, run.record.catalogue or run.id)
    for entry in entries:
        write_entry(log.folder / f"{entry.id}{ENDING}", entry)
    pictures = {picture_of(each.subject) for each in statements_of(entries)}
    copy_pairs(Workspace.of(run).features, workspace.features, pictures)  # An older run goes by files' digests.
    in_data = log.in_data_with(LabelLog(Workspace.of(run), log.name).in_data())
    workspace.publish(workspace.find(run.id), log.state_after(run.id, run.record.classes, run.record.entries) | in_data)
    upgrade_log(workspace)


def write_onnx_companions(
    folder: Path, classes: Sequence[str], inputs: dict[str, dict[str, Any]], accepting: dict[str, Any]
) -> None:
    lines = "".join(" ".join(name.splitlines()) + "\n" for name in classes)
    (folder / "classes.txt").write_bytes(lines.encode())
    write_json(
        folder / "preprocessing.json",
        {"format_version": FORMAT_VERSION, "inputs": inputs, "unknown": UNKNOWN_RATE} | accepting,
    )
    (folder / "classify.py").write_bytes(files("zsl.storage").joinpath("onnx_script.py").read_bytes())
