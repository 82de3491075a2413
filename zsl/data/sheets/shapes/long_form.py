"""A row for each value: class, attribute and value. With two columns, a row for each of a class's categories."""

from collections import Counter, defaultdict

from features.errors import ZslError
from zsl.data.sheets.cells.numbers import read_number
from zsl.data.sheets.cells.units import unit_key
from zsl.data.sheets.column import Column
from zsl.data.sheets.grid import Cell, text_of
from zsl.data.sheets.shapes.table import (
    ATTRIBUTE_HEADERS,
    UNIT_HEADERS,
    VALUE_HEADERS,
    Expected,
    Layout,
    Table,
    is_header,
    is_measure,
    key_of,
)
from zsl.names import name_key

MIN_ROWS_PER_CLASS = 1.5

Entries = dict[str, list[tuple[int, Cell, str]]]  # by class: the number of each row, its value and its unit


def table_of(layout: Layout, expected: Expected) -> Table | None:
    """None for a table of another shape."""
    if not (found := _columns(layout, expected)):
        return None
    names_at, attribute, value = found
    unit = next((column for column, title in layout.titles.items() if name_key(title) in UNIT_HEADERS), -1)
    for column in sorted(layout.titles.keys() - {names_at, attribute, value, unit}):
        layout.warnings.append(
            f'{layout.grid.place}: column "{layout.titles[column]}" is left out, because the table is in the long '
            "form: class, attribute and value."
        )
    names: dict[str, str] = {}  # these two by their keys, as first spelt
    titles: dict[str, str] = {}
    places: dict[str, str] = {}
    entries: dict[str, Entries] = defaultdict(lambda: defaultdict(list))
    name = ""
    for row in layout.rows:
        if len(row.cells) == 1 and attribute not in row.cells and key_of(*row.cells.values()) not in expected.classes:
            layout.warnings.append(f"{layout.place(row.number)} is left out, because it describes no class.")
            continue
        name = text_of(row.cells.get(names_at, name))  # A pivot table names each class once.
        title = layout.titles[value] if attribute == value else " ".join(text_of(row.cells.get(attribute, "")).split())
        if not name or (not title and value in row.cells):
            what = "attribute" if name else "class"
            raise ZslError(f"{layout.place(row.number)}: the {what} has no name. Name it, or delete the row.")
        name = names.setdefault(name_key(name), name)
        places.setdefault(name, layout.place(row.number))
        if value in row.cells:
            entry = (row.number, row.cells[value], text_of(row.cells.get(unit, "")))
            entries[titles.setdefault(name_key(title), title)][name].append(entry)
    columns = [_column(layout, title, each) for title, each in entries.items()]
    name_title = layout.titles.get(names_at, "")
    return Table(layout.grid.place, name_title, places, columns, layout.warnings, layout.grid.separator)


def _columns(layout: Layout, expected: Expected) -> tuple[int, int, int] | None:
    """Those of the class, the attribute and the value. The last two are one in a table of categories."""
    titles = {column: title for column, title in layout.titles.items() if name_key(title) not in expected.titles}
    rows = [row for row in layout.rows if len(row.cells) > 1]
    attributes = [column for column, title in titles.items() if is_header(title, ATTRIBUTE_HEADERS)]
    values = [column for column, title in titles.items() if is_header(title, VALUE_HEADERS)]
    names_at = layout.name_column
    if names_at in attributes + values and attributes and values:
        candidates = sorted(layout.titles.keys() - {*attributes, *values}) or [names_at]
        names_at = max(candidates, key=lambda c: len({(r.cells.get(c), r.cells.get(attributes[0])) for r in rows}))
    is_repeated = bool(rows) and len(rows) >= MIN_ROWS_PER_CLASS * len({row.cells.get(names_at) for row in rows})
    attributes, values = ([each for each in found if each != names_at] for found in (attributes, values))
    if attributes and values and (is_repeated or len(layout.titles) == 3):
        return names_at, attributes[0], values[0]
    others_at = sorted(layout.titles.keys() - {names_at})
    if not is_repeated or len(others_at) > 2 or not others_at:
        return None
    if len(others_at) == 1:
        is_words = not any(is_measure(row.cells.get(others_at[0], "")) for row in rows)
        return (names_at, others_at[0], others_at[0]) if is_words else None
    for attribute, value in (others_at, others_at[::-1]):
        cells = [row.cells.get(attribute, "") for row in rows]
        pairs = {(row.cells.get(names_at, row.number), row.cells.get(attribute)) for row in rows}
        is_titles = not any(map(is_measure, set(cells))) and len(pairs) >= 0.75 * len(rows)
        if is_titles and (2 * len(set(cells)) <= len(cells) or expected.titles & set(map(key_of, cells))):
            return names_at, attribute, value
    return None


def _column(layout: Layout, title: str, entries: Entries) -> Column:
    units = Counter(unit_key(unit) for each in entries.values() for _, _, unit in each if unit)
    cells: dict[str, Cell] = {}
    for name, each in entries.items():
        # Where the rows differ in their unit, it joins the number, so that it is converted.
        distinct = list(
            dict.fromkeys(f"{text_of(cell)} {unit}".strip() if len(units) > 1 else cell for _, cell, unit in each)
        )
        if len(distinct) > 1 and any(read_number(cell) or is_measure(cell) for cell in distinct):
            raise ZslError(
                f'{layout.place(each[-1][0])}: "{name}" has another "{title}" in row {each[0][0]}. In the long form, '
                "give each class one number for each attribute."
            )
        cells[name] = distinct[0] if len(distinct) == 1 else "; ".join(map(text_of, distinct))
    stated_unit = next(iter(units)) if len(units) == 1 else ""
    return Column(title, cells, lambda name: f'{layout.place(entries[name][0][0])}, attribute "{title}"', stated_unit)
