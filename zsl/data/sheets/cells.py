"""Understanding a sheet's columns: numbers, yes/no or categories."""

import math
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from features.errors import ZslError
from zsl.data.sheets.grid import Cell, text_of
from zsl.names import name_key

Kind = Literal["number", "yes/no", "category"]
Value = float | list[str]  # yes is 1 and no is 0; a class may have several categories

UNKNOWN = {"?", "-", "–", "—", ".", "na", "n/a", "n.a.", "#n/a", "nan", "null", "unknown"}
FLAGS = dict.fromkeys(["yes", "y", "true", "x", "✓", "✔", "1"], 1.0) | dict.fromkeys(["no", "n", "false", "0"], 0.0)

NUMBER = re.compile(
    r"(?P<sign>[-+]?)(?P<currency>[$€£¥]?) ?(?P<digits>[-+]?[.,]?\d(?:[\d.,' ]*\d)?\.?)"
    r"(?P<exponent>e[-+]?\d+)? ?(?P<unit>[%$€£¥]|°[cf]?|[^\W\d]{1,4}(?:/[^\W\d]{1,3})?[23]?)?"
)
PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(?:\.[0-9]+)?")
PLAIN_BUT_AMBIGUOUS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
DIGITS = {
    ".": re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(,\d\d)*([,' ]\d{3})+)(\.\d*)?"),
    ",": re.compile(r"[-+]?(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?"),
}


@dataclass(frozen=True)
class Number:
    """A number as typed. "1,234" has a reading for each decimal mark, and they differ."""

    readings: dict[str, float]
    unit: str = ""


def is_unknown(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.casefold() in UNKNOWN


def read_number(cell: Cell) -> Number | None:
    if isinstance(cell, float):
        return Number(dict.fromkeys(DIGITS, cell)) if math.isfinite(cell) else None
    typed = cell if cell.isascii() else name_key(cell).replace("−", "-")
    match = NUMBER.fullmatch(typed.lower())
    if not match:
        return None
    readings = {}
    for mark, pattern in DIGITS.items():
        if pattern.fullmatch(match["digits"]):
            digits = re.sub(f"[^-0-9{mark}]", "", match["digits"]).replace(",", ".")
            value = float(digits + (match["exponent"] or "")) * (-1 if match["sign"] == "-" else 1)
            if math.isfinite(value):
                readings[mark] = value
    return Number(readings, match["currency"] or match["unit"] or "") if readings else None


def decimal_mark(columns: Iterable["Column"]) -> str | None:
    """The mark that these columns show to be the decimal one, if they agree."""
    marks = {mark for column in columns for mark in column.marks}
    return marks.pop() if len(marks) == 1 else None


@dataclass(frozen=True)
class Column:
    """The known cells of one column, by row number."""

    cells: dict[int, Cell]
    place: Callable[[int], str]  # where a row's cell is, for messages

    @classmethod
    def of(cls, cells: dict[int, Cell], place: Callable[[int], str]) -> "Column":
        known = {row: cell for row, cell in cells.items() if not is_unknown(cell)}
        return (PlainColumn if _are_plain(known.values()) else Column)(known, place)

    @cached_property
    def numbers(self) -> dict[int, Number | None]:
        readings = {cell: read_number(cell) for cell in set(self.cells.values())}
        return {row: readings[cell] for row, cell in self.cells.items()}

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks of the numbers that can be read in one way only."""
        return {mark for each in self.numbers.values() if each and len(each.readings) == 1 for mark in each.readings}

    def kind(self) -> Kind:
        if all(text_of(cell).casefold() in FLAGS for cell in self.cells.values()):
            return "yes/no"
        return "number" if 2 * self._count_numbers() >= len(self.cells) else "category"

    def _count_numbers(self) -> int:
        return sum(number is not None for number in self.numbers.values())

    def unit(self) -> str:
        units = [number.unit for number in self.numbers.values() if number and any(number.readings.values())]
        return max(dict.fromkeys(units), key=units.count, default="")

    def values(self, kind: Kind, sheet_mark: str | None, unit: str | None = None) -> dict[int, Value]:
        """With `unit`, that of an earlier sheet, the numbers must have it."""
        if kind == "category":
            return {row: _categories(cell) for row, cell in self.cells.items()}
        mark = decimal_mark([self]) or sheet_mark
        unit = self.unit() if unit is None else unit
        return {
            row: FLAGS[word]
            if kind == "yes/no" and (word := text_of(cell).casefold()) in FLAGS
            else self._number(row, kind, mark, unit)
            for row, cell in self.cells.items()
        }

    def _number(self, row: int, kind: Kind, mark: str | None, unit: str) -> float:
        number, cell = self.numbers[row], text_of(self.cells[row])
        if number is None:
            wanted = "yes or no" if kind == "yes/no" else "a number"
            raise ZslError(
                f'{self.place(row)}: "{cell}" is not {wanted}, unlike the rest of the column. '
                f"Type {wanted}, or leave the cell empty if it is unknown."
            )
        values = set(number.readings.values())
        if number.unit != unit and any(values):
            usual = f'are in "{unit}"' if unit else "have no unit"
            raise ZslError(
                f'{self.place(row)}: "{cell}" is unlike this column\'s numbers, which {usual}. Write all alike.'
            )
        if len(values) > 1 and mark is None:
            raise ZslError(
                f'{self.place(row)}: "{cell}" may mean {min(values):g} or {max(values):g}. '
                "Remove the thousands separator, or add a 0 to the decimals."
            )
        value = number.readings[mark] if mark in number.readings else values.pop()
        return value / 100 if number.unit == "%" else value  # as a spreadsheet stores a percentage


class PlainColumn(Column):
    """Bare numbers that `float` reads rightly, and ten times as fast. A large sheet is mostly these."""

    @cached_property
    def marks(self) -> set[str]:
        return {"."} if any(isinstance(cell, str) and "." in cell for cell in self.cells.values()) else set()

    def _count_numbers(self) -> int:
        return len(self.cells)

    def unit(self) -> str:
        return ""

    def values(self, kind: Kind, sheet_mark: str | None, unit: str | None = None) -> dict[int, Value]:
        if kind == "category" or unit:
            return super().values(kind, sheet_mark, unit)
        return dict(zip(self.cells, map(float, self.cells.values()), strict=True))


def _are_plain(cells: Collection[Cell]) -> bool:
    """If there are points, one of them must show that it is a decimal point."""
    if not all(PLAIN_NUMBER.fullmatch(cell) if isinstance(cell, str) else math.isfinite(cell) for cell in cells):
        return False
    decimals = [cell for cell in cells if isinstance(cell, str) and "." in cell]
    return not (decimals and all(map(PLAIN_BUT_AMBIGUOUS.fullmatch, decimals)))


def _categories(cell: Cell) -> list[str]:
    levels = {name_key(part) for part in re.split(r"[,;/]", text_of(cell))} - {""}
    # Among other categories ("yes", "no", "sometimes"), "Y" and "yes" are still one.
    spelt = {"y": "yes", "true": "yes", "n": "no", "false": "no"}
    return sorted({spelt.get(level, level) for level in levels})
