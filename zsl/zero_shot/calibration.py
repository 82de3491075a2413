"""Calibrating on folds: the prior strength, the seen penalty and the temperature."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from zsl.episodes import draw_episodes
from zsl.prototypes import class_means, prototype_loss, prototype_scores
from zsl.zero_shot import metrics
from zsl.zero_shot.classifier import Calibration, Classifier
from zsl.zero_shot.outcomes import Outcomes

PRIOR_WEIGHTS = (0.1, 0.2, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 3.0, 4.5, 7.0, 10.0)
EPISODES_PER_FOLD = 12
# Penalties whose harmonic mean is this close to the best count as equally good, and their middle is taken.
HARMONIC_TOLERANCE = 0.01
# Weighed terms lean further toward seen classes in the final fit, which has more of them and of their photos.
PLACE_WITH_TERMS = 0.8  # among those penalties, in place of the middle
MAX_SCORES_JOINED = 2**22


@dataclass(frozen=True)
class FittedFold:
    """A model fitted without the fold's held-out classes, which are its unseen ones, and its test photos."""

    classifier: Classifier
    embeddings: Tensor  # (n_photo, dim) in the evidence's space
    labels: Tensor  # (n_photo,)
    rows: Tensor  # (n_photo,) which of the seen photos these are

    @property
    def is_seen(self) -> Tensor:
        """(n_photo,) whether each one's class has photos in this fold."""
        return self.classifier.seen[self.labels]

    def only(self, chosen: Tensor) -> Self:
        """With the test photos in the mask `chosen` (n_photo,)."""
        return replace(self, embeddings=self.embeddings[chosen], labels=self.labels[chosen], rows=self.rows[chosen])

    def calibrated(self, calibration: Calibration) -> tuple[Classifier, Tensor]:
        """The classifier, and the test photos in the space of its prototypes."""
        classifier = self.classifier.calibrated(**asdict(calibration))
        return classifier, self.embeddings * classifier.scale

    def with_weights(self, weights: Tensor) -> Self:
        evidence = replace(self.classifier.evidence, weights=weights)
        return replace(self, classifier=replace(self.classifier, evidence=evidence)) if evidence.terms else self

    def outcomes(self, calibration: Calibration) -> Outcomes:
        return Outcomes.of(*self.calibrated(calibration), self.labels)


def calibrate(folds: Sequence[FittedFold], seed: int) -> Calibration:
    calibration = Calibration(scatter=_scatter(folds))
    return balance(folds, replace(calibration, prior_weight=_prior_weight(folds, seed)))


def balance(folds: Sequence[FittedFold], calibration: Calibration) -> Calibration:
    """Set the seen penalty and the temperature, and keep the rest."""
    calibration = replace(calibration, seen_penalty=0.0, inverse_temperature=1.0)
    calibration = replace(calibration, seen_penalty=_seen_penalty(folds, calibration))
    return replace(calibration, inverse_temperature=_inverse_temperature(folds, calibration))


def _scatter(folds: Sequence[FittedFold]) -> float:
    """From photos that the encoder was not fitted on: those that it was fitted on lie closer together."""
    estimates = []
    for fold in folds:
        classifier, labels = fold.classifier, fold.labels
        counts = torch.where(classifier.seen, classifier.n_photos, labels.bincount(minlength=len(classifier.seen)))
        own_means = class_means(fold.embeddings, labels, len(counts))
        distances = (fold.embeddings - classifier.means.where(classifier.seen[:, None], own_means)[labels]).square()
        # A mean of n other photos lies further away than the true mean, and one that includes the photo nearer.
        inflation = 1 + torch.where(classifier.seen, 1, -1)[labels] / counts[labels]
        estimates.append((distances.sum(-1) / inflation)[inflation > 0])
    return float(torch.cat(estimates).mean().nan_to_num(0))


