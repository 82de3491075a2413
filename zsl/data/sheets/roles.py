"""Guessing what each column is, and why."""

import re
from collections import Counter
from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

from zsl.data.codes import UUID, are_codes
from zsl.data.sheets.cells.numbers import Number
from zsl.data.sheets.cells.units import KNOWN, factor
from zsl.data.sheets.cells.words import CROSSES, FLAGS, categories_of, is_bracketed, without_markup, word_of
from zsl.data.sheets.column import Column
from zsl.data.sheets.grid import Cell, text_of
from zsl.data.sheets.naming import CODE, CODES, LATIN, TRAIT, WORDS, is_name_title, most, rank_of, title_key

MIN_ROWS_FOR_PATTERN = 8  # Among fewer classes, it is chance that no value recurs or that they count upward.
MIN_ROWS_FOR_NAMES = 4  # The same, for cells that are written as names or codes are.
MIN_GRADES = 5  # Fewer distinct values such as "2WD" and "4WD" are rather names than measures.

ID_WORDS = {"id", "uuid", "guid", "sku", "ean", "upc", "gtin", "isbn", "asin", "barcode", "code", "idx"}
ID_TITLE = re.compile(
    r"|#|unnamed \d+|s n|((item|part|serial|row|article|art|catalog|catalogue|model|product|class|ref|sl|s) ?)?"
    r"(no|nr|num|number|index|ref|key|#)|row"
)
TEXT_WORDS = {"description", "descriptions", "desc", "note", "notes", "comment", "comments", "remark", "remarks"}
TEXT_WORDS |= {"summary", "about", "text", "caption", "details", "definition"}
POINTERS = {
    "it holds identifiers": UUID.pattern,
    "it holds links": r"(\[?['\"]?)(?:[a-z][a-z0-9+]{1,9}://|www\.|data:|mailto:|=?hyperlink\().*",
    "it holds e-mail addresses": r"[^\s@]+@[^\s@.]+\.[^\s@]+",
    "it holds names of files": r".{1,250}\.(jpe?g|png|webp|gif|tiff?|bmp|heic|svg|pdf|html?)",
    "it holds paths": r"(~?|\.\.?|[a-z]:)[/\\]\S+[/\\].*",
    "it holds formulas, and not their values": r"=[a-z$(].*",
    "it holds dates": r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([ t]\d\d?:\d\d.{0,20})?",
}
WORD = re.compile(r"(?<!\S)\W?[^\W\d_]")
NEARLY_A_NUMBER = re.compile(r"\W?\d\S*( \S+){0,3}")
UNSPACED_SCRIPT = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{2}")  # two of its characters are about a word


class Guess(NamedTuple):
    role: str
    reason: str
    doubt: str = ""  # another role that it may well have


SECOND_NAME = Guess("ignored", "it names the classes again (a second name may have the role name)")


def guess_role(column: Column, n_class: int) -> Guess:
    """`column` has no unknown cells."""
    if not column.cells:
        return Guess("ignored", "it is empty")
    return (
        _as_identifier(column, n_class)
        or _as_yes_or_no(column)
        or _as_measure(column)
        or _as_pointer(column)
        or _as_words(column)
    )


def _share(column: Column, test: Callable[[Cell], object]) -> float:
    return sum(count for cell, count in column.counts.items() if test(cell)) / len(column.cells)


def _as_identifier(column: Column, n_class: int) -> Guess | None:
    words = title_key(column.title).split()
    is_id = bool(ID_WORDS & {*words[-1:], *words[:1]}) and "no" not in words
    if not (is_id or ID_TITLE.fullmatch(" ".join(words))):
        return None
    texts = column.texts
    # The inner diameter of a pipe is "ID" too, and is no whole number.
    if any(re.fullmatch(r"-?\d+[.,]\d*[1-9]\d*|[\d./ ]+ (mm|in)", text) or len(text.split()) > 3 for text in texts):
        return None
    if len(texts) == len(column.cells) and (len(texts) > 1 or n_class == 1):
        return Guess("ignored", "it only numbers the rows" if all(map(str.isdigit, texts)) else "it holds identifiers")
    is_coded = is_id and words[-1] in ID_WORDS and all(map(str.isdigit, texts)) and set(texts) - {"0", "1"}
    return Guess("category", "its numbers are codes", doubt="number") if is_coded else None


