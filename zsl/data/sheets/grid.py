"""A file's rows of cells, before they are interpreted, and the limits on their number."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from features.errors import ZslError
from zsl.options import InMemory

MAX_BYTES = 500 * 10**6
MAX_ROWS = 100_000
MAX_COLUMNS = 10_000
MAX_CELLS = 20_000_000

Cell = str | float  # a number only where the file's format says that it is one


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: dict[int, Cell]  # by column, without the empty ones


class Grid(NamedTuple):
    place: str  # the file, and the worksheet if there are several
    rows: list[Row]  # without the empty ones
    separator: str | None = None


class TextForm(NamedTuple):
    """What a reader of text cannot tell from the file."""

    encoding: str | None = None
    prose: bool = False  # a table of texts, whose cells may hold whole paragraphs


def read_utf8(path: Path) -> str:
    """For a file of a published data set, whose encoding is not the user's choice."""
    return _decoded(path, "UTF-8", "Save the file as UTF-8.")


def read_text(path: Path, encoding: str | None) -> str:
    remedy = 'Name its encoding, such as `--encoding cp1252` or utf-16, or save it as UTF-8 (in Excel, "CSV UTF-8").'
    return _decoded(path, encoding or "UTF-8", remedy)


def _decoded(path: Path, encoding: str, remedy: str) -> str:
    try:
        return path.read_text(encoding=encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ZslError(f"{path}, line {line}: the text is not {encoding}. {remedy}") from error
    except (LookupError, UnicodeError) as error:
        raise ZslError(f"{path} cannot be read with `--encoding {encoding}` ({error}). {remedy}") from error


def text_of(cell: Cell) -> str:
    return cell if isinstance(cell, str) else f"{cell:.15g}"


def check_limit(path: Path | InMemory, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ZslError(f"{path} has more than {limit:,} {what}, the limit for a sheet. Keep only what is used.")


def rows_of(path: Path | InMemory, records: Iterable[Sequence[Any]]) -> list[Row]:
    rows: list[Row] = []
    n_cells = 0
    for number, record in enumerate(records, start=1):
        cells = {column: cell for column, value in enumerate(record) if (cell := _cell(value)) != ""}
        if cells:
            rows.append(Row(number, cells))
            n_cells += len(cells)
            check_limit(path, len(rows), MAX_ROWS, "rows")
            check_limit(path, len(cells), MAX_COLUMNS, "columns")
            check_limit(path, n_cells, MAX_CELLS, "cells")
    return rows


def _cell(value: Any) -> Cell:
    if type(value) is float or (type(value) is int and abs(value) < 10**15):
        return "" if value != value else float(value)
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value).strip()
