"""Totals and averages under any name, told by their arithmetic."""

import math
from collections.abc import Iterable

from zsl.data.sheets.cells.numbers import DIGITS, read_number
from zsl.data.sheets.grid import Cell, Row

MAX_SUMMARIES = 3  # rows at the foot of a table
MIN_TERMS = 3  # that are not zero. White is the sum of red, green and blue, but of one term in each column.
ROUNDING = 0.01


def summaries(rows: dict[str, Row], name_column: int) -> list[str]:
    """The names of the last rows whose numbers are all sums or means of the rows above."""
    named = list(rows.items())
    above, found = [row for _, row in named[:-MAX_SUMMARIES]], []
    for name, row in named[-MAX_SUMMARIES:]:
        if any(_sums_up(row, above, name_column, mark) for mark in DIGITS):
            found.append(name)
        else:
            above.append(row)
    return found


def _sums_up(row: Row, above: list[Row], name_column: int, decimal_mark: str) -> bool:
    """One mean may be chance, so it takes two, or a sum. Neither counts where rounding alone could explain it."""
    n_sum = n_mean = 0
    for column, cell in row.cells.items():
        if column == name_column or not (own := _numbers([cell], decimal_mark)):
            continue
        if not (terms := _numbers((each.cells.get(column, "") for each in above), decimal_mark)):
            return False
        is_telling = sum(map(bool, terms)) >= MIN_TERMS
        if math.isclose(own[0], sum(terms), rel_tol=ROUNDING):
            n_sum += is_telling and own[0] > (1 + 2 * ROUNDING) * max(terms)
        elif math.isclose(own[0], sum(terms) / len(terms), rel_tol=ROUNDING):
            n_mean += is_telling and max(terms) - min(terms) > 10 * ROUNDING * abs(own[0])
        else:
            return False
    return n_sum > 0 or n_mean > 1


def _numbers(cells: Iterable[Cell], decimal_mark: str) -> list[float]:
    readings = (number.readings for number in map(read_number, cells) if number)
    return [each[decimal_mark] for each in readings if decimal_mark in each]
