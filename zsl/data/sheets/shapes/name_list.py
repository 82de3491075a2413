"""Nothing but names, one in each row, with or without a header."""

import re

from features.errors import ZslError
from zsl.data.codes import are_codes
from zsl.data.sheets.grid import Grid, Row, text_of
from zsl.data.sheets.naming import title_key
from zsl.data.sheets.shapes.table import Expected, Table
from zsl.names import name_key

HEADER = re.compile(
    r"(\w+ ){0,2}names?|class(es|name)?|(label|product|item|breed|title|object|code|sku)s?|species|categor(y|ies)|id"
    r"|(species|product|item|class) (code|id)"
)
COMMENT = re.compile(r"(# |//).*|.*:")


def with_keys_apart(rows: list[Row], expected: Expected) -> list[Row]:
    """Lines such as "n01440764 tench, Tinca tinca" as two cells, if photos are labelled by their first words."""
    lines = {r.number: str(*r.cells.values()).split(maxsplit=1) for r in rows if len(r.cells) == 1}
    keys = {name_key(words[0]) for words in lines.values() if len(words) == 2}
    is_keyed = len(keys) == len(rows) and expected.classes & keys and are_codes(keys)
    return [Row(number, dict(enumerate(words))) for number, words in lines.items()] if is_keyed else rows


def fits(grid: Grid, expected: Expected) -> bool:
    """The lines may be numbered, as in a data set's classes.txt, unless photos are labelled by those numbers."""
    rows = list(_lines(grid).values())
    is_numbered = all(len(cells) == 2 and cells[0].isdigit() for cells in rows)
    is_numbered &= not expected.classes or not expected.classes <= {cells[0] for cells in rows}
    return bool(rows) and (is_numbered or all(len(cells) == 1 for cells in rows))


def table_of(grid: Grid, expected: Expected) -> Table:
    lines = {number: cells[-1] for number, cells in _lines(grid).items()}
    numbered = [re.fullmatch(r"(\d+)[.)]?\s+(.+)", line) for line in lines.values()]
    counts = [int(match[1]) for match in numbered if match and len(match[1]) < 7]
    is_counted = counts in (list(range(len(lines))), list(range(1, len(lines) + 1)))
    if is_counted and expected.classes.isdisjoint(map(name_key, lines.values())):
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
    is_sure = not title or grid.has_header or HEADER.fullmatch(title_key(title))
    doubt = f'{grid.place}: "{title}" is taken as the header. If it is a class, put a line "name" above it.'
    return Table(grid.place, title, places, [], [*grid.warnings, *[doubt] * (not is_sure)])


def _lines(grid: Grid) -> dict[int, list[str]]:
    rows = {row.number: list(map(text_of, row.cells.values())) for row in grid.rows}
    return {number: cells for number, cells in rows.items() if not COMMENT.fullmatch(cells[0])}


def _has_header(grid: Grid, names: list[str], expected: Expected) -> bool:
    first, *others = names
    if grid.has_header or name_key(first) == expected.name_title:
        return True
    stands_out = first.islower() and len(others) > 2 and not any(name[0].islower() for name in others)
    return name_key(first) not in expected.classes and bool(HEADER.fullmatch(title_key(first)) or stands_out)
