"""`evaluate`: a run's figures on its own photos."""

from typing import Any

import torch

from features.errors import ZslError
from features.hardware import compute_device
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.pools import pool_of
from zsl.few_shot.scoring import few_shot_rows
from zsl.options import EvaluateOptions
from zsl.report.figures import summary
from zsl.report.findings import class_figures
from zsl.storage.scores import merge_figures
from zsl.zero_shot import metrics
from zsl.zero_shot.outcomes import Outcomes
from zsl.zero_shot.transductive import check_size, refined_scores


def evaluate_run(loaded: LoadedRun, options: EvaluateOptions) -> dict[str, Any]:
    """Score the episodes asked for, and keep the new rows in metrics.json beside the others."""
    fresh: dict[str, Any] = {"few_shot": few_shot_rows(pool_of(loaded, options), options)}
    if options.transductive:
        fresh["transductive"] = _transductive(loaded, compute_device(options.device))
    merge_figures(loaded.run, fresh, is_default_query=options.query is None)
    return summary(loaded.run) | fresh | class_figures(loaded.run)


def _transductive(loaded: LoadedRun, device: torch.device) -> dict[str, Any]:
    if not (loaded.run.record.has_test_split and loaded.run.record.knows_descriptions):
        raise ZslError("`--transductive` is scored on withheld classes. Train with `--attributes` and `--split`.")
    classifier, photos = loaded.classifier(device), loaded.withheld()
    check_size(len(photos), len(seen := classifier.seen), "Leave it out.")
    embeddings, labels = (
        loaded.embed(photos.take(), device),
        torch.as_tensor(photos.numbers(loaded.names), device=device),
    )
    rows = ~seen[labels]
    among_unseen = refined_scores(classifier, embeddings[rows], ~seen)
    among_all = refined_scores(classifier, embeddings, torch.ones_like(seen))
    return {
        "zero_shot": metrics.zero_shot(Outcomes.of_scores(among_unseen, labels[rows], seen)),
        "generalized": metrics.generalized(Outcomes.of_scores(among_all, labels, seen)),
    }
