"""Fitting a classifier: choose and calibrate on folds of the seen classes, then fit on all of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import torch
from torch import Tensor

from zsl.encoders import AttributeEncoder, Encoder, Examples, Photos, Settings
from zsl.sampling import spread
from zsl.zero_shot.bursts import find_bursts
from zsl.zero_shot.calibration import FittedFold, balance, calibrate
from zsl.zero_shot.classifier import Calibration, Classifier
from zsl.zero_shot.evidence_weights import learn_weights
from zsl.zero_shot.folds import Fold, make_folds, subset, teachable, trial
from zsl.zero_shot.fusion import FusedEncoder, Fusion, by_names_alone
from zsl.zero_shot.outcomes import Outcomes

MAX_RIVALS = 2000


Reweigh = Callable[[list[FittedFold], float], Callable[[Encoder], Encoder]]


@dataclass(frozen=True)
class Fit:
    classifier: Classifier  # over the seen classes, from the sample
    settings: Settings
    folds: list[FittedFold]  # over the seen classes, then any rivals
    bursts: np.ndarray  # (n_photo,), from `find_bursts`
    reweigh: Reweigh | None = None  # learns the weights of evidence from folds, given their share of the classes

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes.join([fold.outcomes(self.classifier.calibration) for fold in self.folds])

    def cross_calibrated(self) -> list[tuple[FittedFold, Tensor]]:
        """Calibrated folds, each with a mask of the test photos that may be scored on it.

        The photos of half the classes meet the weights and the calibration that the other half chose.
        """
        scored = []
        for half in (0, 1):
            folds, calibration = self.folds, self.classifier.calibration
            if others := _of_half(folds, 1 - half):
                if self.reweigh:
                    weigh = self.reweigh(others, 0.5)
                    folds = [fold.with_encoder(weigh(fold.classifier.encoder)) for fold in folds]
                    others = _of_half(folds, 1 - half)
                calibration = balance(others, calibration)
            scored += [
                (replace(fold, classifier=fold.calibrated(calibration)[0]), fold.labels % 2 == half) for fold in folds
            ]
        return scored

    def by_names_alone(self) -> list[tuple[FittedFold, Tensor]]:
        """As `cross_calibrated`. Names alone have no calibration."""
        return [(replace(fold, classifier=by_names_alone(fold.classifier)), fold.labels >= 0) for fold in self.folds]


def _of_half(folds: list[FittedFold], half: int) -> list[FittedFold]:
    return [fold.only(chosen) for fold in folds if (chosen := fold.labels % 2 == half).any()]


def fit(seen: Examples, kind: type[AttributeEncoder], seed: int, others: Iterable[Photos] = ()) -> Fit:
    """Given nothing but the seen classes, this cannot learn from any other.

    `others` are the seen classes' photos beyond the sample `seen`. They join the folds' class means, as they will the
    final ones, so that calibration and estimates are those of the published model.
    """
    bursts = find_bursts(seen.features, seen.labels)
    folds = make_folds(seen, kind.max_folds, seed, bursts)
    settings = kind.choose((trial(seen, fold) for fold in folds), seed)
    fitted = _fit_folds(seen, seen.attributes, folds, lambda examples: kind.fit(examples, settings, seed), others)
    everything = torch.arange(len(seen.labels), device=seen.labels.device)
    encoder = kind.fit(subset(seen, everything, teachable(seen)), settings, seed)
    return Fit(_calibrated(encoder, seen, fitted, seed), settings, fitted, bursts)


def fit_fusion(
    seen: Examples, unseen: Tensor, fusion: Fusion, bursts: np.ndarray, seed: int, others: Iterable[Photos] = ()
) -> Fit:
    """As `fit`. The descriptions of the classes without photos, `unseen`, compete in the folds as they will later."""
    folds = make_folds(seen, fusion.base.max_folds, seed, bursts)
    attributes = torch.cat([seen.attributes, rivals_among(unseen)])
    fitted = _fit_folds(seen, attributes, folds, lambda examples: fusion.fit(examples, seed), others)

    def reweigh(folds: list[FittedFold], share: float) -> Callable[[Encoder], Encoder]:
        weights = learn_weights(folds, share * seen.n_class)
        return lambda encoder: replace(cast(FusedEncoder, encoder), weights=weights)

    weigh = reweigh(fitted, 1)
    fitted = [each.with_encoder(weigh(each.classifier.encoder)) for each in fitted]
    return Fit(_calibrated(weigh(fusion.fit(seen, seed)), seen, fitted, seed), fusion.settings, fitted, bursts, reweigh)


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
        fitted.append(
            FittedFold(classifier, encoder.embed(seen.features[fold.test]), seen.labels[fold.test], fold.test)
        )
    for features, labels in others:
        for number, (fold, each) in enumerate(zip(folds, fitted, strict=True)):
            rows = ~fold.held_out[labels]
            fitted[number] = replace(
                each, classifier=each.classifier.extended(attributes, features[rows], labels[rows])
            )
    return fitted


def _calibrated(encoder: Encoder, seen: Examples, folds: list[FittedFold], seed: int) -> Classifier:
    return Classifier.of(encoder, calibrate(folds, seed), seen.features, seen.labels, seen.attributes)
