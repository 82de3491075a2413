"""A table of decisions: the columns `id` and `label`, normally the edited output of `zsl review`."""

from pathlib import Path
from typing import NamedTuple

from features.errors import ZslError
from zsl.data.readers.label_table import MAX_ROWS, MAX_TITLE_ROWS
from zsl.data.sheets.formats import read_grids
from zsl.data.sheets.grid import Form, Grid, Row, text_of
from zsl.names import name_key
from zsl.options import InMemory


class Decision(NamedTuple):
    place: str
    id: str
    label: str


def read_decisions(table: Path | InMemory, encoding: str | None) -> list[Decision]:
    """Without the rows whose label is empty."""
    for grid in read_grids(table, Form(encoding, max_rows=MAX_ROWS)):
        for position, header in enumerate(grid.rows[:MAX_TITLE_ROWS]):
            titles = [name_key(text_of(cell)) for cell in header.cells.values()]
            if {"id", "label"} <= set(titles):
                if twice := [title for title in ("id", "label") if titles.count(title) > 1]:
                    raise ZslError(f'{grid.place} has two columns "{twice[0]}". Keep one.')
                columns = dict(zip(titles, header.cells, strict=True))
                rows = [row for row in grid.rows[position + 1 :] if row.cells != header.cells]
                found = (_decision(grid, header, row, columns["id"], columns["label"]) for row in rows)
                if decisions := [each for each in found if each.label]:
                    return decisions
                raise ZslError(f'{grid.place} holds no decision. Fill in the column "label" with a class, or "reject".')
    raise ZslError(
        f'{table} has no columns "id" and "label". Give the table that `zsl review` wrote, with your labels.'
    )


def _decision(grid: Grid, header: Row, row: Row, id: int, label: int) -> Decision:
    decision = Decision(f"{grid.place}, row {row.number}", *(text_of(row.cells.get(each, "")) for each in (id, label)))
    if grid.separator and max(row.cells) > max(header.cells):
        raise ZslError(f'{decision.place} has more cells than the header. Quote names that hold "{grid.separator}".')
    if decision.label and not decision.id:
        raise ZslError(f'{decision.place}: the label "{decision.label}" has no id. Fill it in, or delete the row.')
    return decision
