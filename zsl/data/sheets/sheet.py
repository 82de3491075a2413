"""The attribute sheet: finding the table in a file, and describing each class by it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from features.errors import ZslError
from zsl.data.sheets.cells import FLAGS, Column, Kind, Value, decimal_mark, read_number
from zsl.data.sheets.formats import read_grids
from zsl.data.sheets.grid import Grid, Row, text_of
from zsl.data.sheets.hints import NO_HINTS, Hints
from zsl.names import name_key
from zsl.options import InMemory

Description = dict[str, Value]  # by column; what is unknown is left out

NAME_HEADERS = {"class", "class name", "classname", "name", "label", "species"}
ROW_NUMBER_HEADERS = {"", "id", "#", "no", "no.", "index", "unnamed: 0"}
SUMMARY_ROWS = {"total", "totals", "grand total", "sum", "average", "mean"}
MIN_ROWS_TO_SPOT_FREE_TEXT = 8
MIN_WORDS_OF_PROSE = 8


@dataclass(frozen=True)
class Sheet:
    place: str
    kinds: dict[str, Kind]  # by column
    descriptions: dict[str, Description]  # by class name, as the sheet spells it
    row_numbers: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)  # by column
    prose: dict[str, dict[str, str]] = field(default_factory=dict)  # by class, then by text column
    spoken_names: dict[str, str] = field(default_factory=dict)  # by class: what to call it for a text model
    roles: dict[str, str] = field(default_factory=dict)  # by column, for those that are no attributes

    @classmethod
    def of_numbers(cls, place: str, names: list[str], values: np.ndarray, columns: list[str] | None) -> "Sheet":
        """values: (n_class, n_column). Columns without names are numbered."""
        columns = columns or [f"attribute {number:03}" for number in range(1, values.shape[1] + 1)]
        descriptions = [dict(zip(columns, row, strict=True)) for row in values.tolist()]
        return cls(place, dict.fromkeys(columns, "number"), dict(zip(names, descriptions, strict=True)))

    def recorded_columns(self) -> dict[str, dict[str, Any]]:
        """How each column was read, for a run to read later sheets alike."""
        return {title: {"role": role} for title, role in {**self.kinds, **self.roles}.items()}

    def place_of(self, name: str) -> str:
        return f"{self.place}, row {self.row_numbers[name]}" if name in self.row_numbers else self.place


def read_sheet(
    path: Path | InMemory,
    classes: Collection[str] = (),
    hints: Hints = NO_HINTS,
    *,
    names_suffice: bool = False,
    kinds: Mapping[str, Kind] | None = None,
    units: Mapping[str, str] | None = None,
) -> Sheet:
    """Read a sheet. `classes` are names expected in it; `kinds` and `units` are those of an earlier sheet's columns."""
    expected = {name_key(name) for name in [*classes, *(kinds or ())]}

    def relevance(grid: Grid) -> tuple[int, int]:
        cells = [cell for row in grid.rows for cell in row.cells.values()]
        return len({name_key(cell) for cell in set(cells) if isinstance(cell, str)} & expected), len(cells)

    grids = read_grids(path, hints.encoding)
    grid = max(grids, key=relevance) if len(grids) > 1 else grids[0]
    is_list = names_suffice and grid.rows and all(len(row.cells) == 1 for row in grid.rows)
    if is_list and name_key(text_of(next(iter(grid.rows[0].cells.values())))) not in NAME_HEADERS:
        grid.rows.insert(0, Row(0, {}))
    header, rows = (grid.rows[0], grid.rows[1:]) if is_list else _find_table(grid)
    name_column = _name_column(header, rows, {name_key(name) for name in classes})
    warnings: list[str] = []
    names = _class_names(
        grid.place, header, rows, name_column, {name_key(name) for name in classes}, warnings, names_suffice
    )
    rows = [row for row in rows if row.number in names]
    columns = _attribute_columns(grid.place, header, rows, name_column, warnings)

    # A comma-separated file is from a place that writes decimal points, unless its numbers say otherwise.
    mark = decimal_mark(columns.values())
    mark = mark or ("." if grid.separator == "," else None)
    earlier = {name_key(title): kind for title, kind in (kinds or {}).items()}
    earlier_units = {name_key(title): unit for title, unit in (units or {}).items()}
    found: dict[str, Kind] = {}
    descriptions: dict[str, Description] = {name: {} for name in names.values()}
    given = {name_key(title): role for title, role in hints.roles}
    roles: dict[str, str] = {}
    prose: dict[str, dict[str, str]] = {}
    spoken_names: dict[str, str] = {}
    for title, column in columns.items():
        role = given.get(name_key(title)) or ("text" if name_key(title) not in earlier and _is_prose(column) else "")
        if role in ("text", "name", "ignored"):
            roles[title] = role
            for number, cell in column.cells.items():
                if role == "text":
                    prose.setdefault(names[number], {})[title] = text_of(cell)
                elif role == "name":
                    spoken_names[names[number]] = text_of(cell)
            continue
        kind = earlier.get(name_key(title)) or column.kind()
        if kinds is None and kind == "category" and _is_free_text(column):
            warnings.append(f'{grid.place}: column "{title}" is left out, because no two classes share a value.')
            continue
        found[title] = kind
        for number, value in column.values(kind, mark, earlier_units.get(name_key(title))).items():
            descriptions[names[number]][title] = value
    if not found and not names_suffice:
        raise ZslError(f"{grid.place} has no attribute column. Add columns of numbers, yes/no or categories.")
    row_numbers = {name: number for number, name in names.items()}
    units = {title: columns[title].unit() for title in found}
    return Sheet(grid.place, found, descriptions, row_numbers, warnings, units, prose, spoken_names, roles)


