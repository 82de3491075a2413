"""Numbers and ranges as people type them."""

import math
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from zsl.data.sheets.cells.units import factor, unit_key
from zsl.data.sheets.grid import Cell

MAX_LENGTH = 60  # which also bounds the time that the patterns take
DENOMINATORS = {*range(2, 11), 16, 32, 64, 100}  # "38/40" is rather two sizes than a fraction

WORD = r"(?!(?:or|to|and|x) )[^\W\d_]{1,12}[23]?\.?"
UNIT = rf"""[%‰$€£¥"]|''?|° ?[cf]?|{WORD}(?: {WORD})?(?:(?: ?/ ?| per )(?:10+ ?)?{WORD})?"""
NUMBER = re.compile(
    r"(?P<sign>[-+]?) ?(?P<currency>[$€£¥%]|usd|eur|gbp|chf)? ?"
    r"(?:(?:(?P<whole>\d+)[ -])?(?P<above>\d+)/(?P<below>\d+)"
    r"|(?P<digits>[-+]?[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>e[-+]?\d+)?(?P<minus>-$)?)"
    rf"(?P<gap> ?)(?P<unit>{UNIT})?",
    re.IGNORECASE,
)
DIGITS = {
    ".": re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(,\d\d)*([,' ]\d{3})+)(\.\d*)?"),
    ",": re.compile(r"[-+]?(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?"),
}
TWO_PARTS = re.compile(r"(\d+ ?(?:ft\.?|feet|foot|'|lbs?\.?|h|hr|min)),? ?(\d.*)", re.IGNORECASE)  # 5 ft 3 in
# A hedge before the number; a tolerance; a remark or footnote after it.
ASIDES = re.compile(
    r"^(?:[~≈']|(?:about|around|approx|approximately|circa|ca|c)\b\.?) ?| ?(?:±|\+/-) ?[\d.,]+"
    r"|(?<=[^ (]) ?(?:\([^()]*\)|\[\d+\]|[*†]+)$",
    re.IGNORECASE,
)
BETWEEN = re.compile(r" ?(?:[-–—~…]|\.\.\.?) ?| (?:to|and|bis|à) ", re.IGNORECASE)
PAIR = re.compile(r"[\[(] ?([^\[\]()]+?) ?[\])] ?(\D*)")
AT_MOST = re.compile(r"(?:<=?|≤|up to|under|below|less than|max\.?) ?(.+)|(.+) or less", re.IGNORECASE)
AT_LEAST = re.compile(r"(?:>=?|≥|over|above|more than|at least|min\.?) ?(.+)|(.+) or more", re.IGNORECASE)
SIGNS = str.maketrans({"−": "-", "\u2010": "-", "\u2011": "-", "′": "'", "’": "'", "″": '"', "”": '"', "º": "°"})


class Number(NamedTuple):
    """A number as typed. "1,234" has a reading for each decimal mark, and they differ."""

    readings: dict[str, float]
    unit: str = ""
    is_word: bool = False  # letters touch the digits, as in "4WD"


Ends = tuple[Number | None, Number | None]  # of a range; None where it is open


def read_number(cell: Cell) -> Number | None:
    if isinstance(cell, float):
        return Number(dict.fromkeys(DIGITS, cell)) if math.isfinite(cell) else None
    return _number(typed) if (typed := _tidied(cell)) else None


def read_range(cell: Cell) -> Ends | None:
    if isinstance(cell, float) or not (typed := _tidied(cell)):
        return None
    for first, second in _halves(typed):
        if (low := _number(first)) and (high := _number(second)):
            low, high = low._replace(unit=low.unit or high.unit), high._replace(unit=high.unit or low.unit)
            scale, marks = factor(low.unit, high.unit), low.readings.keys() & high.readings.keys()
            if scale and any(low.readings[mark] * scale <= high.readings[mark] for mark in marks):
                return low, high
    if (match := AT_MOST.fullmatch(typed)) and (high := _number(match[1] or match[2])):
        return None, high
    if match := AT_LEAST.fullmatch(typed):
        low = _number(match[1] or match[2])
    else:
        low = _number(typed.replace("+", "")) if re.fullmatch(r"\d[^+]*\+\D*", typed) else None
    return (low, None) if low else None


def _halves(typed: str) -> Iterator[tuple[str, str]]:
    if pair := PAIR.fullmatch(typed):
        parts = next((parts for gap in (";", ", ", ",") if len(parts := pair[1].split(gap)) > 1), pair[1].split())
        if len(parts) <= 2:  # "[5]" and "(5,)" are from 5 to 5.
            yield parts[0].strip(), f"{parts[-1] or parts[0]} {pair[2]}".strip()
        typed = pair[1]
    typed = re.sub(r"(?i)^(from|between) ", "", typed)
    for match in BETWEEN.finditer(typed, 1):
        halves = typed[: match.start()], typed[match.end() :]
        if not any(re.match(r"0\d", half) for half in halves):  # "01-12" is a code
            yield halves


def _tidied(cell: str) -> str:
    """Empty for what cannot be a number."""
    if len(cell) > MAX_LENGTH or not any(map(str.isnumeric, cell)):
        return ""
    if not cell.isascii():
        cell = re.sub(r"([¼-¾⅐-⅞])", r" \1", re.sub(r"(?<=\d)[²³¹⁰-⁹]", "^", cell.translate(SIGNS)))
        cell = unicodedata.normalize("NFKC", cell).replace("\u2044", "/")
        cell = re.sub("^[–—]", "-", "".join(char for char in cell if unicodedata.category(char) != "Cf"))
    return ASIDES.sub("", " ".join(cell.split()))


@lru_cache(maxsize=2**16)  # The same numbers recur in many columns, and at the ends of ranges.
def _number(typed: str) -> Number | None:
    if typed[:1] == "(" and typed[-1] == ")":  # as accountants write a loss
        typed = f"-{typed[1:-1]}"
    if (match := NUMBER.fullmatch(typed)) and (number := _matched(match)):
        return number
    if (parts := TWO_PARTS.fullmatch(typed)) and (large := _number(parts[1])) and (small := _number(parts[2])):
        unit = small.unit or ("in" if large.unit == "ft" else "")
        if (scale := factor(large.unit, unit)) and scale > 1 and "." in large.readings:
            return Number({mark: large.readings["."] * scale + value for mark, value in small.readings.items()}, unit)
    return None


def _matched(match: re.Match[str]) -> Number | None:
    readings = {}
    if match["below"]:
        above, below = int(match["above"]), int(match["below"])
        if (below in DENOMINATORS and above <= below) or (match["whole"] and above < below):
            readings = dict.fromkeys(DIGITS, int(match["whole"] or 0) + above / below)
    for mark, pattern in DIGITS.items():
        if match["digits"] and pattern.fullmatch(match["digits"]):
            digits = re.sub(rf"[^-\d{mark}]", "", match["digits"]).replace(",", ".")
            readings[mark] = float(digits + (match["exponent"] or ""))
    sign = -1 if "-" in (match["sign"], match["minus"]) else 1
    readings = {mark: sign * value for mark, value in readings.items() if math.isfinite(value)}
    unit = match["currency"] or match["unit"] or ""
    is_word = bool(match["unit"]) and unit[0].isalpha() and not match["gap"]
    return Number(readings, unit_key(unit), is_word) if readings else None
