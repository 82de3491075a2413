"""What calamine does not tell of a workbook, from a quick pass over its XML.

That is its size before it is loaded, its errors and its formulas without a value, which calamine gives as empty
cells, and the merged cells of an ods file. Only a row that may hold one of those is taken apart.
"""

import html
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from features.errors import ZslError
from zsl.data.sheets.grid import MAX_CELLS, MAX_COLUMNS, Form, check_size, column_letters

Position = tuple[int, int]  # row and column, from 0
Area = tuple[Position, Position]

CHUNK = 2**22

ADDRESS = re.compile(rb' r="([A-Z]{1,3})(\d+)"')
XLSX_CELL = re.compile(rb"<(?:\w+:)?c( [^>]*+)(?<!/)>(.*?)</(?:\w+:)?c>", re.DOTALL)
XLSX_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
XLSX_VALUE = re.compile(rb"<(?:\w+:)?v(?: [^>]*)?>([^<]*)<")
ODS_CELL = re.compile(rb"<table:(?:covered-)?table-cell([^>]*+)>(?:<text:p>([^<]*))?")
ODS_NAME = re.compile(rb'<table:table [^>]*?table:name="([^"]*)"')
ODS_WIDE = re.compile(rb'columns-repeated="\d\d')


@dataclass
class Survey:
    """Of one worksheet."""

    uncomputed: list[Position] = field(default_factory=list)
    errors: dict[Position, str] = field(default_factory=dict)
    merged: list[Area] = field(default_factory=list)


def survey(path: Path, archive: ZipFile, form: Form) -> dict[str, Survey]:
    """By the worksheets' names. It stops at the first limit."""
    parts = archive.namelist()
    if "content.xml" in parts:
        return _survey_ods(path, archive, form)
    if "xl/workbook.xml" not in parts:
        return {}
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): posixpath.join("/xl", link.get("Target", ""))[1:] for link in links}
    awaits_computing = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.findall("{*}calcPr"))
    return {
        sheet.get("name", ""): _survey_xlsx(path, _rows(archive, targets[id], b"row>"), awaits_computing, form)
        for sheet in book.findall("{*}sheets/{*}sheet")
        for key, id in sheet.attrib.items()
        if key.endswith("}id") and sheet.get("state", "visible") == "visible" and targets.get(id) in parts
    }


def _rows(archive: ZipFile, part: str, mark: bytes) -> Iterator[bytes]:
    with archive.open(part) as file:
        waiting: list[bytes] = []
        while chunk := file.read(CHUNK):
            waiting.append(chunk)
            if mark in chunk:
                *rows, rest = b"".join(waiting).split(mark)
                waiting = [rest]
                yield from rows
        yield from b"".join(waiting).split(mark)


def _survey_xlsx(path: Path, rows: Iterator[bytes], awaits_computing: bool, form: Form) -> Survey:
    found, zeros, n_computed = Survey(), [], 0
    n_row = n_column = 0
    for row in rows:
        end = row.rfind(b"v>")
        if (end := max(end, row.rfind(b"is>", max(end, 0)))) >= 0:
            n_row += 1
            last = _position(row[max(0, row.rfind(b' r="', 0, end)) : end]) or (n_row - 1, row.count(b"v>") // 2)
            n_column = max(n_column, last[1] + 1)
            _check_extent(path, form, n_row, n_column, last)
        # Looking for a single byte is many times as quick, and rules most rows out.
        if not (b"#" in row and b't="e"' in row) and not (b"f" in row and XLSX_FORMULA.search(row)):
            continue
        for attributes, content in XLSX_CELL.findall(row):
            is_error = b't="e"' in attributes
            if not (is_error or XLSX_FORMULA.search(content)) or not (position := _position(attributes)):
                continue
            value = match[1] if (match := XLSX_VALUE.search(content)) else b""
            if is_error and value != b"#N/A":
                found.errors[position] = value.decode()
            elif not value and b't="str"' not in attributes:  # A formula may give the empty text.
                found.uncomputed.append(position)
            elif value == b"0":
                zeros.append(position)
            else:
                n_computed += 1
    # XlsxWriter, and so pandas, stores 0 for every formula and asks the spreadsheet program to compute them.
    found.uncomputed += zeros if awaits_computing and not n_computed else []
    return found


def _position(markup: bytes) -> Position | None:
    if not (match := ADDRESS.search(markup)):
        return None
    column = 0
    for letter in match[1]:
        column = 26 * column + letter - ord("A") + 1
    return int(match[2]) - 1, column - 1


def _survey_ods(path: Path, archive: ZipFile, form: Form) -> dict[str, Survey]:
    surveys: dict[str, Survey] = {}
    found, top, n_row, n_column = Survey(), 0, 0, 0
    for row in _rows(archive, "content.xml", b"<table:table-row"):
        if row[:1] in (b" ", b">", b"/"):  # and not <table:table-rows> or the head of the file
            height, end = _count(row[: row.find(b">")], b"rows-repeated"), row.rfind(b"office:value-type")
            is_odd = b"-spanned" in row or b"table:formula" in row or ODS_WIDE.search(row, 0, max(end, 0))
            width = _survey_ods_row(row, top, found) if is_odd else row.count(b"office:value-type")
            top += height
            if end >= 0:
                n_row, n_column = n_row + height, max(n_column, width)
                _check_extent(path, form, n_row, n_column, (top - 1, width - 1))
        if b"table:name" in row and (names := ODS_NAME.findall(row)):
            found, top, n_row, n_column = Survey(), 0, 0, 0
            surveys[html.unescape(names[-1].decode())] = found
    return surveys


def _survey_ods_row(row: bytes, top: int, found: Survey) -> int:
    """Returns the row's width."""
    left = width = 0
    for attributes, text in ODS_CELL.findall(row):
        height, span = _count(attributes, b"rows-spanned"), _count(attributes, b"columns-spanned")
        if height > 1 or span > 1:
            found.merged.append(((top, left), (top + height - 1, left + span - 1)))
        if b'value-type="error"' in attributes and text != b"#N/A":
            found.errors[top, left] = text.decode()
        elif b"table:formula" in attributes and b"value-type" not in attributes and attributes.endswith(b"/"):
            found.uncomputed.append((top, left))
        left += _count(attributes, b"columns-repeated")
        width = left if b"value-type" in attributes else width
    return width


def _count(attributes: bytes, name: bytes) -> int:
    match = name in attributes and re.search(name + rb'="(\d{1,12})"', attributes)
    return int(match[1]) if match else 1


def _check_extent(path: Path, form: Form, n_row: int, n_column: int, last: Position) -> None:
    """calamine holds the whole rectangle in memory, however few of its cells are filled."""
    check_size(path, form, n_row, 0, 0)
    if n_column > MAX_COLUMNS or (last[0] + 1) * n_column > MAX_CELLS:
        limit = f"{MAX_COLUMNS:,} columns" if n_column > MAX_COLUMNS else f"{MAX_CELLS:,} cells"
        raise ZslError(
            f"{path} reaches cell {column_letters(n_column - 1)}{last[0] + 1}, and so has more than {limit}, the "
            "limit for a sheet. Keep only what is used, and clear stray cells."
        )
