"""Reading a CSV, TSV, xlsx or Parquet file as rows of cells, without interpreting them."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from features.errors import ZslError
from zsl.options import InMemory

ENDINGS = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet")
MAX_BYTES = 500 * 10**6
MAX_ROWS = 100_000
MAX_COLUMNS = 10_000
MAX_CELLS = 20_000_000

# Spreadsheets quote the cells of a TSV that need it. In any other TSV, a quotation mark is part of the text.
QUOTED_TSV = r'(?:(?:"(?:[^"\t]|"")*+"|[^"\t\n]*+)(?:[\t\n]|\Z))*+'

Cell = str | float  # a number only where the file's format says that it is one


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: dict[int, Cell]  # by column, without the empty ones


class Grid(NamedTuple):
    place: str  # the file, and the worksheet if there are several
    rows: list[Row]  # without the empty ones
    separator: str | None = None


def read_grids(path: Path | InMemory, prose: bool = False) -> list[Grid]:
    """One grid, or one for each worksheet. With `prose`, a cell may hold whole paragraphs."""
    if isinstance(path, InMemory):
        return _read_arrow(path, path.table)
    if not path.is_file():
        raise ZslError(f"{path}: no such file. Give the path of a CSV, TSV, xlsx or Parquet sheet.")
    _check_limit(path, path.stat().st_size, MAX_BYTES, "bytes")
    ending = path.suffix.lower()
    if ending in (".xls", ".ods", ".numbers"):
        raise ZslError(f"{path}: {ending} files are not read. Save the sheet as xlsx or CSV UTF-8.")
    reader = {".xlsx": _read_workbook, ".xlsm": _read_workbook, ".parquet": _read_parquet}.get(ending)
    try:
        return reader(path) if reader else _read_text(path, prose)
    except ZslError:
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise ZslError(f"{path} cannot be read ({error}). Save it again as xlsx or CSV UTF-8.") from error


def read_utf8(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ZslError(
            f'{path}, line {line}: the text is not UTF-8. Save the file as UTF-8 (in Excel, "CSV UTF-8").'
        ) from error


def text_of(cell: Cell) -> str:
    return cell if isinstance(cell, str) else f"{cell:.15g}"


def _check_limit(path: Path | InMemory, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ZslError(f"{path} has more than {limit:,} {what}, the limit for a sheet. Keep only what is used.")


def _rows(path: Path | InMemory, records: Iterable[Sequence[Any]]) -> list[Row]:
    rows: list[Row] = []
    n_cells = 0
    for number, record in enumerate(records, start=1):
        cells = {column: cell for column, value in enumerate(record) if (cell := _cell(value)) != ""}
        if cells:
            rows.append(Row(number, cells))
            n_cells += len(cells)
            _check_limit(path, len(rows), MAX_ROWS, "rows")
            _check_limit(path, len(cells), MAX_COLUMNS, "columns")
            _check_limit(path, n_cells, MAX_CELLS, "cells")
    return rows


def _cell(value: Any) -> Cell:
    if type(value) is float or (type(value) is int and abs(value) < 10**15):
        return "" if value != value else float(value)
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value).strip()


def _read_text(path: Path, prose: bool) -> list[Grid]:
    text = read_utf8(path)

    def regularity(separator: str) -> int:
        records = csv.reader(io.StringIO(text[:100_000]), delimiter=separator, skipinitialspace=True)
        if prose:  # Its punctuation is no guide, but its header is.
            return max((len(r) for r in records if "text" in (cell.strip().lower() for cell in r)), default=0)
        widths = Counter(len(record) for record in records if len(record) > 1)
        return widths.total() + max(widths.values(), default=0)

    # The comma comes last, because it loses ties: it also occurs in numbers and names.
    separator = max("\t;|,", key=regularity)
    records = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=prose)
    if prose and separator == "\t" and not re.fullmatch(QUOTED_TSV, text):
        records = csv.reader(io.StringIO(text), delimiter=separator, quoting=csv.QUOTE_NONE)
    try:
        rows = _rows(path, records)
    except csv.Error as error:
        raise ZslError(
            f"{path}, line {records.line_num}: {error}. Check the quotation marks up to there, or shorten the cell."
        ) from error
    for row in [] if prose else rows:
        if any(isinstance(cell, str) and "\n" in cell and cell.count(separator) > 1 for cell in row.cells.values()):
            raise ZslError(f"{path}, row {row.number}: a quotation mark is not closed. Close or remove it.")
    return [Grid(str(path), rows, separator)]


def _read_workbook(path: Path) -> list[Grid]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        _check_limit(path, sum(part.file_size for part in archive.infolist()), MAX_BYTES, "bytes unpacked")
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of styles that it cannot keep
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        grids = []
        for sheet in sheets:
            sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the table.
            place = f'{path}, worksheet "{sheet.title}"' if len(sheets) > 1 else str(path)
            grids.append(Grid(place, _rows(path, sheet.iter_rows(values_only=True))))
    return grids


def _read_parquet(path: Path) -> list[Grid]:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path)
    _check_limit(path, file.metadata.num_rows, MAX_ROWS, "rows")
    _check_limit(path, file.metadata.num_rows * file.metadata.num_columns, MAX_CELLS, "cells")
    return _read_arrow(path, file.read())


def _read_arrow(path: Path | InMemory, table: Any) -> list[Grid]:
    header = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    records = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return [Grid(str(path), _rows(path, [header, *records]))]
