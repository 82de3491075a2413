"""A column for each class, and a row for each attribute."""

from collections import defaultdict

from zsl.data.sheets.cells.numbers import read_number
from zsl.data.sheets.cells.units import KNOWN
from zsl.data.sheets.cells.words import UNKNOWN, word_of
from zsl.data.sheets.grid import Cell, Grid, Row, text_of
from zsl.data.sheets.naming import is_name_title
from zsl.data.sheets.shapes.header import SAMPLE, count_names, first_wide_row
from zsl.data.sheets.shapes.table import ATTRIBUTE_HEADERS, VALUE_HEADERS, Expected, is_header, is_measure, key_of


def fits(grid: Grid, expected: Expected) -> bool:
    rows = [row for row in grid.rows if len(row.cells) > 1]
    if len(rows) < 2:
        return False
    columns = sorted({column for row in rows[:SAMPLE] for column in row.cells})
    if expected.titles:
        titles_down = count_names(rows, columns[:1], expected.titles)[1]
        is_long = any(is_header(text_of(cell), VALUE_HEADERS) for cell in rows[0].cells.values())
        return titles_down > _most_in_a_row(rows, expected.titles) and not is_long
    across = _most_in_a_row(rows, expected.classes)
    down = count_names(rows, columns, expected.classes)[1] if expected.classes else 0
    if across or down:
        return across > max(down, 1)
    return _looks_turned(rows)


def turned(grid: Grid) -> Grid:
    """Without the titles, section headings and notes, which would become columns."""
    rows = grid.rows[first_wide_row(grid.place, grid.rows) :]
    columns: dict[int, dict[int, Cell]] = defaultdict(dict)
    for row in rows:
        for column, cell in row.cells.items() if len(row.cells) > 1 or row is rows[0] else ():
            columns[column][row.number - 1] = cell
    return grid._replace(rows=[Row(column + 1, columns[column]) for column in sorted(columns)])


def _most_in_a_row(rows: list[Row], names: frozenset[str]) -> int:
    return max(len(names.intersection(map(key_of, row.cells.values()))) for row in rows[:SAMPLE]) if names else 0


def _looks_turned(rows: list[Row]) -> bool:
    """With no name to go by: the corner says so, or rows of numbers alternate with rows of words."""
    titles = list(map(text_of, rows[0].cells.values()))
    if is_header(titles[0], ATTRIBUTE_HEADERS):
        return not any(is_header(title, VALUE_HEADERS) or is_name_title(title) for title in titles[1:])
    kinds, neither = [], UNKNOWN | KNOWN
    for row in rows[1:SAMPLE]:
        cells = [cell for cell in list(row.cells.values())[1:SAMPLE] if word_of(cell) not in neither]
        if len(cells) > 2 and row.cells != rows[0].cells:
            kinds.append({is_measure(cell) and bool(read_number(cell)) for cell in cells})
    is_pure = all(len(each) == 1 for each in kinds)
    return is_pure and {True} in kinds and {False} in kinds[kinds.index({True}) :]
