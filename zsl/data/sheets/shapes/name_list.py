"""Nothing but names, one in each row, with or without a header."""

import re

from features.errors import ZslError
from zsl.data.sheets.grid import Grid, text_of
from zsl.data.sheets.shapes.table import Expected, Table
from zsl.names import NAME_HEADERS, name_key

PLURALS = {"classes", "class names", "names", "labels", "categories", "products", "items", "breeds"}
HEADERS = NAME_HEADERS | PLURALS | {"category", "product", "item", "breed", "title", "object", "product name"}
COMMENT = re.compile(r"(# |//).*|.*:")


def fits(grid: Grid) -> bool:
    """The lines may be numbered, as in a data set's classes.txt."""
    rows = [
        list(row.cells.values()) for row in grid.rows if not COMMENT.fullmatch(text_of(next(iter(row.cells.values()))))
    ]
    is_numbered = all(len(cells) == 2 and text_of(cells[0]).isdigit() for cells in rows)
    return bool(rows) and (is_numbered or all(len(cells) == 1 for cells in rows))


def table_of(grid: Grid, expected: Expected) -> Table:
    lines = {
        row.number: text_of(list(row.cells.values())[-1])
        for row in grid.rows
        if not COMMENT.fullmatch(text_of(next(iter(row.cells.values()))))
    }
    numbered = [re.fullmatch(r"(\d+)[.)]?\s+(.+)", line) for line in lines.values()]
    counts = [int(match[1]) for match in numbered if match and len(match[1]) < 7]
    if counts in (list(range(len(lines))), list(range(1, len(lines) + 1))) and expected.classes.isdisjoint(
        map(name_key, lines.values())
    ):
        lines = {number: match[2] for number, match in zip(lines, numbered, strict=True) if match}
    title = lines.pop(min(lines)) if _has_header(grid, list(lines.values()), expected) else ""
    if not lines:
        raise ZslError(f"{grid.place} names no class. Put one on each line.")
    first: dict[str, int] = {}
    for number, name in lines.items():
        if first.setdefault(name_key(name), number) != number:
            raise ZslError(
                f'{grid.place}, row {number}: "{name}" is already in row {first[name_key(name)]}. Delete or rename '
                "one of the two rows."
            )
    places = {name: f"{grid.place}, row {number}" for number, name in lines.items()}
    return Table(grid.place, title, places, [], list(grid.warnings))


def _has_header(grid: Grid, names: list[str], expected: Expected) -> bool:
    first, *others = names
    if grid.has_header or name_key(first) == expected.name_title:
        return True
    stands_out = first.islower() and len(others) > 2 and not any(name[0].islower() for name in others)
    return name_key(first) not in expected.classes and (name_key(first) in HEADERS or stands_out)
