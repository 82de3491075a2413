"""Writing tables as Parquet or CSV."""

import csv
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from features.files import replacing
from zsl.names import FORMULA_STARTS

FORMAT_VERSION = 1


def vector_column(vectors: np.ndarray) -> pa.Array:
    """vectors: (n_row, dim). A plain list column, which every Parquet reader knows."""
    values = pa.array(vectors.astype(np.float32).ravel())
    return pa.FixedSizeListArray.from_arrays(values, vectors.shape[1]).cast(pa.list_(pa.float32()))


def write_table(path: Path, table: pa.Table) -> None:
    with replacing(path) as partial:
        if path.suffix.lower() == ".parquet":
            own = {key: value for key, value in (table.schema.metadata or {}).items() if key.startswith(b"zsl.")}
            pq.write_table(table.replace_schema_metadata({"format_version": str(FORMAT_VERSION), **own}), partial)
            return
        with partial.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(map(_as_text, table.column_names))
            for batch in table.to_batches(10_000):
                writer.writerows(map(_as_text, row.values()) for row in batch.to_pylist())


def _as_text(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def vectors_of(column: pa.ChunkedArray) -> np.ndarray:
    """The reverse of `vector_column`. Returns (n_row, dim)."""
    return np.from_dlpack(column.combine_chunks().flatten()).reshape(len(column), -1)
