"""The shapes in which people lay out a table. Each is brought to one: a `Table` of columns by class."""

import re

from zsl.data.sheets.grid import Grid, text_of
from zsl.data.sheets.shapes import class_columns, class_rows, long_form, name_list
from zsl.data.sheets.shapes.header import find_layout
from zsl.data.sheets.shapes.table import Expected, Table

RULE = re.compile(r":?[-=_+]{3,}:?|:-+:?|-+:|--")  # the line below the header in Markdown and in a database's output


def table_of(grid: Grid, expected: Expected) -> Table:
    rows = [row for row in grid.rows if not all(RULE.fullmatch(text_of(cell)) for cell in row.cells.values())]
    grid = grid._replace(rows=rows)
    if expected.names_suffice and name_list.fits(grid):
        return name_list.table_of(grid, expected)
    if class_columns.fits(grid, expected):
        return class_rows.table_of(find_layout(class_columns.turned(grid), expected, is_turned=True), expected)
    layout = find_layout(grid, expected)
    return long_form.table_of(layout, expected) or class_rows.table_of(layout, expected)
