"""Scoring a run, and the files that hold its scores."""

from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from features.errors import ZslError
from features.files import locked
from zsl import metrics
from zsl.classifier import Classifier
from zsl.few_shot import few_shot_rows, row_key, shots_curve
from zsl.figures import summary
from zsl.options import EvaluateOptions
from zsl.outcomes import Outcomes
from zsl.pools import pool_of
from zsl.run import PREDICTIONS, Run
from zsl.tables import write_table
from zsl.tensors import compute_device
from zsl.trained import load_trained
from zsl.transductive import check_size, refined_scores
from zsl.withheld import Withheld

POINTS_ON_CURVE = 100


def write_estimates(run: Run, outcomes: Outcomes, ids: list[str], zero_shot: dict[str, Any]) -> None:
    """Write the figures and predictions of the test photos or, without a split, of the validation folds."""
    names, n_photos = (np.array(run.record.classes, object), load_trained(run, torch.device("cpu")).n_photos.numpy())
    predictions = {
        "id": pa.array(ids, pa.string()),
        "label": pa.array(names[outcomes.label], pa.string()),
        "seen": outcomes.seen,
        "predicted": pa.array(names[outcomes.predicted], pa.string()),
        "probability": outcomes.probability,
        "predicted_among_unseen": pa.array(names[outcomes.best_unseen], pa.string(), mask=outcomes.seen),
    }
    write_table(run.folder / PREDICTIONS, pa.table(predictions))

    # In the folds a seen class is also tested as an unseen one; its own figure is for the part that it plays.
    as_it_is = outcomes.seen == (n_photos > 0)[outcomes.label]
    by_class = metrics.by_class((outcomes.predicted == outcomes.label)[as_it_is], outcomes.label[as_it_is])
    classes = [{"class_name": names[k], "n_photos": int(n_photos[k]), "accuracy": a} for k, a in by_class.items()]
    curve = metrics.trade_off(outcomes)
    points = np.linspace(0, len(outcomes.label), POINTS_ON_CURVE).astype(int)
    run.write_metrics(
        {
            "estimated": not run.record.has_test_split,
            "zero_shot": metrics.zero_shot(outcomes) | {"n_classes": int((n_photos == 0).sum())} | zero_shot,
            "generalized": metrics.generalized(outcomes),
            "details": {
                "classes": classes,
                "trade_off": curve and {"seen": curve.seen[points].tolist(), "unseen": curve.unseen[points].tolist()},
            },
        }
    )


def score_run(draft: Run, device: str) -> None:
    """Give a new run its figures at the default settings."""
    options = EvaluateOptions(device=device, seed=draft.record.settings["seed"])
    classifier, withheld = _load(draft, options)
    if draft.record.has_test_split:
        rows = classifier.known[withheld.labels]
        parts = [
            Outcomes.of(classifier, classifier.embed(features), labels) for features, labels in withheld.parts(rows)
        ]
        write_estimates(draft, Outcomes.join(parts), list(compress(withheld.ids(), rows.tolist())), {})
    pool, figures = pool_of(draft, classifier, withheld, options), draft.metrics()
    figures["details"]["shots"] = shots_curve(pool, options.seed)
    draft.write_metrics(figures | {"few_shot": few_shot_rows(pool, options)})


def evaluate_run(run: Run, options: EvaluateOptions) -> dict[str, Any]:
    """Score the episodes asked for, and keep the new rows in metrics.json beside the others."""
    classifier, withheld = _load(run, options)
    fresh: dict[str, Any] = {"few_shot": few_shot_rows(pool_of(run, classifier, withheld, options), options)}
    if options.transductive:
        fresh["transductive"] = _transductive(run, classifier, withheld)
    with locked(run.folder.parent / ".metrics.lock"):
        figures = run.metrics()
        rows = {row_key(row): row for row in figures["few_shot"]}
        for row in fresh["few_shot"]:
            kept = rows.get(row_key(row), row)
            # A quick look, or one at fewer classes, must not take the place of a better figure.
            if row["episodes"] >= kept["episodes"] and row["n_classes"] >= kept["n_classes"]:
                rows[row_key(row)] = row
        run.write_metrics(figures | fresh | {"few_shot": sorted(rows.values(), key=row_key)})
    return summary(run) | fresh


def _load(run: Run, options: EvaluateOptions) -> tuple[Classifier, Withheld]:
    device = compute_device(options.device)
    return load_trained(run, device), Withheld(run, device)


def _transductive(run: Run, classifier: Classifier, withheld: Withheld) -> dict[str, Any]:
    if not (run.record.has_test_split and run.record.encoder):
        raise ZslError("--transductive is scored on withheld classes. Train with --attributes and --split.")
    check_size(len(withheld.labels), len(classifier.seen), "Leave it out.")
    embeddings, labels, seen = classifier.embed(withheld.features()), withheld.labels, classifier.seen
    rows = ~seen[labels]
    among_unseen = refined_scores(classifier, embeddings[rows], ~seen)
    among_all = refined_scores(classifier, embeddings, torch.ones_like(seen))
    return {
        "zero_shot": metrics.zero_shot(Outcomes.of_scores(among_unseen, labels[rows], seen)),
        "generalized": metrics.generalized(Outcomes.of_scores(among_all, labels, seen)),
    }
