"""Parquet files, and Arrow tables in memory."""

from pathlib import Path
from typing import Any

from zsl.data.sheets.grid import MAX_BYTES, Form, Grid, check_limit, check_size, rows_of
from zsl.options import InMemory

ENDINGS = (".parquet",)


def read(path: Path, form: Form) -> list[Grid]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        about = file.metadata
        check_size(path, form, about.num_rows, about.num_columns, about.num_rows * about.num_columns)
        groups = [about.row_group(index) for index in range(about.num_row_groups)]
        check_limit(path, sum(group.total_byte_size for group in groups), MAX_BYTES, "bytes unpacked")
        n_value = sum(group.column(index).num_values for group in groups for index in range(group.num_columns))
        check_size(path, form, 0, 0, n_value)  # Each item of a list counts.
        return [grid_of(path, file.read(), form)]


def grid_of(path: Path | InMemory, table: Any, form: Form) -> Grid:
    check_size(path, form, table.num_rows, table.num_columns, table.num_rows * table.num_columns)
    table = table.flatten()
    header = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    records = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return Grid(str(path), rows_of(path, [header, *records], form._replace(max_rows=form.max_rows + 1)), None, True)
