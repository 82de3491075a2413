"""Where `--output` may write."""

import os
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from features.errors import ZslError
from features.files import local_path
from zsl.data.readers import feature_table, label_table
from zsl.storage.run import Run
from zsl.storage.tables import write_table
from zsl.storage.workspace import is_workspaces_own


def output_path(
    output: str | os.PathLike[str] | None, *endings: str, inputs: Iterable[object] = (), run: Run | None = None
) -> Path | None:
    """Check the name of a file, or without `endings` of a folder, before the work is done.

    It must spare every workspace's own files, the paths among `inputs`, and `run` with what it was trained on.
    """
    if output is None:
        return None
    path = local_path(output)
    if endings and path.suffix.lower() not in endings:
        raise ZslError(f"{path}: the output's name must end in {' or '.join(endings)}.")
    real = path.resolve()
    for place in (path.parent.resolve() / path.name, real):  # A link is replaced, and not what it leads to.
        if is_workspaces_own(place) or (run and place.is_relative_to(run.folder)):
            raise ZslError(f"{path} is among a workspace's own files. Give `--output` a path outside the workspace.")
    trained_on = [run.record.settings.get(name) for name in ("data", "attributes", "split", "boxes")] if run else []
    for given in [*inputs, *trained_on]:
        if isinstance(given, str | os.PathLike) and given and _would_spoil(real, local_path(given).resolve()):
            raise ZslError(f"{path} would be written over or into the input {given}. Give `--output` another path.")
    return path


def folder_for_photos(flag: str, given_folder: str | None, inputs: Iterable[object], run: Run) -> Path | None:
    """Copies inside an input would be taken for new photos, and among the training photos for labels."""
    if not (folder := output_path(given_folder, inputs=inputs, run=run)):
        return None
    for given in [*inputs, run.record.settings["data"]]:
        if (
            isinstance(given, str | os.PathLike)
            and given
            and folder.resolve().is_relative_to(local_path(given).resolve())
        ):
            raise ZslError(f"{folder} lies inside {given}. Give `--{flag}` a folder beside it.")
    if folder.is_file():
        raise ZslError(f"{folder} is a file. Give `--{flag}` a folder.")
    return folder


def _would_spoil(output: Path, given: Path) -> bool:
    if not given.exists():
        return False
    if output.exists() and (output.samefile(given) or given.is_relative_to(output)):
        return True
    if not output.is_relative_to(given):
        return False
    # Answers may lie beside their photos, but not where they would be read as a part or as the photos' labels.
    is_part = output.suffix.lower() in feature_table.PART_ENDINGS and feature_table.is_parquet(given)
    return is_part or output.stem.lower() == "metadata" or (output.is_file() and label_table.names_photos(output))


def kept(table: pa.Table, path: Path | None) -> pa.Table:
    if path:
        write_table(path, table)
    return table
