"""Parquet files, and Arrow tables in memory."""

from pathlib import Path
from typing import Any

from zsl.data.sheets.grid import MAX_CELLS, MAX_ROWS, Grid, TextForm, check_limit, rows_of
from zsl.options import InMemory

ENDINGS = (".parquet",)


def read(path: Path, form: TextForm) -> list[Grid]:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path)
    check_limit(path, file.metadata.num_rows, MAX_ROWS, "rows")
    check_limit(path, file.metadata.num_rows * file.metadata.num_columns, MAX_CELLS, "cells")
    return [grid_of(path, file.read())]


def grid_of(path: Path | InMemory, table: Any) -> Grid:
    header = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    records = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return Grid(str(path), rows_of(path, [header, *records]))
