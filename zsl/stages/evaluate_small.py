"""`evaluate --small`: the small model's figures, and how it compares with the full one."""

from typing import Any

import numpy as np

from features.errors import ZslError
from zsl.answering.answered import Answered, answer, answer_data, top_ranker
from zsl.answering.loaded_run import LoadedRun
from zsl.data.choices import Choices
from zsl.data.readers import open_source
from zsl.options import EvaluateOptions, Input, ScoringOptions
from zsl.registry import VLM
from zsl.report.unlabelled import comparison_note
from zsl.stages.evaluate_data import evaluate_data
from zsl.zero_shot import metrics


def evaluate_small(loaded: LoadedRun, options: EvaluateOptions) -> dict[str, Any]:
    """On the run's withheld photos or, without those, as its training found."""
    if given := options.changed() - {"device"}:
        raise ZslError(f"`--{min(given)}` does not go with `--small`. Leave one of them out.")
    small, record = loaded.small, loaded.run.record
    found = record.small
    if record.has_test_split:
        photos, scoring = loaded.withheld(), ScoringOptions(device=options.device)
        views = [photos.of_models(each.embedder.models) for each in (small, loaded)]
        found = _compared(
            *(answer(top_ranker(each, scoring), own) for each, own in zip((small, loaded), views, strict=True))
        )
    if not found:
        raise ZslError(f"Run {record.run_id} has not measured a small model. Give labelled photos as DATA.")
    return {"run_id": record.run_id, "small": found, "notes": [comparison_note(found)]}


def evaluate_small_on(loaded: LoadedRun, data: Input, options: ScoringOptions) -> dict[str, Any]:
    """The figures of `evaluate DATA`. The comparison is left out if the full model cannot answer that DATA."""
    figures = evaluate_data(loaded.small, data, options)
    if loaded.small is loaded or not _has_both_models(loaded, data, options):
        return figures
    found = _compared(*(answer_data(each, data, options) for each in (loaded.small, loaded)))
    return figures | {"small": found, "notes": [*figures["notes"], comparison_note(found)]}


def _has_both_models(loaded: LoadedRun, data: Input, options: ScoringOptions) -> bool:
    source = open_source(data, Choices.of(options, loaded.run.record.settings))
    return not loaded.run.record.is_small_export and (source.features is None or VLM in source.features.views)


def _compared(small: Answered, full: Answered) -> dict[str, Any]:
    rows = (full.labels >= 0) & full.allowed[full.labels] & ~full.is_trained_on
    labels, (own, theirs) = full.labels[rows], (each.answers[rows, 0] for each in (small, full))
    return {
        "accuracy": metrics.accuracy(own == labels, labels).mean,
        "full_accuracy": metrics.accuracy(theirs == labels, labels).mean,
        "agreement": float(np.mean(own == theirs)),
        "n_photos": len(labels),
    }
