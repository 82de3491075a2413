"""A column of a sheet, and how it is read."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from zsl.data.sheets.cells.numbers import Ends, Number, read_number, read_range
from zsl.data.sheets.cells.units import unit_key
from zsl.data.sheets.cells.words import ERRORS, UNKNOWN, word_of
from zsl.data.sheets.grid import Cell, text_of

PLAIN_NUMBERS = re.compile(r"(?:-?[0-9]{1,15}+(?:\.[0-9]++)?+\0)*+")
PLAIN_BUT_AMBIGUOUS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def filled_down(cells: Mapping[str, Cell], repeats: Collection[Cell]) -> dict[str, Cell]:
    """Each cell that is one of `repeats` takes the value above it."""
    filled: dict[str, Cell] = {}
    for name, cell in cells.items():
        filled[name] = next(reversed(filled.values()), cell) if cell in repeats else cell
    return filled


@dataclass(frozen=True)
class Reading:
    """How a column is read. A run records it, to read later sheets alike."""

    role: str  # one of `COLUMN_ROLES`
    reason: str = ""
    unit: str = ""  # in the cells
    stated_unit: str = ""  # in a row of units
    mixes_units: bool = False
    marks: dict[str, float] = field(default_factory=dict)  # what a cross, a dash or "" means in a yes/no column
    categories: frozenset[str] = frozenset()  # those that a run was trained on
    is_literal: bool = False  # whether categories are split at every separator, and ditto marks are words

    def recorded(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}


@dataclass(frozen=True)
class Column:
    title: str
    cells: dict[str, Cell]  # by class, without the empty ones
    place: Callable[[str], str]  # where a class's cell is, for messages
    stated_unit: str = ""  # from a row of units

    def without(self, cells: Collection[Cell]) -> Self:
        return replace(self, cells={name: c for name, c in self.cells.items() if c not in cells}) if cells else self

    def unknown_cells(self, missing: Collection[str]) -> set[Cell]:
        """The distinct cells that mean "not known", with the user's codes in any spelling of their number."""
        words = UNKNOWN | ERRORS | {code.strip().casefold() for code in missing}
        codes = {value for code in missing if (number := read_number(code)) for value in number.readings.values()}
        if self.is_plain:
            return {cell for cell in self.counts if float(cell) in codes} if codes else set()
        found = {cell for cell in self.counts if word_of(cell) in words}
        for cell, number in self.numbers.items() if codes else ():
            found |= {cell} if codes.issuperset(number.readings.values()) else set()
        return found

    def first_with(self, cell: Cell) -> str:
        return next(name for name, each in self.cells.items() if each == cell)

    @cached_property
    def counts(self) -> Counter[Cell]:
        return Counter(self.cells.values())

    @cached_property
    def texts(self) -> list[str]:
        return list(map(text_of, self.counts))

    @cached_property
    def is_plain(self) -> bool:
        """Whether all are bare numbers that `float` reads rightly, and far faster. A large sheet is mostly these."""
        typed = [cell for cell in self.counts if isinstance(cell, str)]
        if not PLAIN_NUMBERS.fullmatch("".join(f"{cell}\0" for cell in typed)) or "\0" in "".join(typed):
            return False
        decimals = [cell for cell in typed if "." in cell]
        is_finite = len(typed) == len(self.counts) or all(math.isfinite(float(cell)) for cell in self.counts)
        return is_finite and not (decimals and all(map(PLAIN_BUT_AMBIGUOUS.fullmatch, decimals)))

    @cached_property
    def numbers(self) -> dict[Cell, Number]:
        """Of the distinct cells that are numbers. Beside "(2, 4)", "(5)" is no accountant's loss."""
        has_pairs = any(text[:1] == "(" and not read_number(text) and read_range(text) for text in self.texts)
        return {c: number for c in self.counts if (number := read_number(c)) and not (has_pairs and str(c)[0] == "(")}

    @cached_property
    def ranges(self) -> dict[Cell, Ends]:
        return {cell: ends for cell in self.counts if cell not in self.numbers and (ends := read_range(cell))}

    @cached_property
    def quantities(self) -> list[tuple[Cell, Number]]:
        """The numbers, and the ends of the ranges."""
        ends = [(cell, end) for cell, ends in self.ranges.items() for end in ends if end]
        return [*self.numbers.items(), *ends]

    @cached_property
    def units(self) -> list[str]:
        """The commonest first. Zero needs none."""
        counts: Counter[str] = Counter()
        for cell, number in [] if self.is_plain else self.quantities:
            counts[number.unit] += self.counts[cell] * any(number.readings.values())
        return sorted(+counts, key=lambda unit: (-counts[unit], unit))

    @cached_property
    def header_units(self) -> set[str]:
        """What the header may give as the unit, as in "length (mm)"."""
        last_word = re.split(r"[\s_(\[]", self.title.rstrip(")] "))[-1]
        return {unit_key(self.stated_unit or last_word)} - {""}

    @cached_property
    def decimal_marks(self) -> set[str]:
        """Those of the numbers that can be read in one way only."""
        if self.is_plain:
            return {"."} if any(isinstance(cell, str) and "." in cell for cell in self.counts) else set()
        return {mark for _, number in self.quantities if len(number.readings) == 1 for mark in number.readings}