def _find_table(grid: Grid) -> tuple[Row, list[Row]]:
    """The header is the first row about as wide as the table: titles and notes are narrower."""
    wide = [row for row in grid.rows if len(row.cells) > 1]
    first_column = min((min(row.cells) for row in wide), default=0)
    widths = [len(row.cells.keys() - {first_column}) for row in grid.rows]
    widest = max(widths, default=0)
    start = next((index for index, width in enumerate(widths) if 2 * width > widest), len(widths))
    if start >= len(widths) - 1:
        raise ZslError(
            f"{grid.place} holds no table. It needs a header row and a row for each class: the name, then the "
            "attributes, separated by commas, semicolons or tabs."
        )
    header = grid.rows[start]
    titles = [text_of(cell).casefold() for column, cell in header.cells.items() if column != first_column]
    are_values = all(title in FLAGS or ((n := read_number(title)) and not n.unit) for title in titles)
    are_numbering = len(set(titles)) == len(titles) > 2 and all(title.isdigit() for title in titles)
    if are_values and not are_numbering and titles not in (["x"], ["x", "y"]):
        raise ZslError(
            f"{grid.place}, row {header.number}: the table starts with values. Add a header row that names "
            "the attributes."
        )
    return header, [row for row in grid.rows[start + 1 :] if row.cells != header.cells]


def _name_column(header: Row, rows: list[Row], classes: set[str]) -> int:
    """The column that names the most expected classes; failing that one headed like it, or the first."""

    def fitness(column: int) -> tuple[int, bool]:
        cells = {row.cells[column] for row in rows if column in row.cells} if classes else set()
        named = len({name_key(text_of(cell)) for cell in cells} & classes)
        return named, name_key(text_of(header.cells.get(column, ""))) in NAME_HEADERS

    used = {column for row in [row for row in rows if len(row.cells) > 1] or rows for column in row.cells}
    return max(sorted(used or header.cells), key=fitness)


def _class_names(
    place: str, header: Row, rows: list[Row], column: int, classes: set[str], warnings: list[str], names_suffice: bool
) -> dict[int, str]:
    """Each class's name by its row number, without notes and totals."""
    names: dict[int, str] = {}
    first_row: dict[str, int] = {}
    for row in rows:
        name = text_of(row.cells.get(column, ""))
        key = name_key(name)
        is_note = len(row.cells) == 1 and not (names_suffice and 0 < len(key.split()) < 6 and ":" not in key)
        if key not in classes and (is_note or key.rstrip(":") in SUMMARY_ROWS):
            note = text_of(next(iter(row.cells.values())))
            warnings.append(f'{place}, row {row.number}: "{note}" is left out, because it describes no class.')
        elif not key:
            raise ZslError(f"{place}, row {row.number}: the class has no name. Name it, or delete the row.")
        elif key in first_row:
            raise ZslError(
                f'{place}, row {row.number}: "{name}" is already in row {first_row[key]}. '
                "Delete or rename one of the two rows."
            )
        else:
            names[row.number], first_row[key] = name, row.number
    if not names:
        raise ZslError(f"{place} describes no class below row {header.number}. Fill in the attributes.")
    return names


def _attribute_columns(
    place: str, header: Row, rows: list[Row], name_column: int, warnings: list[str]
) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    keys: set[str] = set()
    for index in sorted({index for row in rows for index in row.cells} - {name_column}):
        title = " ".join(text_of(header.cells.get(index, "")).split())
        cells = {row.number: row.cells[index] for row in rows if index in row.cells}
        texts = {text_of(cell) for cell in cells.values()} if name_key(title) in ROW_NUMBER_HEADERS else set()
        if len(texts) == len(rows) and all(map(str.isdigit, texts)) and (title or index < name_column):
            warnings.append(f"{place}: column {index + 1} is left out, because it only numbers the rows.")
            continue
        if not title:
            raise ZslError(
                f"{place}, row {min(cells)}: column {index + 1} has a value but no name in the header (row "
                f"{header.number}). Name or clear the column; in a CSV, quote cells that hold the separator."
            )
        if name_key(title) in keys:
            raise ZslError(f'{place}, row {header.number}: two columns are named "{title}". Rename one.')
        keys.add(name_key(title))
        column = Column.of(cells, _placer(place, title))
        if column.cells:
            columns[title] = column
    return columns


def _placer(place: str, title: str) -> Callable[[int], str]:
    return lambda row: f'{place}, row {row}, column "{title}"'


def _is_prose(column: Column) -> bool:
    return sum(len(text_of(cell).split()) for cell in column.cells.values()) >= MIN_WORDS_OF_PROSE * len(column.cells)


def _is_free_text(column: Column) -> bool:
    words = [word for value in column.values("category", None).values() if isinstance(value, list) for word in value]
    return len(column.cells) >= MIN_ROWS_TO_SPOT_FREE_TEXT and len(set(words)) == len(words)
