"""Writing tables as Parquet or CSV."""

import csv
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from features.errors import ZslError
from features.files import local_path, replacing
from zsl.storage.run import Run
from zsl.storage.workspace import is_workspaces_own

FORMAT_VERSION = 1
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def vector_column(vectors: np.ndarray) -> pa.Array:
    """vectors: (n_row, dim). A plain list column, which every Parquet reader knows."""
    values = pa.array(vectors.astype(np.float32).ravel())
    return pa.FixedSizeListArray.from_arrays(values, vectors.shape[1]).cast(pa.list_(pa.float32()))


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
    trained_on = [run.record.settings.get(name) for name in ("data", "attributes", "split")] if run else []
    for given in [*inputs, *trained_on]:
        if isinstance(given, str | os.PathLike) and given and _would_spoil(real, local_path(given).resolve()):
            raise ZslError(f"{path} would be written over or into the input {given}. Give `--output` another path.")
    return path


def _would_spoil(output: Path, given: Path) -> bool:
    if not given.exists():
        return False
    if output.exists() and (output.samefile(given) or given.is_relative_to(output)):
        return True
    if not output.is_relative_to(given):
        return False
    from zsl.data.readers import feature_table, label_table

    # Answers may lie beside their photos, but not where they would be read as a part or as the photos' labels.
    is_part = output.suffix.lower() in feature_table.PART_ENDINGS and feature_table.is_parquet(given)
    return is_part or output.stem.lower() == "metadata" or (output.is_file() and label_table.names_photos(output))


def kept(table: pa.Table, path: Path | None) -> pa.Table:
    if path:
        write_table(path, table)
    return table


def write_table(path: Path, table: pa.Table) -> None:
    with replacing(path) as partial:
        if path.suffix.lower() == ".parquet":
            marks = {key: value for key, value in (table.schema.metadata or {}).items() if key.startswith(b"zsl.")}
            pq.write_table(table.replace_schema_metadata({"format_version": str(FORMAT_VERSION), **marks}), partial)
            return
        with partial.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(table.column_names)
            for batch in table.to_batches(10_000):
                writer.writerows(map(_as_text, row.values()) for row in batch.to_pylist())


def _as_text(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def vectors_of(column: pa.ChunkedArray) -> np.ndarray:
    """The reverse of `vector_column`. Returns (n_row, dim)."""
    return np.from_dlpack(column.combine_chunks().flatten()).reshape(len(column), -1)