def _as_yes_or_no(column: Column) -> Guess | None:
    if len(column.counts) > len(FLAGS):
        return None
    words = set(map(word_of, column.counts))
    are_letters = words == {"x", "y"} or len(words & {"t", "f"}) == 1  # chromosomes; "f" for female
    if not words <= FLAGS.keys() | CROSSES or are_letters:
        return None
    return Guess("yes/no", "each cell is yes or no")


def _as_measure(column: Column) -> Guess | None:
    if not column.is_plain:
        bracketed = {cell for cell in column.counts if is_bracketed(cell)} - {*column.ranges, *column.numbers}
        if any(text_of(cell).count(",") != 1 for cell in bracketed) and _share(column, is_bracketed) > 0.5:
            return None  # Beside "[2, 4, 6]", "[2, 4]" is a list.
        measures = _measures(column)
        if _share(column, measures.__contains__) < 0.5:
            return None
        if ranges := measures & column.ranges.keys():
            return Guess("range", f'it holds ranges such as "{min(map(text_of, ranges))}"')
    if len(column.counts) == len(column.cells) >= MIN_ROWS_FOR_PATTERN:
        # Only if it starts like a count or a code: with a leading zero, or as long as a barcode.
        texts = column.texts if re.fullmatch(r"[01]|0\d+|\d{12,}", text_of(next(iter(column.counts)))) else [""]
        if all(map(str.isdecimal, texts)) and len(texts[0]) > 1 and len(set(map(len, texts))) == 1:
            return Guess("ignored", "it holds identifiers")
        if texts[0] in ("0", "1") and texts == [str(int(texts[0]) + step) for step in range(len(texts))]:
            return Guess("number", "it counts upward, as row numbers do", doubt="ignored")
    return Guess("number", "its cells are numbers")


def _measures(column: Column) -> set[Cell]:
    """The cells that are numbers or ranges, and not words that start with a digit."""
    units = [unit for unit in column.units if unit]
    odd_units = set(units) - KNOWN
    is_uniform = all(factor(unit, units[0]) for unit in units) and (not odd_units or len(column.counts) >= MIN_GRADES)
    if is_uniform and len(column.numbers) + len(column.ranges) == len(column.counts):
        return {*column.numbers, *column.ranges}

    def is_measure(cell: Cell, number: Number) -> bool:
        if number.unit in odd_units:
            return not number.is_word and len(odd_units) == 1
        return not (number.is_word and text_of(cell)[-1].isupper())

    return {cell for cell, number in column.quantities if is_measure(cell, number)}


def _as_pointer(column: Column) -> Guess | None:
    for reason, pattern in POINTERS.items():
        cells = {cell for cell in column.counts if re.fullmatch(pattern, text_of(cell), re.IGNORECASE | re.DOTALL)}
        if _share(column, cells.__contains__) > 0.5:
            return Guess("ignored", reason)
    return None


