"""A file's rows of cells, before they are interpreted, and the limits on their number."""

import gzip
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from features.errors import ZslError
from zsl.options import InMemory

MAX_BYTES = 500 * 10**6
MAX_ROWS = 100_000
MAX_COLUMNS = 10_000
MAX_CELLS = 20_000_000

BYTE_ORDER_MARK = "\ufeff"
PADDING = f" \t\n\r\v\f\0{BYTE_ORDER_MARK}\u200b\u200e\u200f"
ENCODING_REMEDY = (
    'Name its encoding with `--encoding NAME` (Excel writes cp1252 or utf-16), or save it as UTF-8 ("CSV UTF-8").'
)

Cell = str | float  # a number only where the file's format says that it is one


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: dict[int, Cell]  # by column, without the empty ones


class Grid(NamedTuple):
    place: str  # the file, and the worksheet if there are several
    rows: list[Row]  # without the empty ones
    separator: str | None = None
    has_header: bool = False  # the format itself says that the first row names the columns
    warnings: tuple[str, ...] = ()


class Form(NamedTuple):
    """What a format's reader cannot tell from the file."""

    encoding: str | None = None
    prose: bool = False  # a table of texts, whose cells may hold whole paragraphs
    classes: frozenset[str] = frozenset()  # the keys of names that are expected in it
    max_rows: int = MAX_ROWS


@contextmanager
def opened_text(path: Path, encoding: str | None, remedy: str = ENCODING_REMEDY) -> Iterator[TextIO]:
    """The file, past its byte-order mark."""
    try:
        with _open(path, encoding or "utf-8") as file:
            try:
                if file.read(1) != BYTE_ORDER_MARK:
                    file.seek(0)
                yield file
            except UnicodeDecodeError as error:
                content = file.buffer
                position = content.tell() - len(error.object) + error.start
                content.seek(0)
                line = content.read(position).count(b"\n") + 1
                raise ZslError(f"{path}, line {line}: the text is not {encoding or 'UTF-8'}. {remedy}") from error
    except (LookupError, UnicodeError) as error:
        if isinstance(error, KeyError | IndexError):
            raise
        raise ZslError(f"{path} cannot be read as {encoding} ({error}). {remedy}") from error


def _open(path: Path, encoding: str) -> TextIO:
    if path.suffix.lower() != ".gz":
        return path.open(encoding=encoding)
    with gzip.open(path) as file:
        check_limit(path, file.seek(MAX_BYTES + 1), MAX_BYTES, "bytes unpacked")
    return gzip.open(path, "rt", encoding=encoding)


def read_text(path: Path, encoding: str | None) -> str:
    with opened_text(path, encoding) as file:
        return file.read()


def read_utf8(path: Path) -> str:
    """For a file of a published data set, whose encoding is not the user's choice."""
    with opened_text(path, None, "Save the file as UTF-8.") as file:
        return file.read()


def text_of(cell: Cell) -> str:
    return cell if isinstance(cell, str) else f"{cell:.15g}"


def column_letters(index: int) -> str:
    """As a spreadsheet names the column: 0 is A, and 26 is AA."""
    return (column_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def check_limit(path: Path | InMemory, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ZslError(f"{path} has more than {limit:,} {what}, the limit for a sheet. Keep only what is used.")


def check_size(path: Path | InMemory, form: Form, n_row: int, n_column: int, n_cell: int) -> None:
    if n_row > form.max_rows or n_column > MAX_COLUMNS or n_cell > MAX_CELLS:  # Asked once for each line.
        check_limit(path, n_row, form.max_rows, "rows")
        check_limit(path, n_column, MAX_COLUMNS, "columns")
        check_limit(path, n_cell, MAX_CELLS, "cells")


def rows_of(path: Path | InMemory, records: Iterable[Sequence[Any]], form: Form, first_column: int = 0) -> list[Row]:
    rows: list[Row] = []
    n_cell = 0
    for number, record in enumerate(records, start=1):
        cells = {
            column: cell
            for column, value in enumerate(record, first_column)
            if (cell := value.strip(PADDING) if type(value) is str and value.isascii() else _cell(value)) != ""
        }
        if cells:
            rows.append(Row(number, cells))
            n_cell += len(cells)
            check_size(path, form, len(rows), len(cells), n_cell)
    return rows


def _cell(value: Any) -> Cell:
    if type(value) is float or (type(value) is int and abs(value) < 10**15):
        return "" if value != value else float(value)
    if isinstance(value, list):
        return f"[{', '.join(str(each) for each in value if each is not None)}]"
    if isinstance(value, bytes):  # Some writers of Parquet leave text unmarked; a picture's bytes say nothing.
        return value.decode() if value.isascii() else ""
    return "" if value is None else str(value).strip().strip(PADDING).strip()
