"""The files that hold a run's scores: metrics.json, and the tables of answers on its test photos and folds."""

import hashlib
import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from features.files import locked
from zsl.data.photo_set import PhotoSet
from zsl.few_shot.scoring import row_key
from zsl.storage.run import Run
from zsl.zero_shot import metrics
from zsl.zero_shot.outcomes import Outcomes

FOLD_ANSWERS = "folds.parquet"
NAMES_ALONE = "names."  # in its column `fit`
OUTCOMES = [
    *("id", "label", "seen", "predicted", "probability"),
    *("predicted_among_unseen", "predicted_among_seen", "key", "file"),
]
POINTS_ON_CURVE = 100


def outcome_table(run: Run, outcomes: Outcomes, photos: PhotoSet) -> pa.Table:
    """The columns `OUTCOMES`. photos: a row for each outcome."""
    names = np.array(run.record.classes, object)
    columns = [
        pa.array(photos.ids, pa.string()),
        pa.array(names[outcomes.label], pa.string()),
        outcomes.seen,
        pa.array(names[outcomes.predicted], pa.string()),
        outcomes.probability,
        pa.array(names[outcomes.best_unseen], pa.string(), mask=outcomes.seen),
        pa.array(names[outcomes.best_seen], pa.string(), mask=~outcomes.seen),
        pa.array(photos.keys, pa.string()),
        pa.array(photos.files, pa.string()),
    ]
    return pa.table(columns, OUTCOMES)


def trade_off_points(outcomes: Outcomes) -> dict[str, list[float]] | None:
    curve = metrics.trade_off(outcomes)
    points = np.linspace(0, len(outcomes.label), POINTS_ON_CURVE).astype(int)
    return curve and {"seen": curve.seen[points].tolist(), "unseen": curve.unseen[points].tolist()}


def update_figures(run: Run, fresh: dict[str, Any], trials: dict[str, dict[str, Any]] | None = None) -> None:
    """trials: by fit, then by source."""
    with _lock(run):
        figures = run.metrics() | fresh
        for fit, sources in (trials or {}).items():
            figures["details"].setdefault("trials", {}).setdefault(fit, {}).update(sources)
        run.write_metrics(figures)


def _lock(run: Run) -> AbstractContextManager[None]:
    return locked(run.folder.parent / ".metrics.lock")


def merge_figures(run: Run, fresh: dict[str, Any], is_default_query: bool) -> None:
    """Keep an evaluation's figures beside the stored ones."""
    with _lock(run):
        figures = run.metrics()
        rows = {row_key(row): row for row in figures["few_shot"]}
        for row in fresh["few_shot"]:
            if (kept := rows.get(row_key(row))) is None or _is_better(row, kept, is_default_query):
                rows[row_key(row)] = row
        run.write_metrics(figures | fresh | {"few_shot": sorted(rows.values(), key=row_key)})


def _is_better(row: dict[str, Any], kept: dict[str, Any], is_default_query: bool) -> bool:
    """Only as much of the same task, or the default task in place of another, takes a stored figure's place."""
    if row["n_query"] != kept["n_query"]:
        return is_default_query and row["episodes"] >= kept["episodes"]
    return row["episodes"] >= kept["episodes"] and row["n_classes"] >= kept["n_classes"]


def evaluation_page(run: Run, title: str, key: str) -> Path:
    """Where the report on other photos goes. Those of another `key` get another page."""
    digest = hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()[:8]
    return run.folder / "evaluations" / f"{re.sub(r'[^A-Za-z0-9]+', '-', title).strip('-')[:40]}-{digest}.html"
