"""A table of decisions: the columns `id`, `label` and perhaps `box`, normally the edited output of `zsl review`."""

import re
from pathlib import Path
from typing import NamedTuple

from features.errors import ZslError
from zsl.data.readers.photo_table import MAX_ROWS, MAX_TITLE_ROWS, unquoted
from zsl.data.sheets.formats import read_grids
from zsl.data.sheets.grid import Form, Grid, Row, text_of
from zsl.names import name_key
from zsl.options import InMemory

TITLES = ("id", "label", "key", "was", "run id", "box")
OWN_TITLES = {"suggested", "origin"}  # of the tables of `zsl review` and `zsl labels`, which may be old
KEY_PREFIX = "#"  # before a key in a table, or a spreadsheet would take some for numbers


class Decision(NamedTuple):
    place: str
    id: str
    label: str
    box: int | None = None  # its number in the frame. Without it, the label is for the frame's boxes.
    key: str = ""  # the subject, if the table says
    was: str = ""  # its label when the table was written
    run_id: str = ""  # the run that wrote the table
    may_be_old: bool = False


def read_decisions(table: Path | InMemory, encoding: str | None) -> list[Decision]:
    """Without the rows whose label is empty."""
    for grid in read_grids(table, Form(encoding, max_rows=MAX_ROWS)):
        for position, header in enumerate(grid.rows[:MAX_TITLE_ROWS]):
            titles = [name_key(text_of(cell)) for cell in header.cells.values()]
            if {"id", "label"} <= set(titles):
                if twice := [title for title in TITLES if titles.count(title) > 1]:
                    raise ZslError(f'{grid.place} has two columns "{twice[0]}". Keep one.')
                columns = dict(zip(titles, header.cells, strict=True))
                rows = [row for row in grid.rows[position + 1 :] if row.cells != header.cells]
                if decisions := [each for row in rows if (each := _decision(grid, header, row, columns)).label]:
                    return decisions
                raise ZslError(f'{grid.place} holds no decision. Fill in the column "label" with a class, or "reject".')
    raise ZslError(
        f'{table} has no columns "id" and "label". Give the table that `zsl review` wrote, with your labels.'
    )


def _decision(grid: Grid, header: Row, row: Row, columns: dict[str, int]) -> Decision:
    place = f"{grid.place}, row {row.number}"
    id, label, key, was, run_id, box = (unquoted(text_of(row.cells.get(columns.get(each, -1), ""))) for each in TITLES)
    if grid.separator and max(row.cells) > max(header.cells):
        raise ZslError(f'{place} has more cells than the header. Quote names that hold "{grid.separator}".')
    if label and not id:
        raise ZslError(f'{place}: the label "{label}" has no id. Fill it in, or delete the row.')
    key = key[1:].lower() if key.startswith(KEY_PREFIX) else ""
    number = re.fullmatch(r"(\d{1,9})([.,]0*)?", box)  # pandas writes 1.0 in a column that has gaps
    if label and box not in ("", "NA") and not number:  # R writes its gaps so.
        raise ZslError(f'{place}: the box cannot be "{box}". Give its number in the answers, or leave the cell empty.')
    return Decision(
        place, id, label, int(number[1]) if number else None, key, was, run_id, bool(key or OWN_TITLES & columns.keys())
    )
