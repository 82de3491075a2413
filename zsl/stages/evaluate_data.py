"""`evaluate DATA`: a run's figures on any labelled photos."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from features.errors import ZslError
from zsl.answering.answered import Answered, answer_data
from zsl.answering.loaded_run import LoadedRun
from zsl.names import listing
from zsl.options import UNKNOWN_RATE, Input, ScoringOptions
from zsl.report.findings import confusion_matrix, worst_confusions
from zsl.report.page import report_evaluation
from zsl.storage.scores import evaluation_page
from zsl.zero_shot import metrics
from zsl.zero_shot.estimates import of_seen_classes

MAX_CONFUSIONS = 20


def evaluate_data(loaded: LoadedRun, data: Input, options: ScoringOptions) -> dict[str, Any]:
    answered = answer_data(loaded, data, options, UNKNOWN_RATE)
    is_known = answered.labels >= 0
    is_candidate = is_known & answered.allowed[answered.labels]
    left_out = {
        "unknown_labels": dict(Counter(filter(None, answered.given[~is_known]))),
        "trained_on": answered.ids[is_candidate & answered.is_trained_on].tolist(),
        "n_not_among": int((is_known & ~is_candidate).sum()),
    }
    notes, rows = _notes(**left_out), is_candidate & ~answered.is_trained_on
    if not rows.any():
        raise ZslError(f"{data} has no photo to score run {loaded.run.id} on. {' '.join(notes)} Give other photos.")
    figures = {"run_id": loaded.run.id, **_figures(answered, rows), **left_out, "notes": notes}
    title = Path(data).expanduser().resolve().name if isinstance(data, str) else "a table"
    page = evaluation_page(
        loaded.run, title, repr((answered.ids.tolist(), options.among, options.boxes, options.event))
    )
    report_evaluation(page, title, loaded.run, figures, dict(zip(answered.ids, answered.files, strict=True)))
    return figures | {"report": str(page)}


def _figures(answered: Answered, rows: np.ndarray) -> dict[str, Any]:
    names, labels, answers = np.array(answered.names, object), answered.labels[rows], answered.answers[rows]
    is_right, is_in_top = answers[:, 0] == labels, (answers == labels[:, None]).any(1)
    overall, seen = metrics.accuracy(is_right, labels), answered.seen[labels]
    is_seen = dict(zip(answered.names, answered.seen.tolist(), strict=True))
    per_class = metrics.precision_and_recall(list(names[labels]), list(names[answers[:, 0]]))
    return {
        "accuracy": overall.mean,
        "interval": of_seen_classes(is_right, labels, np.arange(len(labels))).interval,
        "photo_accuracy": float(is_right.mean()),
        "top5": metrics.accuracy(is_in_top, labels).mean,
        "seen": metrics.accuracy(is_right[seen], labels[seen]).mean,
        "unseen": metrics.accuracy(is_right[~seen], labels[~seen]).mean,
        "calibration_error": metrics.calibration_error(answered.probability[rows], is_right),
        "calibration": metrics.reliability(answered.probability[rows], is_right),
        "refused": metrics.refused(answered.familiarity[rows] <= UNKNOWN_RATE, seen),
        "n_photos": len(labels),
        "per_class": [
            row | {"seen": is_seen[row["class_name"]], "n_photos": row["n_tested"]}
            for row in sorted(per_class, key=lambda row: row["accuracy"])
        ],
        "confusions": worst_confusions(answered.ids[rows], names[labels], names[answers[:, 0]], MAX_CONFUSIONS),
        "confusion_matrix": confusion_matrix(names[labels], names[answers[:, 0]]),
    }


def _notes(unknown_labels: dict[str, int], trained_on: list[str], n_not_among: int) -> list[str]:
    reasons = [
        (sum(unknown_labels.values()), f"with labels that the run does not know: {listing(unknown_labels)}"),
        (len(trained_on), f"that the run was trained on: {listing(trained_on)}"),
        (n_not_among, "of classes that are not among the candidates"),
    ]
    return [f"Left out: {count} photo{'s' * (count > 1)} {reason}." for count, reason in reasons if count]
