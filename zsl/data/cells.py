"""Understanding a sheet's columns: numbers, yes/no or categories."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from features.errors import ZslError
from zsl.data.grid import Cell, text_of
from zsl.data.names import name_key

Kind = Literal["number", "yes/no", "category"]
Value = float | list[str]  # yes is 1 and no is 0; a class may have several categories

UNKNOWN = {"?", "-", "–", "—", ".", "na", "n/a", "n.a.", "#n/a", "nan", "null", "unknown"}
FLAGS = dict.fromkeys(["yes", "y", "true", "x", "✓", "✔", "1"], 1.0) | dict.fromkeys(["no", "n", "false", "0"], 0.0)

NUMBER = re.compile(
    r"(?P<sign>[-+]?)(?P<currency>[$€£¥]?) ?(?P<digits>[-+]?[.,]?\d(?:[\d.,' ]*\d)?\.?)"
    r"(?P<exponent>e[-+]?\d+)? ?(?P<unit>[%$€£¥]|°[cf]?|[^\W\d]{1,4}(?:/[^\W\d]{1,3})?[23]?)?"
)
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


def decimal_mark(numbers: Iterable[Number | None]) -> str | None:
    """The mark that these numbers show to be the decimal one, if they agree."""
    marks = {mark for number in numbers if number and len(number.readings) == 1 for mark in number.readings}
    return marks.pop() if len(marks) == 1 else None


@dataclass(frozen=True)
class Column:
    """The known cells of one column, by row number."""

    cells: dict[int, Cell]
    numbers: dict[int, Number | None]
    place: Callable[[int], str]  # where a row's cell is, for messages

    @classmethod
    def of(cls, cells: dict[int, Cell], place: Callable[[int], str]) -> "Column":
        known = {row: cell for row, cell in cells.items() if not is_unknown(cell)}
        return cls(known, {row: read_number(cell) for row, cell in known.items()}, place)

    def kind(self) -> Kind:
        if all(text_of(cell).casefold() in FLAGS for cell in self.cells.values()):
            return "yes/no"
        n_numbers = sum(number is not None for number in self.numbers.values())
        return "number" if 2 * n_numbers >= len(self.cells) else "category"

    def unit(self) -> str:
        units = [number.unit for number in self.numbers.values() if number and any(number.readings.values())]
        return max(dict.fromkeys(units), key=units.count, default="")

    def values(self, kind: Kind, sheet_mark: str | None, unit: str | None = None) -> dict[int, Value]:
        """With `unit`, that of an earlier sheet, the numbers must have it."""
        if kind == "category":
            return {row: _categories(cell) for row, cell in self.cells.items()}
        mark = decimal_mark(self.numbers.values()) or sheet_mark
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


def _categories(cell: Cell) -> list[str]:
    levels = {name_key(part) for part in re.split(r"[,;/]", text_of(cell))} - {""}
    # Among other categories ("yes", "no", "sometimes"), "Y" and "yes" are still one.
    spelt = {"y": "yes", "true": "yes", "n": "no", "false": "no"}
    return sorted({spelt.get(level, level) for level in levels})
