"""Text tables: CSV, TSV, xlsx or Parquet with `text`, `label` and, if wanted, `id`."""

from pathlib import Path

from features.errors import ZslError
from zsl.data.choices import NO_CHOICES, Choices
from zsl.data.readers.feature_table import column_names
from zsl.data.readers.label_cells import classes_in
from zsl.data.sheets.formats import ENDINGS, read_grids, workbook
from zsl.data.sheets.grid import Form, text_of
from zsl.data.source import Source, Texts
from zsl.names import listing, name_key
from zsl.options import InMemory

HEAD = 100_000  # bytes, among which the header lies


def _may_hold_texts(given: Path | InMemory) -> bool:
    """A Parquet file that is damaged or lacks columns is left to the reader of feature tables, for its message."""
    if isinstance(given, InMemory) or given.suffix.lower() == ".parquet":
        columns = column_names(given)
        return "text" in columns and "embedding" not in columns
    if not given.is_file() or given.suffix.lower() not in ENDINGS or "embedding" in column_names(given):
        return False
    with given.open("rb") as file:  # A table of photos may be longer than one of texts, so it is not read here.
        return given.suffix.lower() in workbook.ENDINGS or b"text" in file.read(HEAD).replace(b"\0", b"").lower()


def read_source(given: Path | InMemory, choices: Choices = NO_CHOICES) -> Source | None:
    if not _may_hold_texts(given):
        return None
    texts = read(given, True, choices) if isinstance(given, InMemory) else _found(given, True, choices)
    return Source(given, texts=texts, origin=f'the column "{texts.label_title}"') if texts else None


def read(path: Path | InMemory, labelled: bool, choices: Choices = NO_CHOICES) -> Texts:
    if texts := _found(path, labelled, choices):
        return texts
    needed = ["text", "label"] if labelled else ["text"]
    raise ZslError(
        f"{path} is not a table of texts, which has the columns {listing(needed)}, nor a feature table, which is "
        "a Parquet file. A sheet goes after `--attributes`."
    )


def _found(path: Path | InMemory, labelled: bool, choices: Choices) -> Texts | None:
    """Without an `id` column, a text's id is the number of its row below the header."""
    for grid in read_grids(path, Form(choices.encoding, prose=True)):
        for position, header in enumerate(grid.rows):
            columns = {name_key(text_of(cell)): column for column, cell in header.cells.items()}
            if "text" not in columns:
                continue
            choices.check_titles(path, columns)
            if (title := choices.label_among(columns)) not in columns and labelled:
                continue
            texts, places = Texts({}, {}), []
            for number, row in enumerate(grid.rows[position + 1 :], start=1):
                places.append(place := f"{grid.place}, row {row.number}")
                if grid.separator and max(row.cells) > max(header.cells):
                    raise ZslError(f'{place} has more cells than the header. Quote texts that hold "{grid.separator}".')
                id, text, label = (text_of(row.cells.get(columns.get(n, -1), "")) for n in ("id", "text", title))
                id = id if "id" in columns else str(number)
                if not text or not id:
                    raise ZslError(f"{place}: the {'id' if text else 'text'} is empty. Fill it in, or delete the row.")
                if id in texts.by_id:
                    raise ZslError(f'{place}: the id "{id}" occurs twice. Give each text one row.')
                texts.by_id[id], texts.labels[id] = text, label
            if not texts.by_id:
                raise ZslError(f"{grid.place} has no rows below its header. Add one for each text.")
            labels = classes_in(list(texts.labels.values()), places.__getitem__)
            return Texts(texts.by_id, dict(zip(texts.by_id, labels, strict=True)), title)
    return None


def has_text_column(path: Path | InMemory, encoding: str | None) -> bool:
    rows = (row for grid in read_grids(path, Form(encoding, prose=True)) for row in grid.rows)
    return any(name_key(text_of(cell)) == "text" for row in rows for cell in row.cells.values())
