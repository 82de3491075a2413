"""Text with commas, semicolons, tabs or bars between its cells."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

from features.errors import ZslError
from zsl.data.sheets.grid import Grid, TextForm, read_text, rows_of

ENDINGS = (".csv", ".tsv", ".txt")

# Spreadsheets quote the cells of a TSV that need it. In any other TSV, a quotation mark is part of the text.
QUOTED_TSV = r'(?:(?:"(?:[^"\t]|"")*+"|[^"\t\n]*+)(?:[\t\n]|\Z))*+'


def read(path: Path, form: TextForm) -> list[Grid]:
    text, prose = read_text(path, form.encoding), form.prose

    def regularity(separator: str) -> int:
        records = csv.reader(io.StringIO(text[:100_000]), delimiter=separator, skipinitialspace=True)
        if prose:  # Its punctuation is no guide, but its header is.
            return max((len(r) for r in records if "text" in (cell.strip().lower() for cell in r)), default=0)
        widths = Counter(len(record) for record in records if len(record) > 1)
        return widths.total() + max(widths.values(), default=0)

    # The comma comes last, because it loses ties: it also occurs in numbers and names.
    separator = max("\t;|,", key=regularity)
    if not prose and _is_list_of_names(path, text, separator):
        separator = "\t"
    records = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=prose)
    if prose and separator == "\t" and not re.fullmatch(QUOTED_TSV, text):
        records = csv.reader(io.StringIO(text), delimiter=separator, quoting=csv.QUOTE_NONE)
    try:
        rows = rows_of(path, records)
    except csv.Error as error:
        raise ZslError(
            f"{path}, line {records.line_num}: {error}. Check the quotation marks up to there, or shorten the cell."
        ) from error
    for row in [] if prose else rows:
        if any(isinstance(cell, str) and "\n" in cell and cell.count(separator) > 1 for cell in row.cells.values()):
            raise ZslError(f"{path}, row {row.number}: a quotation mark is not closed. Close or remove it.")
    return [Grid(str(path), rows, separator)]


def _is_list_of_names(path: Path, text: str, separator: str) -> bool:
    """In a .txt file, commas that are in some lines only, and have a space after them, are part of the names."""
    lines = [line for line in text[:100_000].splitlines() if line.strip()]
    in_words = separator == "," and not any(re.search(r",\S", line) for line in lines)
    return path.suffix.lower() == ".txt" and in_words and not all("," in line for line in lines)
