"""One small table, and ways to write it."""

import zipfile
from html import escape
from pathlib import Path

import openpyxl

from tests.helpers import write_csv
from zsl.data.sheets.hints import Hints
from zsl.data.sheets.sheet import read_sheet

HEADER = ["moth", "wingspan", "eggs", "colour", "nocturnal"]
ROWS = [
    ["Atlas", 24.5, 200, "brown", "yes"],
    ["Burnet", 3.5, 80, "red", "no"],
    ["Cinnabar", 4.25, 300, "red", "no"],
    ["Emperor", 6.5, 120, "brown", "no"],
    ["Ermine", 4.5, 400, "white", "yes"],
    ["Goat", 8.75, 700, "grey", "yes"],
    ["Luna", 11.5, 250, "green", "yes"],
    ["Puss", 7.5, 150, "white", "yes"],
    ["Tiger", 5.5, 600, "red", "yes"],
    ["Vapourer", 3.25, 180, "brown", "no"],
]
CLEAN = [HEADER, *ROWS]
NAMES = [row[0] for row in ROWS]
SEEN = NAMES[1:-1]
MEANT = {
    name: {"wingspan": span, "eggs": eggs, "colour": [colour], "nocturnal": float(night == "yes")}
    for name, span, eggs, colour, night in ROWS
}
ODS_NAMESPACES = (
    'xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0" '
    'xmlns:table="urn:oasis:names:tc:opendocument:xmlns:table:1.0" '
    'xmlns:text="urn:oasis:names:tc:opendocument:xmlns:text:1.0" '
    'xmlns:calcext="urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"'
)


def read(rows, classes=SEEN, names_suffice=False, **hints):
    """`rows` may be a path."""
    path = rows if isinstance(rows, Path) else write_csv("sheet.csv", rows)
    return read_sheet(path, classes, Hints(**hints), names_suffice=names_suffice)


def with_column(title, cells):
    """The cells are repeated as often as it takes."""
    return [[*HEADER, title], *([*row, cells[index % len(cells)]] for index, row in enumerate(ROWS))]


def turned(rows):
    return list(map(list, zip(*rows, strict=True)))


def long_form(rows, header=("moth", "attribute", "value")):
    return [list(header), *([row[0], *each] for row in rows[1:] for each in zip(rows[0][1:], row[1:], strict=True))]


def write_xlsx(*worksheets, merged=(), path="sheet.xlsx"):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for number, rows in enumerate(worksheets, start=1):
        page = book.create_sheet(f"Part {number}")
        for row in rows:
            page.append([None if cell == "" else cell for cell in row])
    for area in merged:
        book.worksheets[0].merge_cells(area)
    book.save(path)
    return Path(path)


def write_ods(*worksheets):
    """As LibreOffice writes it. A cell or row of bytes is markup."""

    def cell(value):
        if isinstance(value, bytes) or value == "":
            return value.decode() if value else "<table:table-cell/>"
        kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
        return f"<table:table-cell office:value-type={kind}><text:p>{escape(str(value))}</text:p></table:table-cell>"

    def row(cells):
        padding = '<table:table-cell table:number-columns-repeated="1000"/>'
        is_markup = isinstance(cells, bytes)
        return (
            cells.decode() if is_markup else f"<table:table-row>{''.join(map(cell, cells))}{padding}</table:table-row>"
        )

    end = '<table:table-row table:number-rows-repeated="1048000"><table:table-cell/></table:table-row></table:table>'
    tables = (f'<table:table table:name="Part {n}">{"".join(map(row, rows))}{end}' for n, rows in enumerate(worksheets))
    body = f"<office:body><office:spreadsheet>{''.join(tables)}</office:spreadsheet></office:body>"
    with zipfile.ZipFile("sheet.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:document-content {ODS_NAMESPACES}>{body}</office:document-content>")
    return Path("sheet.ods")
