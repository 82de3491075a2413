"""What all shapes of table share."""

from dataclasses import dataclass, field
from typing import NamedTuple

from zsl.data.sheets.cells.numbers import read_number, read_range
from zsl.data.sheets.cells.words import CROSSES, FLAGS, word_of
from zsl.data.sheets.column import Column
from zsl.data.sheets.grid import Cell, Grid, Row, column_letters, text_of
from zsl.names import name_key

ATTRIBUTE_HEADERS = {"attribute", "trait", "variable", "property", "feature", "characteristic", "predicate", "key"}
ATTRIBUTE_HEADERS |= {"measure", "parameter", "field", "metric", "spec", "specification", "character"}
VALUE_HEADERS = {"value", "val", "score", "amount", "state", "rating", "result"}
UNIT_HEADERS = {"unit", "units", "uom", "einheit", "unité", "unit name", "unit of measure"}


class Expected(NamedTuple):
    """What is known before the file is read. All names are keys."""

    classes: frozenset[str] = frozenset()  # some of its classes
    titles: frozenset[str] = frozenset()  # the attribute columns of an earlier sheet
    name_title: str | None = None  # the column that names the classes, if the user or an earlier sheet says so
    names_suffice: bool = False
    words: frozenset[str] = frozenset()  # the titles and categories that the user or an earlier sheet has named


@dataclass
class Layout:
    """A grid, with its header told from its other rows."""

    grid: Grid
    header_number: int
    titles: dict[int, str]  # by column
    units: dict[int, str]  # by column, from a row of units
    name_column: int
    rows: list[Row]
    is_turned: bool = False  # its rows are the file's columns
    warnings: list[str] = field(default_factory=list)

    def line(self, number: int) -> str:
        return f"column {column_letters(number - 1)}" if self.is_turned else f"row {number}"

    def place(self, number: int) -> str:
        return f"{self.grid.place}, {self.line(number)}"

    @property
    def across(self) -> str:
        """What the file's user calls that which holds an attribute."""
        return "row" if self.is_turned else "column"


@dataclass
class Table:
    place: str
    name_title: str
    places: dict[str, str]  # where each class is described, by its name as the sheet spells it
    columns: list[Column]
    warnings: list[str]
    separator: str | None = None


def key_of(cell: Cell) -> str:
    return name_key(text_of(cell))


def is_header(title: str, words: set[str]) -> bool:
    """Also as "attributes", "trait name" or "trait value"."""
    key = name_key(title).removesuffix("name").strip()
    return key.removesuffix("s") in words or (words is VALUE_HEADERS and key.endswith("value"))


def is_measure(cell: Cell) -> bool:
    """Whether this is a number, a range, yes or no: something that no title is."""
    number = read_number(cell)
    if number:
        return not number.is_word
    return word_of(cell) in FLAGS or word_of(cell) in CROSSES or bool(read_range(cell))
