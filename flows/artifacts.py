"""What a run shows in Prefect's UI."""

import time
from collections.abc import Iterable, Sequence
from typing import Any, cast
from uuid import UUID

from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)

from flows.display import printable
from zsl.report.figures import figure_rows, percent
from zsl.storage.run import PROTOTYPES, REPORT, Run
from zsl.storage.workspace import Workspace

WEAKEST_CLASSES = 10
MAX_SKIPPED_SHOWN = 200
SECONDS_BETWEEN_UPDATES = 5


class ProgressBar:
    """Appears with the first finished shard, so a run that finds nothing to do leaves none."""

    def __init__(self) -> None:
        self.id: UUID | None = None
        self.updated = 0.0

    def __call__(self, done: int, total: int) -> None:
        if self.id is None:
            self.id = cast(UUID, create_progress_artifact(100 * done / total, description=f"Extracting {total} photos"))
        elif done == total or time.monotonic() > self.updated + SECONDS_BETWEEN_UPDATES:
            update_progress_artifact(self.id, 100 * done / total)
            self.updated = time.monotonic()


def as_plain_table(rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns in an indented code block: there alone, Prefect's UI shows any name as it is."""
    cells = [[printable(str(cell)).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join(f"    {'  '.join(map(str.ljust, row, widths)).rstrip()}\n" for row in cells)


def _show_table(key: str, title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    create_markdown_artifact(f"{title}:\n\n{as_plain_table([header, *rows])}", key=key, description=title)


def show_scores(run: Run, result: dict[str, Any]) -> None:
    rows = [{"figure": row.name, "value": row.value, "95% interval": row.interval} for row in figure_rows(result)]
    create_table_artifact(rows, key="zsl-metrics", description=f"Accuracy of run {run.id}")
    from zsl.report.findings import firm_scores

    weakest = sorted(firm_scores(run), key=lambda row: row["accuracy"])[:WEAKEST_CLASSES]
    _show_table(
        "zsl-weakest-classes",
        "The classes with the lowest accuracy",
        ["class", "accuracy", "photos trained on"],
        ((row["class_name"], percent(row["accuracy"]), row["n_photos"]) for row in weakest),
    )


def show_skipped(skipped: dict[str, str], key: str = "zsl-skipped-photos") -> None:
    if skipped:
        title = f"{len(skipped)} photos were skipped"
        _show_table(key, title, ["photo", "reason"], list(skipped.items())[:MAX_SKIPPED_SHOWN])


def show_outputs(workspace: Workspace, run: Run) -> None:
    published = ("published as", str(workspace.table))
    if run.record.held_back:
        published = ("HELD BACK", f"{run.record.held_back}. To publish it: zsl promote {run.id}")
    rows = [("run", run.id), published, ("prototypes", run.folder / PROTOTYPES), ("report", run.folder / REPORT)]
    _show_table("zsl-outputs", "Where the outputs are", ["output", "place"], rows)
