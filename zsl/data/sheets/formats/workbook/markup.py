"""What calamine does not tell of a workbook, from a pass over its rows with ElementTree.

That is its size before it is loaded, its errors and its formulas without a value, which calamine gives as empty
cells, and the merged cells of an ods file. openpyxl reads no ods, and takes three times as long over an xlsx file.
"""

import posixpath
import string
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from features.errors import ZslError
from zsl.data.sheets.grid import MAX_CELLS, MAX_COLUMNS, Form, check_size, column_letters

Position = tuple[int, int]  # row and column, from 0
Area = tuple[Position, Position]

MAX_ELEMENTS_HELD = 2_000_000  # Each emptied row leaves one, and a worksheet has 2**20 rows.

TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
CALC_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"


@dataclass
class Markup:
    """What one worksheet's XML says beyond its cells' values."""

    uncomputed: list[Position] = field(default_factory=list)
    errors: dict[Position, str] = field(default_factory=dict)
    merged: list[Area] = field(default_factory=list)


def is_ods(archive: ZipFile) -> bool:
    return "content.xml" in archive.namelist()


def read_markup(path: Path, archive: ZipFile, form: Form) -> dict[str, Markup]:
    """By the worksheets' names. It stops at the first limit."""
    parts = archive.namelist()
    if is_ods(archive):
        return _markup_of_ods(path, _elements(archive, "content.xml", "}table-row", "}table"), form)
    if "xl/workbook.xml" not in parts:
        return {}
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): posixpath.join("/xl", link.get("Target", ""))[1:] for link in links}
    awaits_computing = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.findall("{*}calcPr"))
    return {
        sheet.get("name", ""): _markup_of_xlsx(path, _elements(archive, targets[id], "}row"), awaits_computing, form)
        for sheet in book.findall("{*}sheets/{*}sheet")
        for key, id in sheet.attrib.items()
        if key.endswith("}id") and sheet.get("state", "visible") == "visible" and targets.get(id) in parts
    }


def _elements(archive: ZipFile, part: str, *tags: str) -> Iterator[Element]:
    """Each is emptied once it has been looked at."""
    n_emptied = n_waiting = 0
    with archive.open(part) as file:
        for _, element in ElementTree.iterparse(file):
            n_waiting += 1
            if n_emptied + n_waiting > MAX_ELEMENTS_HELD:
                raise ValueError(f"{part} holds more than a worksheet can")
            if element.tag.endswith(tags):
                yield element
                element.clear()
                n_emptied, n_waiting = n_emptied + 1, 0


def _markup_of_xlsx(path: Path, rows: Iterator[Element], awaits_computing: bool, form: Form) -> Markup:
    found, zeros, n_computed = Markup(), [], 0
    n_row = n_column = 0
    for top, row in enumerate(rows):
        namespace = row.tag.removesuffix("row")  # Strict workbooks have another.
        filled = [(left, cell) for left, cell in enumerate(row) if len(cell)]
        if filled:
            last = _position(top, *filled[-1])
            n_row, n_column = n_row + 1, max(n_column, last[1] + 1)
            _check_extent(path, form, n_row, n_column, last[0])
        for left, cell in filled:
            if cell.get("t") != "e" and cell.find(namespace + "f") is None:
                continue
            position, value = _position(top, left, cell), cell.findtext(namespace + "v", "")
            if cell.get("t") == "e" and value != "#N/A":
                found.errors[position] = value
            elif not value and cell.get("t") != "str":  # A formula may give the empty text.
                found.uncomputed.append(position)
            elif value == "0":
                zeros.append(position)
            else:
                n_computed += 1
    # XlsxWriter, and so pandas, stores 0 for every formula and asks the spreadsheet program to compute them.
    found.uncomputed += zeros if awaits_computing and not n_computed else []
    return found


def _position(top: int, left: int, cell: Element) -> Position:
    """A cell that gives no address is where it stands."""
    if not (address := cell.get("r")):
        return top, left
    letters, column = address.rstrip(string.digits), 0
    for letter in letters:
        column = 26 * column + string.ascii_uppercase.index(letter.upper()) + 1
    return int(address.removeprefix(letters)) - 1, column - 1


def _markup_of_ods(path: Path, rows_and_tables: Iterator[Element], form: Form) -> dict[str, Markup]:
    markups = {}
    found, top, n_row, n_column = Markup(), 0, 0, 0
    for element in rows_and_tables:
        if element.tag == TABLE + "table":  # It comes after its rows.
            markups[element.get(TABLE + "name", "")] = found
            found, top, n_row, n_column = Markup(), 0, 0, 0
            continue
        height = _count(element, "rows-repeated")
        if width := _markup_of_ods_row(element, top, found):
            n_row, n_column = n_row + height, max(n_column, width)
            _check_extent(path, form, n_row, n_column, top + height - 1)
        top += height
    return markups


def _markup_of_ods_row(row: Element, top: int, found: Markup) -> int:
    """Returns the row's width."""
    left = width = 0
    for cell in row:
        height, span = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
        if height > 1 or span > 1:
            found.merged.append(((top, left), (top + height - 1, left + span - 1)))
        if cell.get(CALC_TYPE) == "error" and (text := cell.findtext("{*}p", "")) != "#N/A":
            found.errors[top, left] = text
        elif cell.get(TABLE + "formula") and not cell.get(VALUE_TYPE) and len(cell) == 0:
            found.uncomputed.append((top, left))
        left += _count(cell, "columns-repeated")
        width = left if cell.get(VALUE_TYPE) else width
    return width


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{TABLE}number-{what}", 1))


def _check_extent(path: Path, form: Form, n_row: int, n_column: int, bottom: int) -> None:
    """calamine holds the whole rectangle in memory, however few of its cells are filled."""
    check_size(path, form, n_row, 0, 0)
    if n_column > MAX_COLUMNS or (bottom + 1) * n_column > MAX_CELLS:
        limit = f"{MAX_COLUMNS:,} columns" if n_column > MAX_COLUMNS else f"{MAX_CELLS:,} cells"
        raise ZslError(
            f"{path} reaches cell {column_letters(n_column - 1)}{bottom + 1}, and so has more than {limit}, the "
            "limit for a sheet. Keep only what is used, and clear stray cells."
        )
