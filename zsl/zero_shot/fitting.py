"""Fitting a classifier: choose and calibrate on folds of the seen classes, then fit on all of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import gammaln
from torch import Tensor

from zsl.encoders import Encoder, Examples, Photos, Settings
from zsl.zero_shot import metrics
from zsl.zero_shot.calibration import FittedFold, calibrate
from zsl.zero_shot.classifier import Calibration, Classifier
from zsl.zero_shot.folds import make_folds, subset, teachable, trial
from zsl.zero_shot.outcomes import Outcomes


@dataclass(frozen=True)
class Fit:
    classifier: Classifier  # over the seen classes, from the sample
    settings: Settings
    folds: list[FittedFold]
    outcomes: Outcomes  # of all folds' test photos
    rows: np.ndarray  # which photo each outcome is of


def fit(seen: Examples, kind: type[Encoder], seed: int, others: Iterable[Photos] = ()) -> Fit:
    """Given nothing but the seen classes, this cannot learn from any other.

    `others` are the seen classes' photos beyond the sample `seen`. They join the folds' class means, as they will the
    final ones, so that calibration and estimates are those of the published model.
    """
    folds = make_folds(seen, kind.max_folds, seed)
    settings = kind.choose((trial(seen, fold) for fold in folds), seed)
    fitted = []
    for fold in folds:
        encoder = kind.fit(trial(seen, fold).training, settings, seed)
        labels = seen.labels[fold.training]
        classifier = Classifier.of(encoder, Calibration(), seen.features[fold.training], labels, seen.attributes)
        fitted.append(FittedFold(classifier, encoder.embed(seen.features[fold.test]), seen.labels[fold.test]))
    for features, labels in others:
        for number, (fold, each) in enumerate(zip(folds, fitted, strict=True)):
            rows = ~fold.held_out[labels]
            classifier = each.classifier.extended(seen.attributes, features[rows], labels[rows])
            fitted[number] = replace(each, classifier=classifier)
    calibration = calibrate(fitted, seed)
    everything = torch.arange(len(seen.labels), device=seen.labels.device)
    encoder = kind.fit(subset(seen, everything, teachable(seen)), settings, seed)
    return Fit(
        Classifier.of(encoder, calibration, seen.features, seen.labels, seen.attributes),
        settings,
        fitted,
        Outcomes.join([fold.outcomes(calibration) for fold in fitted]),
        torch.cat([fold.test for fold in folds]).cpu().numpy(),
    )


def estimate_zero_shot(fit: Fit, unseen: Tensor) -> dict[str, float | None]:
    """The accuracy to expect among classes of which there is no photo at all.

    A choice among ten is harder than one among three. So each held-out photo meets as many rivals as a photo
    of an unseen class will, drawn from the other held-out classes and the unseen ones (n_unseen, n_attribute).
    """
    chances, labels, n_way = [], [], len(unseen)
    for fold in fit.folds:
        classifier, embeddings = fold.calibrated(fit.classifier.calibration)
        held_out = ~classifier.seen
        rows = held_out[fold.labels]
        n_way = len(unseen) if len(unseen) > 1 else int(held_out.sum()) + len(unseen)
        if n_way < 2:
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