def _prior_weight(folds: Sequence[FittedFold], seed: int) -> float:
    """The weight with the lowest loss in one-shot episodes over the held-out classes."""
    # The seen penalty is set where classes rest on the photos that they have. Were that a small share, the penalty
    # would be a large one, and would crush any class that is given more photos later.
    n_photos = torch.cat([fold.classifier.n_photos[fold.classifier.seen] for fold in folds])
    weights = [weight for weight in PRIOR_WEIGHTS if weight <= n_photos.median()]
    scores: list[list[Tensor]] = [[] for _ in weights]
    labels = []
    for fold in folds:
        rows = ~fold.is_seen
        counts = fold.labels[rows].bincount()
        if (n_way := min(50, int((counts > 1).sum()))) < 2:
            continue
        n_query = min(10, int(counts[counts > 1].min()) - 1)
        embeddings, candidates = (
            fold.embeddings[rows],
            [fold.classifier.calibrated(prior_weight=w) for w in weights],
        )
        for batch in draw_episodes(fold.labels[rows], n_way, 1, n_query, EPISODES_PER_FOLD, seed):
            labels.append(batch.query_labels.repeat(len(batch.classes)))
            queries = embeddings[batch.queries]
            for each, candidate in zip(scores, candidates, strict=True):
                table = candidate.episode_table(batch.classes, embeddings[batch.support], n_shot=1)
                each.append(prototype_scores(queries, *table).flatten(end_dim=1))
    if not labels:
        return Calibration.prior_weight
    losses = [best_inverse_temperature(list(zip(each, labels, strict=True)))[1] for each in scores]
    return weights[losses.index(min(losses))]


def _seen_penalty(folds: Sequence[FittedFold], calibration: Calibration) -> float:
    """Calibrated stacking (Chao et al., 2016), for the best harmonic mean."""
    outcomes = [fold.outcomes(calibration) for fold in folds]
    shares = [
        fold.calibrated(calibration)[0].photo_share.cpu().numpy()[each.best_seen]
        for fold, each in zip(folds, outcomes, strict=True)
    ]
    curve = metrics.trade_off(Outcomes.join(outcomes), np.concatenate(shares))
    if curve is None:
        return 0.0
    harmonic = metrics.harmonic_mean(curve.seen, curve.unseen)
    good = np.flatnonzero(harmonic >= harmonic.max() - HARMONIC_TOLERANCE)
    # Each point of the curve holds until the next one's penalty.
    lowest, highest = curve.penalty[np.clip([good[0], good[-1] + 1], 1, len(harmonic) - 1)]
    return float(lowest + (highest - lowest) * (PLACE_WITH_TERMS if folds[0].classifier.evidence.terms else 0.5))


def _inverse_temperature(folds: Sequence[FittedFold], calibration: Calibration) -> float:
    problems = []
    for fold in folds:
        classifier, embeddings = fold.calibrated(calibration)
        scores, unseen = classifier.scores(embeddings), ~classifier.seen
        if len(scores):
            problems.append((scores, fold.labels))
        if unseen.sum() > 1 and (rows := unseen[fold.labels]).any():
            problems.append((scores[rows][:, unseen], (unseen.cumsum(0) - 1)[fold.labels[rows]]))
    # With nothing to test, the terms keep their own scale, and bare distances between unit vectors get a usual one.
    untested = 1.0 if folds[0].classifier.evidence.terms else 10.0
    return best_inverse_temperature(problems)[0] if problems else untested


def best_inverse_temperature(problems: Sequence[tuple[Tensor, Tensor]]) -> tuple[float, float]:
    """The factor on the scores that gives the lowest prototype loss, and that loss.

    problems: pairs of scores (n_query, n_way) and labels (n_query,).
    """
    problems = _joined(problems)
    spread = float(torch.cat([scores.std(-1) for scores, _ in problems]).mean().clamp(min=1e-12))
    n_query = sum(len(labels) for _, labels in problems)

    def loss(log_factor: float) -> float:
        factor = math.exp(log_factor) / spread
        total = sum(len(labels) * prototype_loss(factor * scores, labels) for scores, labels in problems)
        # One imagined mistake keeps a faultless validation from taking the temperature to zero.
        return (float(total) + factor * spread) / n_query

    best = minimize_scalar(loss, bounds=(-4, 5), method="bounded", options={"xatol": 0.005})
    return math.exp(best.x) / spread, float(best.fun)


def _joined(problems: Sequence[tuple[Tensor, Tensor]]) -> Sequence[tuple[Tensor, Tensor]]:
    """Small problems of one width as one, whose loss takes a fraction of the time."""
    if sum(scores.numel() for scores, _ in problems) > MAX_SCORES_JOINED:
        return problems
    widths = sorted({scores.shape[1] for scores, _ in problems})
    groups = ([each for each in problems if each[0].shape[1] == width] for width in widths)
    return [(torch.cat([each[0] for each in group]), torch.cat([each[1] for each in group])) for group in groups]
