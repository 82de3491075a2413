"""Fitting a classifier: choose and calibrate on folds of the seen classes, then fit on all of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import torch
from scipy.special import gammaln
from torch import Tensor

from zsl.encoders import AttributeEncoder, Encoder, Examples, Photos, Settings
from zsl.sampling import spread
from zsl.zero_shot import metrics
from zsl.zero_shot.calibration import FittedFold, calibrate
from zsl.zero_shot.classifier import Calibration, Classifier
from zsl.zero_shot.evidence_weights import learn_weights
from zsl.zero_shot.folds import Fold, make_folds, subset, teachable, trial
from zsl.zero_shot.fusion import FusedEncoder, Fusion, by_names_alone
from zsl.zero_shot.outcomes import Outcomes

MAX_RIVALS = 2000


@dataclass(frozen=True)
class Fit:
    classifier: Classifier  # over the seen classes, from the sample
    settings: Settings
    folds: list[FittedFold]  # over the seen classes, then any rivals
    rows: np.ndarray  # the folds' test photos

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes.join([fold.outcomes(self.classifier.calibration) for fold in self.folds])

    def by_names_alone(self) -> "Fit":
        folds = [replace(fold, classifier=by_names_alone(fold.classifier)) for fold in self.folds]
        return replace(self, classifier=by_names_alone(self.classifier), folds=folds)


def fit(seen: Examples, kind: type[AttributeEncoder], seed: int, others: Iterable[Photos] = ()) -> Fit:
    """Given nothing but the seen classes, this cannot learn from any other.

    `others` are the seen classes' photos beyond the sample `seen`. They join the folds' class means, as they will the
    final ones, so that calibration and estimates are those of the published model.
    """
    folds = make_folds(seen, kind.max_folds, seed)
    settings = kind.choose((trial(seen, fold) for fold in folds), seed)
    fitted = _fit_folds(seen, seen.attributes, folds, lambda examples: kind.fit(examples, settings, seed), others)
    everything = torch.arange(len(seen.labels), device=seen.labels.device)
    return _calibrated(
        kind.fit(subset(seen, everything, teachable(seen)), settings, seed), settings, seen, folds, fitted, seed
    )


def fit_fusion(seen: Examples, unseen: Tensor, fusion: Fusion, seed: int, others: Iterable[Photos] = ()) -> Fit:
    """As `fit`. The descriptions of the classes without photos, `unseen`, compete in the folds as they will later."""
    folds, attributes = (
        make_folds(seen, fusion.base.max_folds, seed),
        torch.cat([seen.attributes, rivals_among(unseen)]),
    )
    fitted = _fit_folds(seen, attributes, folds, lambda examples: fusion.fit(examples, seed), others)
    weights = learn_weights(fitted, seen.n_class)
    fitted = [
        each.with_encoder(replace(cast(FusedEncoder, each.classifier.encoder), weights=weights)) for each in fitted
    ]
    return _calibrated(replace(fusion.fit(seen, seed), weights=weights), fusion.settings, seen, folds, fitted, seed)


def rivals_among(unseen: Tensor) -> Tensor:
    """unseen: (n_unseen, ...). Returns those that compete in the folds."""
    return spread(unseen, MAX_RIVALS)


def _fit_folds(
    seen: Examples,
    attributes: Tensor,
    folds: list[Fold],
    fit_encoder: Callable[[Examples], Encoder],
    others: Iterable[Photos],
) -> list[FittedFold]:
    fitted = []
    for fold in folds:
        encoder = fit_encoder(trial(seen, fold).training)
        labels = seen.labels[fold.training]
        classifier = Classifier.of(encoder, Calibration(), seen.features[fold.training], labels, attributes)
        fitted.append(FittedFold(classifier, encoder.embed(seen.features[fold.test]), seen.labels[fold.test]))
    for features, labels in others:
        for number, (fold, each) in enumerate(zip(folds, fitted, strict=True)):
            rows = ~fold.held_out[labels]
            fitted[number] = replace(
                each, classifier=each.classifier.extended(attributes, features[rows], labels[rows])
            )
    return fitted


def _calibrated(
    encoder: Encoder, settings: Settings, seen: Examples, folds: list[Fold], fitted: list[FittedFold], seed: int
) -> Fit:
    classifier = Classifier.of(encoder, calibrate(fitted, seed), seen.features, seen.labels, seen.attributes)
    return Fit(classifier, settings, fitted, torch.cat([fold.test for fold in folds]).cpu().numpy())


def estimate_zero_shot(fit: Fit, unseen: Tensor) -> dict[str, float | None]:
    """The accuracy to expect among classes of which there is no photo at all.

    A choice among ten is harder than one among three. So each held-out photo meets as many rivals as a photo
    of an unseen class will, drawn from the other held-out classes and the unseen ones (n_unseen, n_attribute).
    """
    chances, labels, n_way = [], [], len(unseen)
    for fold in fit.folds:
        classifier, embeddings = fold.calibrated(fit.classifier.calibration)
        held_out = ~classifier.seen
        held_out[len(fit.classifier.seen) :] = False
        rows = held_out[fold.labels]
        n_way = len(unseen) if len(unseen) > 1 else int(held_out.sum()) + len(unseen)
        if n_way < 2 or not rows.any():
            return {"accuracy": None, "ci95": None, "n_classes": n_way}
        scores = classifier.without_photos(torch.cat([classifier.attributes[held_out], unseen])).scores(
            embeddings[rows]
        )
        own = scores.gather(1, (held_out.cumsum(0) - 1)[fold.labels[rows], None])
        n_ahead = ((scores >= own).sum(1) - 1).cpu().numpy()
        chances.append(chance_of_winning(n_ahead, scores.shape[1] - 1, n_way - 1))
        labels.append(fold.labels[rows].cpu().numpy())
    mean, ci95 = metrics.accuracy(np.concatenate(chances), np.concatenate(labels), n_new_classes=n_way)
    return {"accuracy": mean, "ci95": ci95, "n_classes": n_way}


def chance_of_winning(n_ahead: np.ndarray, n_rivals: int, n_drawn: int) -> np.ndarray:
    """The chance that `n_drawn` of `n_rivals` include none of the `n_ahead` that score higher."""
    behind = n_rivals - n_ahead
    log_ways = gammaln(behind + 1) - gammaln(np.maximum(behind - n_drawn, 0) + 1)
    log_all_ways = gammaln(n_rivals + 1) - gammaln(n_rivals - n_drawn + 1)
    return np.where(behind >= n_drawn, np.exp(np.minimum(log_ways - log_all_ways, 0)), 0)
