"""The class sheet: each class described by the table in a file."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np

from features.errors import ZslError
from zsl.data.codes import are_codes
from zsl.data.rules import check_rows_are_classes
from zsl.data.sheets.cells import Kind, Value
from zsl.data.sheets.cells.words import without_markup
from zsl.data.sheets.column import Reading
from zsl.data.sheets.formats import read_grids
from zsl.data.sheets.grid import Form, text_of
from zsl.data.sheets.hints import NO_HINTS, Hints
from zsl.data.sheets.naming import CODES, rank_of
from zsl.data.sheets.readings import KINDS, settle
from zsl.data.sheets.shapes.table import Expected, Table
from zsl.data.sheets.shapes.worksheets import joined_table
from zsl.data.sheets.values import decimal_mark, values_of
from zsl.names import name_key
from zsl.options import InMemory

Description = dict[str, Value]  # by column; what is unknown is left out
MAX_CELL_KEPT = 100  # characters. A column with a longer cell is prose.


@dataclass(frozen=True)
class Sheet:
    place: str
    kinds: dict[str, Kind]  # of the attribute columns
    descriptions: dict[str, Description]  # by class name, as the sheet spells it
    places: dict[str, str] = field(default_factory=dict)  # by class
    warnings: list[str] = field(default_factory=list)
    readings: dict[str, Reading] = field(default_factory=dict)  # of all columns
    prose: dict[str, dict[str, str]] = field(default_factory=dict)  # by class, then by text column
    spoken_names: dict[str, str] = field(default_factory=dict)  # by class: what to call it for a text model
    cells: dict[str, dict[str, str]] = field(default_factory=dict)  # by class, then column: those that may group them
    examples: dict[str, tuple[str, int]] = field(default_factory=dict)  # of other columns: a cell, and how many

    @classmethod
    def of_numbers(cls, place: str, names: list[str], values: np.ndarray, columns: list[str] | None) -> "Sheet":
        """values: (n_class, n_column). Columns without names are numbered."""
        columns = columns or [f"attribute {number:03}" for number in range(1, values.shape[1] + 1)]
        rows = {name: dict(zip(columns, row, strict=True)) for name, row in zip(names, values.tolist(), strict=True)}
        readings = dict.fromkeys(columns, Reading("number", "its cells are numbers"))
        return cls(place, dict.fromkeys(columns, "number"), rows, readings=readings)

    def recorded_columns(self) -> dict[str, dict[str, Any]]:
        return {title: reading.recorded() for title, reading in self.readings.items()}

    def place_of(self, name: str) -> str:
        return self.places.get(name, self.place)


def read_sheet(
    path: Path | InMemory,
    classes: Collection[str] = (),
    hints: Hints = NO_HINTS,
    *,
    names_suffice: bool = False,
    earlier: Mapping[str, Reading] | None = None,
) -> Sheet:
    """`classes` are names expected in the sheet. `earlier` says how the columns of a training sheet were read.

    With `names_suffice`, neither the sheet nor a row needs an attribute.
    """
    earlier = earlier or {}
    roles = [*hints.roles, *((title, reading.role) for title, reading in earlier.items())]
    words = [*(title for title, _ in roles), *(word for reading in earlier.values() for word in reading.categories)]
    expected = Expected(
        frozenset(map(name_key, classes)),
        frozenset(name_key(title) for title, reading in earlier.items() if reading.role in KINDS),
        next((name_key(title) for title, role in roles if role == "class"), None),
        names_suffice,
        frozenset(map(name_key, words)),
    )
    table = joined_table(read_grids(path, Form(hints.encoding, classes=expected.classes)), expected)
    if not expected.name_title and expected.classes.isdisjoint(map(name_key, table.places)):
        said = {name_key(title) for title, role in roles if role != "name"}
        others = {c.title: list(map(text_of, c.cells.values())) for c in table.columns if name_key(c.title) not in said}
        check_rows_are_classes(table.place, table.name_title, table.places, others)
    sheet = _described(table, hints, earlier)
    if not sheet.kinds and not names_suffice:
        unused = [f'"{title}" is {each.role} ({each.reason})' for title, each in sheet.readings.items()][1:]
        raise ZslError(
            f"{table.place} has no attribute column{': ' * bool(unused)}{'; '.join(unused[:5])}. Add columns of "
            "numbers, yes/no or categories, or give a column such a role with `--column`."
        )
    return sheet


def _described(table: Table, hints: Hints, earlier: Mapping[str, Reading]) -> Sheet:
    settled = settle(table, hints, earlier)
    # A comma-separated file is from a place that writes decimal points, unless its numbers say otherwise.
    mark = decimal_mark(column for column, reading in settled if reading.role in ("number", "range"))
    mark = mark or ("." if table.separator == "," else None)
    sheet = Sheet(table.place, {}, {name: {} for name in table.places}, table.places, table.warnings)
    sheet.readings[table.name_title] = Reading("class", "it names the classes")
    for column, reading in settled:
        title = column.title
        sheet.readings[title] = reading
        if reading.role not in ("number", "range") and all(len(text) <= MAX_CELL_KEPT for text in column.texts):
            for name, cell in column.cells.items():
                sheet.cells.setdefault(name, {})[title] = text_of(cell)
        if reading.role in KINDS and column.cells:
            sheet.kinds[title] = cast(Kind, KINDS[reading.role])
            for name, value in values_of(column, reading, mark).items():
                sheet.descriptions[name][title] = value
            continue
        texts = {name: text_of(cell) for name, cell in column.cells.items()}
        sheet.examples[title] = next(iter(texts.values()), ""), len(texts)
        if reading.role == "name":
            sheet.spoken_names.update(texts)
        for name, text in texts.items() if reading.role == "text" else ():
            sheet.prose.setdefault(name, {})[title] = without_markup(text)
    # Codes that only their title gives away, or that would stand among names. The catalogue tells the others itself.
    has_names = any(each.role == "name" for each in [*sheet.readings.values(), *earlier.values()])
    is_said = earlier or (name_key(table.name_title), "name") in {(name_key(t), role) for t, role in hints.roles}
    if (has_names or not (is_said or are_codes(table.places))) and rank_of(table.name_title, table.places) == CODES:
        sheet.spoken_names.update({name: "" for name in table.places if name not in sheet.spoken_names})
    return sheet
