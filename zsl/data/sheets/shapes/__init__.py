"""The shapes in which people lay out a table. Each is brought to one: a `Table` of columns by class."""

import re

from zsl.data.sheets.grid import Cell, Grid, Row, text_of
from zsl.data.sheets.shapes import class_columns, class_rows, long_form, name_list
from zsl.data.sheets.shapes.header import find_layout
from zsl.data.sheets.shapes.table import Expected, Table, key_of
from zsl.data.sheets.shapes.variants import join_variants

RULE = re.compile(r":?[-=_+]{3,}:?|:-+:?|-+:|--")  # the line below the header in Markdown and in a database's output
MARKED_UP = re.compile(r"(\*{1,3}|`)([^*`\s][^*`]*)\1")  # bold, italic or code


def table_of(grid: Grid, expected: Expected) -> Table:
    rows = [row for row in grid.rows if not all(RULE.fullmatch(text_of(cell)) for cell in row.cells.values())]
    if grid.separator == "|":  # Asterisks are markup only in a table with bars.
        rows = [Row(row.number, {at: _plain(cell, expected) for at, cell in row.cells.items()}) for row in rows]
    grid = grid._replace(rows=name_list.with_keys_apart(rows, expected))
    if expected.names_suffice and name_list.fits(grid, expected):
        return name_list.table_of(grid, expected)
    if class_columns.fits(grid, expected):
        return class_rows.table_of(find_layout(class_columns.turned(grid), expected, is_turned=True), expected)
    join_variants(layout := find_layout(grid, expected), expected)
    return long_form.table_of(layout, expected) or class_rows.table_of(layout, expected)


def _plain(cell: Cell, expected: Expected) -> Cell:
    """A run of an earlier release may have recorded a name with its marks, and then they stay."""
    match = MARKED_UP.fullmatch(text_of(cell))
    return match[2] if match and key_of(cell) not in expected.classes and key_of(cell) not in expected.words else cell