def _as_words(column: Column) -> Guess:
    title, n_cell = set(title_key(column.title).split()), len(column.cells)
    parts = {cell: categories_of(cell) for cell in column.counts}
    uses = Counter(part for cell, count in column.counts.items() for part in parts[cell] for _ in range(count))
    recurring = sum(count for count in uses.values() if count > 1) / max(1, uses.total())
    distinct = len({tuple(each) for each in parts.values()}) / n_cell
    per_cell = fmean(map(_n_words, column.texts))
    per_part = fmean([_n_words(part) for each in parts.values() for part in each] or [0])
    is_listed = _is_listed(column, parts)
    has_digits = _share(column, lambda cell: any(map(NEARLY_A_NUMBER.fullmatch, parts[cell]))) > 0.25

    are_sentences = per_cell >= 4 and _share(column, lambda cell: without_markup(text_of(cell))[-1] in ".!?。") > 0.5
    are_sentences &= per_cell >= 12 or (per_part >= 2 and distinct > 0.5)
    is_titled = is_name_title(column.title) and n_cell > 1 and not are_sentences
    if is_titled and distinct >= (0.5 if are_codes(column.cells) else 0.8):  # Variants share their title.
        return SECOND_NAME
    is_long = (per_cell >= 10 and per_part >= 4) or (distinct > 0.5 and per_cell >= 6 and per_part >= 4.5)
    if _share(column, is_bracketed) <= 0.5 and (is_long or are_sentences):
        return Guess("text", "its cells are sentences")
    are_tags = (is_listed and recurring > 0.5 and per_part < 2.5) or (per_cell < 1.5 and n_cell >= MIN_ROWS_FOR_PATTERN)
    if title & TEXT_WORDS and distinct > 0.5 and not are_tags:
        return Guess("text", "its title says so")
    is_unshared = recurring < 0.25 if is_listed else distinct >= 0.9
    is_own = distinct >= 0.85 and (is_unshared or not is_listed) and not has_digits
    if is_own and (guess := _as_own_names(column, per_cell)):
        return guess
    if n_cell >= MIN_ROWS_FOR_PATTERN and is_unshared:
        if per_cell >= 4:
            return Guess("text", "its phrases do not recur", doubt="list" if is_listed else "")
        return Guess("ignored", "its cells cannot be read as numbers, and " * has_digits + "hardly any two are alike")
    if is_listed and has_digits:
        return Guess("list", "its cells hold several numbers, each taken as a category", doubt="ignored")
    if is_listed:
        return Guess("list", "cells hold several categories")
    if len(column.counts) >= MIN_GRADES and _share(column, lambda c: NEARLY_A_NUMBER.fullmatch(text_of(c))) > 0.25:
        return Guess("category", "too few of its cells can be read as numbers", doubt="number")
    return Guess("category", "its cells are words")


def _as_own_names(column: Column, n_word: float) -> Guess | None:
    """For words that hardly recur. In a small sheet, "hooked" beside "Eagle" is still a category."""
    rank, own, key = rank_of(column.title, column.texts), rank_of("", column.cells), title_key(column.title)
    if len(column.cells) < (2 if own == CODES or rank == LATIN or CODE.search(key) else MIN_ROWS_FOR_NAMES):
        return None
    if rank == CODES or CODE.search(key):
        return Guess("ignored", "it holds identifiers")
    is_lower = most(text[0].islower() for text in column.texts)
    is_wanted = own == CODES or (own < WORDS and n_word > 1.5) or len(column.cells) >= MIN_ROWS_FOR_PATTERN
    is_like_a_name = not is_lower or is_wanted or most(name[0].islower() for name in column.cells)
    is_short = n_word < 4 or most(map(str.istitle, column.texts))
    return SECOND_NAME if is_like_a_name and is_short and not TRAIT.search(key) else None


def _is_listed(column: Column, parts: dict[Cell, list[str]]) -> bool:
    """A slash separates categories only if one of them also occurs elsewhere, unlike those of "Bath/Brush"."""
    several = [cell for cell, each in parts.items() if len(each) > 1]
    if any(len(categories_of(cell, ",;|\n")) > 1 for cell in several):
        return True
    company = Counter(part for each in {tuple(each) for each in parts.values()} for part in each)
    return any(company[part] > 1 for cell in several for part in parts[cell])


def _n_words(text: str) -> int:
    return len(WORD.findall(text)) + (0 if text.isascii() else len(UNSPACED_SCRIPT.findall(text)))
