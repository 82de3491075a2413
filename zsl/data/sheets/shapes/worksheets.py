"""One table from a workbook whose attributes, or classes, are spread over several worksheets."""

from dataclasses import replace

from features.errors import ZslError
from zsl.data.sheets.column import Column
from zsl.data.sheets.grid import Grid
from zsl.data.sheets.shapes import table_of
from zsl.data.sheets.shapes.table import Expected, Table, key_of
from zsl.names import name_key


def joined_table(grids: list[Grid], expected: Expected) -> Table:
    """The worksheet that names the most classes, and each other one that goes on where it ends."""
    grids = [grid for grid in grids if grid.rows] or grids[:1]
    main = max(grids, key=lambda grid: _weight(grid, expected)) if len(grids) > 1 else grids[0]
    table = _table_of(main, expected)
    for grid in (grid for grid in grids if grid is not main):
        known = expected._replace(classes=expected.classes | frozenset(map(name_key, table.places)))
        try:
            other = _table_of(grid, known)
        except ZslError as error:
            if _n_named(grid, known.classes) > 1:
                table.warnings.append(f"A worksheet is left out: {error.with_flags()}")
            else:
                table.warnings.append(f"{grid.place} is left out, because it describes no class.")
            continue
        if reason := _reason_to_leave_out(table, other):
            table.warnings.append(f"{grid.place} is left out, because {reason}.")
        else:
            table = _joined(table, other, expected)
    return table


def _table_of(grid: Grid, expected: Expected) -> Table:
    try:
        return table_of(grid, expected)
    except ZslError as error:
        if not grid.warnings:
            raise
        raise ZslError(" ".join([error.args[0], *grid.warnings])) from error  # They may be the cause.


def _n_named(grid: Grid, names: frozenset[str]) -> int:
    cells = {cell for row in grid.rows for cell in row.cells.values()} if names else set()
    return len(names.intersection(map(key_of, cells)))


def _weight(grid: Grid, expected: Expected) -> tuple[int, int, int]:
    return _n_named(grid, expected.titles), _n_named(grid, expected.classes), sum(len(row.cells) for row in grid.rows)


def _reason_to_leave_out(table: Table, other: Table) -> str:
    names, other_names = ({name_key(name) for name in each.places} for each in (table, other))
    columns, other_columns = ({name_key(column.title): column for column in each.columns} for each in (table, other))
    for key in sorted(columns.keys() & other_columns.keys()):
        cells = {name_key(name): key_of(cell) for name, cell in columns[key].cells.items()}
        for name, cell in other_columns[key].cells.items():
            if cells.get(name_key(name), key_of(cell)) != key_of(cell):
                return f'it gives "{name}" another "{columns[key].title}" than {table.place}'
        if len({columns[key].stated_unit, other_columns[key].stated_unit} - {""}) > 1:
            return f'it has "{columns[key].title}" in another unit than {table.place}'
    shares_classes = 2 * len(names & other_names) >= len(other_names)
    shares_columns = 2 * len(columns.keys() & other_columns.keys()) > len(other_columns)
    return "" if shares_classes or shares_columns else "it has neither the classes nor the columns of the others"


def _joined(table: Table, other: Table, expected: Expected) -> Table:
    spelling = {name_key(name): name for name in [*other.places, *table.places]}
    new = {name: place for name, place in other.places.items() if spelling[name_key(name)] not in table.places}
    warnings = table.warnings + other.warnings
    if new and expected.classes.isdisjoint(map(name_key, new)):
        warnings.append(f'{other.place} adds classes such as "{next(iter(new))}". To leave a worksheet out, hide it.')
    columns = {name_key(column.title): column for column in table.columns}
    for column in other.columns:
        first = columns.get(name_key(column.title), replace(column, cells={}))
        columns[name_key(column.title)] = _continued(first, column, spelling)
    return replace(table, places=table.places | new, columns=list(columns.values()), warnings=warnings)


def _continued(first: Column, second: Column, spelling: dict[str, str]) -> Column:
    own = {spelling[name_key(name)]: name for name in second.cells}
    return Column(
        first.title,
        {name: second.cells[spelt] for name, spelt in own.items()} | first.cells,
        lambda name: first.place(name) if name in first.cells else second.place(own[name]),
        first.stated_unit or second.stated_unit,
    )
