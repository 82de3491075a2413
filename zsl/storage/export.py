"""An export's folder. docs/shipping.md describes the files."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from features.backbones import Backbone
from features.backbones.files import VLM
from features.errors import ZslError
from features.files import PARTIAL, write_json
from zsl.storage.run import REPORT, Run
from zsl.storage.workspace import Workspace

FORMAT_VERSION = 1
MANIFEST = "export.json"
GRAPH = "model.onnx"


@contextmanager
def exporting(folder: Path, run: Run, format: str) -> Iterator[Path]:
    """Yield an empty folder, whose content takes the place of an earlier export's if the block succeeds.

    `folder` itself stays, as it may be a mounted volume. Nothing in it is deleted that an export did not write.
    """
    earlier = _earlier_files(folder, run)
    draft = folder / f"{PARTIAL}export"
    shutil.rmtree(draft, ignore_errors=True)
    try:
        draft.mkdir(parents=True)
        yield draft
        written = _files_in(draft)
        for name in earlier:
            (folder / name).unlink()
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):
                    (folder / parent).rmdir()  # once it is empty
        manifest = {"format_version": FORMAT_VERSION, "format": format, "run_id": run.id, "files": written}
        write_json(folder / MANIFEST, manifest)
        for name in written:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(folder / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _earlier_files(folder: Path, run: Run) -> list[str]:
    if folder.is_file() or run.folder.is_relative_to(folder):
        problem = "is a file" if folder.is_file() else "holds the run that is to be exported"
        raise ZslError(f"{folder} {problem}. Give `--output` a new or empty folder.")
    found = _files_in(folder)
    try:
        exported = {MANIFEST, *json.loads((folder / MANIFEST).read_bytes())["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        exported = set()
    if others := [name for name in found if name not in exported]:
        raise ZslError(f"{folder} holds {others[0]}, which no export wrote. Give `--output` a new or empty folder.")
    return [name for name in found if name != MANIFEST]


def _files_in(folder: Path) -> list[str]:
    """Without the hidden ones, such as locks, and Python's caches."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())
    return sorted(path.as_posix() for path in paths if not any(part.startswith((".", "__py")) for part in path.parts))


def write_workspace(folder: Path, run: Run, models: Sequence[Backbone]) -> None:
    """A workspace of this run alone, with its models' files. The report stays behind, as it shows photos."""
    copy = Run(folder / run.folder.relative_to(Workspace.of(run).path))
    shutil.copytree(run.folder, copy.folder, ignore=shutil.ignore_patterns(REPORT, ".*"), copy_function=shutil.copyfile)
    for model in models:
        place = copy.model_folder(run.record.vlm_key if model.role == VLM else run.record.backbone_key)
        place.mkdir(parents=True)
        for file in model.paths:
            shutil.copyfile(file, place / file.name)
    Workspace(folder).promote(run.id)  # It may have been held back.


def write_onnx_companions(folder: Path, classes: Sequence[str], inputs: dict[str, dict[str, Any]]) -> None:
    lines = "".join(" ".join(name.splitlines()) + "\n" for name in classes)
    (folder / "classes.txt").write_bytes(lines.encode())
    write_json(folder / "preprocessing.json", {"format_version": FORMAT_VERSION, "inputs": inputs})
    (folder / "classify.py").write_bytes(files("zsl.storage").joinpath("onnx_script.py").read_bytes())
