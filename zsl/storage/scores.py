"""The files that hold a run's scores: metrics.json and predictions.parquet."""

import hashlib
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from features.files import locked
from zsl.data.photo_set import PhotoSet
from zsl.few_shot.scoring import row_key
from zsl.storage.run import PREDICTIONS, PROTOTYPES, Run
from zsl.storage.tables import write_table
from zsl.zero_shot import metrics
from zsl.zero_shot.outcomes import Outcomes

POINTS_ON_CURVE = 100


def write_outcomes(run: Run, file: str, outcomes: Outcomes, photos: PhotoSet) -> None:
    """photos: a row for each outcome."""
    names = np.array(run.record.classes, object)
    columns = {
        "id": pa.array(photos.ids, pa.string()),
        "label": pa.array(names[outcomes.label], pa.string()),
        "seen": outcomes.seen,
        "predicted": pa.array(names[outcomes.predicted], pa.string()),
        "probability": outcomes.probability,
        "predicted_among_unseen": pa.array(names[outcomes.best_unseen], pa.string(), mask=outcomes.seen),
        "predicted_among_seen": pa.array(names[outcomes.best_seen], pa.string(), mask=~outcomes.seen),
        "key": pa.array(photos.keys, pa.string()),
        "file": pa.array(photos.files, pa.string()),
    }
    write_table(run.folder / file, pa.table(columns))


def write_figures(
    run: Run, outcomes: Outcomes, photos: PhotoSet, estimates: dict[str, Any], evidence: dict[str, Any]
) -> None:
    """Write the figures and predictions of the test photos or, without a split, of the validation folds.

    `estimates` take the place of the figures that the outcomes give.
    """
    write_outcomes(run, PREDICTIONS, outcomes, photos)
    counts = dict(zip(*run.table(PROTOTYPES).select(["class_name", "n_photos"]).to_pydict().values(), strict=True))
    names, n_photos = run.record.classes, np.array([counts.get(name, 0) for name in run.record.classes])
    # In the folds a seen class is also tested as an unseen one; its own figure is for the part that it plays.
    as_it_is = outcomes.seen == (n_photos > 0)[outcomes.label]
    by_class = metrics.by_class((outcomes.predicted == outcomes.label)[as_it_is], outcomes.label[as_it_is])
    classes = [{"class_name": names[k], "n_photos": int(n_photos[k]), "accuracy": a} for k, a in by_class.items()]
    curve = metrics.trade_off(outcomes)
    points = np.linspace(0, len(outcomes.label), POINTS_ON_CURVE).astype(int)
    run.write_metrics(
        {
            "estimated": not run.record.has_test_split,
            "zero_shot": metrics.zero_shot(outcomes) | {"n_classes": int((n_photos == 0).sum())},
            "generalized": metrics.generalized(outcomes),
            **estimates,
            "evidence": dict.fromkeys(["names", "sheet", "both"]) | evidence,
            "details": {
                "classes": classes,
                "trade_off": curve and {"seen": curve.seen[points].tolist(), "unseen": curve.unseen[points].tolist()},
            },
        }
    )


def merge_figures(run: Run, fresh: dict[str, Any], is_default_query: bool) -> None:
    """Keep an evaluation's figures beside the stored ones."""
    with locked(run.folder.parent / ".metrics.lock"):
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
