"""`evaluate`: a run's figures on its withheld photos."""

from itertools import compress
from typing import Any

import torch
from torch import Tensor

from features.errors import ZslError
from features.hardware import compute_device
from zsl.few_shot.scoring import few_shot_rows, shots_curve
from zsl.options import EvaluateOptions
from zsl.report.figures import summary
from zsl.stages.steps.pools import pool_of
from zsl.storage.run import Run
from zsl.storage.scores import merge_figures, write_estimates
from zsl.storage.weights import load_trained
from zsl.storage.withheld import Withheld
from zsl.zero_shot import metrics
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.evidence import backbone_part
from zsl.zero_shot.fusion import by_names_alone
from zsl.zero_shot.outcomes import Outcomes
from zsl.zero_shot.transductive import check_size, refined_scores


def score_run(draft: Run, device: str) -> None:
    """Give a new run its figures at the default settings."""
    options = EvaluateOptions(device=device, seed=draft.record.settings["seed"])
    classifier, withheld = _load(draft, options)
    if draft.record.has_test_split:
        rows = classifier.known[withheld.labels]
        outcomes = _outcomes(classifier, withheld, rows)
        evidence = {"sheet": metrics.part(outcomes)} if draft.record.encoder else {}
        if n_vlm := draft.record.n_vlm_features:
            evidence = {"names": metrics.part(_outcomes(by_names_alone(classifier), withheld, rows))}
            evidence["both"] = metrics.part(outcomes)
        if n_vlm and draft.record.encoder:
            plain = load_trained(draft, withheld.device, with_vlm=False)
            evidence["sheet"] = metrics.part(_outcomes(plain, withheld, rows, n_vlm))
        write_estimates(draft, outcomes, list(compress(withheld.ids(), rows.tolist())), {}, evidence)
    pool, figures = pool_of(draft, classifier, withheld, options), draft.metrics()
    figures["details"]["shots"] = shots_curve(pool, options.seed)
    draft.write_metrics(figures | {"few_shot": few_shot_rows(pool, options) if draft.record.has_photos else []})


def _outcomes(classifier: Classifier, withheld: Withheld, rows: Tensor, n_left_out: int = 0) -> Outcomes:
    """`n_left_out` is the number of the features' last columns that the classifier does not take."""
    parts = ((backbone_part(features, n_left_out), labels) for features, labels in withheld.parts(rows))
    return Outcomes.join([Outcomes.of(classifier, classifier.embed(features), labels) for features, labels in parts])


def evaluate_run(run: Run, options: EvaluateOptions) -> dict[str, Any]:
    """Score the episodes asked for, and keep the new rows in metrics.json beside the others."""
    classifier, withheld = _load(run, options)
    fresh: dict[str, Any] = {"few_shot": few_shot_rows(pool_of(run, classifier, withheld, options), options)}
    if options.transductive:
        fresh["transductive"] = _transductive(run, classifier, withheld)
    merge_figures(run, fresh, is_default_query=options.query is None)
    return summary(run) | fresh


def _load(run: Run, options: EvaluateOptions) -> tuple[Classifier, Withheld]:
    device = compute_device(options.device)
    return load_trained(run, device), Withheld(run, device)


def _transductive(run: Run, classifier: Classifier, withheld: Withheld) -> dict[str, Any]:
    if not (run.record.has_test_split and run.record.knows_descriptions):
        raise ZslError("`--transductive` is scored on withheld classes. Train with `--attributes` and `--split`.")
    check_size(len(withheld.labels), len(classifier.seen), "Leave it out.")
    embeddings, labels, seen = classifier.embed(withheld.features()), withheld.labels, classifier.seen
    rows = ~seen[labels]
    among_unseen = refined_scores(classifier, embeddings[rows], ~seen)
    among_all = refined_scores(classifier, embeddings, torch.ones_like(seen))
    return {
        "zero_shot": metrics.zero_shot(Outcomes.of_scores(among_unseen, labels[rows], seen)),
        "generalized": metrics.generalized(Outcomes.of_scores(among_all, labels, seen)),
    }
