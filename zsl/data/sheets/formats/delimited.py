"""Text with commas, semicolons, tabs, bars or spaces between its cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TextIO

from features.errors import ZslError
from zsl.data.sheets.grid import ENCODING_REMEDY, Form, Grid, Row, check_limit, check_size, opened_text, rows_of
from zsl.names import NAME_HEADERS, name_key

ENDINGS = (".csv", ".tsv", ".tab", ".txt")

SAMPLE = 100_000  # characters that show the separator
MAX_LINE = 2**24  # characters
MAX_EMPTY_LINES = 1_100_000  # a little over the height of a worksheet, all of which Excel may write

# Spreadsheets quote the cells of a TSV that need it. In any other TSV, a quotation mark is part of the text.
QUOTED_TSV = r'(?:(?:"(?:[^"\t]|"")*+"|[^"\t\n]*+)(?:[\t\n]|\Z))*+'
DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?\n')  # Excel's first line
FENCE = re.compile(r"(```+|~~~+) ?\w*")  # around a block of Markdown


def read(path: Path, form: Form) -> list[Grid]:
    with opened_text(path, form.encoding) as file:
        start, sample = file.tell(), file.read(SAMPLE)
        if re.search("\0[^\0]\0[^\0]\0", sample):  # UTF-16 without its mark is valid UTF-8.
            raise ZslError(f"{path}: the text is not {form.encoding or 'UTF-8'}. {ENCODING_REMEDY}")
        declared = DECLARED_SEPARATOR.match(sample)
        separator = declared[1] if declared else _separator(path, sample, form)
        file.seek(start)
        _check_size(path, file, separator, form)
        file.seek(start)
        is_quoted = not (form.prose and separator == "\t") or bool(re.fullmatch(QUOTED_TSV, file.read()))
        file.seek(start)
        rows = _rows(path, file, separator, is_quoted, form)[bool(declared) :]
    if not form.prose:
        _check_quotes(path, rows, separator)
        rows = [row for row in rows if not all(FENCE.fullmatch(str(cell)) for cell in row.cells.values())]
        rows = _split_at_spaces(rows) or rows
    return [Grid(str(path), rows, separator)]


def _separator(path: Path, sample: str, form: Form) -> str:
    def regularity(separator: str) -> int:
        records = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
        if form.prose:  # Its punctuation is no guide, but its header is.
            return max((len(r) for r in records if "text" in (cell.strip().lower() for cell in r)), default=0)
        widths = Counter(len(record) for record in records if len(record) > 1)
        return widths.total() + max(widths.values(), default=0)

    # The comma comes last, because it loses ties: it also occurs in numbers and names.
    separator = max("\t;|,", key=regularity)
    return "\t" if separator == "," and not form.prose and _are_names_with_commas(path, sample, form) else separator


def _are_names_with_commas(path: Path, sample: str, form: Form) -> bool:
    """Whether this is a list of names such as "Gull, grey", and not a table with a space after each comma."""
    lines = [line for line in sample.splitlines() if line.strip() and line[0] != "#" and not FENCE.fullmatch(line)]
    if not lines or any(re.search(r",\S|,\s*$", line) for line in lines):
        return False
    if name_key(lines[0]) in NAME_HEADERS or any("," in line and name_key(line) in form.classes for line in lines):
        return True
    commas = [line.count(",") for line in lines]
    first = next((index for index, count in enumerate(commas) if count), 0)
    is_even = len(commas) - first > 2 and 5 * commas[first:].count(commas[first]) >= 4 * (len(commas) - first)
    # No header starts with a number such as ImageNet's, or as the line below it does.
    is_even &= not re.match(r"\w*\d{4} \w", lines[0]) and len({line.split(",")[0] for line in lines}) > 1
    return not is_even and (path.suffix.lower() == ".txt" or 2 * commas.count(0) > len(commas))


def _check_size(path: Path, file: TextIO, separator: str, form: Form) -> None:
    """Counting separators is thirty times as quick as reading cells, and stops at the first limit."""
    n_row = n_cell = n_empty = 0
    in_quotes, padding = False, f"{separator} \n"
    for line in iter(partial(file.readline, MAX_LINE + 1), ""):
        content = line.strip(padding)
        if '"' in content:  # A quotation mark inside a cell, as in 5", opens nothing.
            opens = content.startswith('"') or f'{separator}"' in content
            parts = content.split('"') if in_quotes or opens else [content]
            width = sum(part.count(separator) for part in parts[in_quotes::2])
            is_new, in_quotes = not in_quotes, in_quotes != (len(parts) % 2 == 0)
        else:
            is_new, width = bool(content) and not in_quotes, 0 if in_quotes else content.count(separator)
        n_row, n_cell, n_empty = n_row + is_new, n_cell + width + is_new, n_empty + (not content)
        check_size(path, form, n_row, width + is_new, n_cell)
        if len(line) > MAX_LINE or not content:
            check_limit(path, len(line), MAX_LINE, "characters in a line")
            check_limit(path, n_empty, MAX_EMPTY_LINES, "empty lines")


def _rows(path: Path, lines: Iterable[str], separator: str, is_quoted: bool, form: Form) -> list[Row]:
    if is_quoted:
        records = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=form.prose)
    else:
        records = csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_NONE)
    try:
        return rows_of(path, records, form)
    except csv.Error as error:
        raise ZslError(
            f"{path}, line {records.line_num}: {error}. Check the quotation marks up to there, or shorten the cell."
        ) from error


def _check_quotes(path: Path, rows: list[Row], separator: str) -> None:
    """An open quotation mark swallows the rows below it. They are told from paragraphs by their separators."""
    widths = Counter(max(row.cells) for row in rows)
    width = max(widths, key=lambda each: (widths[each], each), default=0)
    for row in rows:
        for cell in row.cells.values():
            if isinstance(cell, str) and "\n" in cell:
                lines = [line for line in cell.split("\n")[1:] if line.strip()]
                bare = [len(re.findall(rf"{re.escape(separator)}(?! )", line)) for line in lines]
                spaced = [line.count(separator) for line in lines if not re.search(r"[.!?:]\s*$", line)]
                if width and (max(bare) >= width or (len(spaced) > 1 and set(spaced) == {width})):
                    raise ZslError(f"{path}, row {row.number}: a quotation mark is not closed. Close or remove it.")


def _split_at_spaces(rows: list[Row]) -> list[Row] | None:
    """The rows of a table that is laid out with spaces, if this is one and not a list of names."""
    if len(rows) < 3 or any(len(row.cells) > 1 for row in rows):
        return None
    lines = {row.number: str(cell) for row in rows for cell in row.cells.values()}
    for gap, min_width in ((r"\s{2,}", 2), (r"\s+", 3)):
        records = {number: re.split(gap, line) for number, line in lines.items()}
        header, *body = records.values()
        has_numbers = all(re.search(r"\d", " ".join(record[1:])) for record in body) and header[-1] != body[0][-1]
        is_titled = min_width == 2 or (has_numbers and not re.search(r"\d", "".join(header)))
        if len(header) >= min_width and is_titled and all(len(record) == len(header) for record in body):
            return [Row(number, dict(enumerate(record))) for number, record in records.items()]
    return None
