"""The one fit: choose, weigh and calibrate on folds of the seen classes, then fit on all of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from zsl.encoders import Trial, is_described
from zsl.registry import BACKBONE, MIDDLE, VLM
from zsl.sampling import spread
from zsl.zero_shot.bursts import find_bursts
from zsl.zero_shot.calibration import FittedFold, balance, calibrate
from zsl.zero_shot.classifier import Calibration, Classifier
from zsl.zero_shot.evidence import Evidence, Recipe
from zsl.zero_shot.evidence_weights import learn_weights, of_photos
from zsl.zero_shot.folds import Fold, Seen, make_folds
from zsl.zero_shot.guess import Guess
from zsl.zero_shot.outcomes import Outcomes
from zsl.zero_shot.pile import MAX_PHOTOS, Lesson, Pile
from zsl.zero_shot.spaces import Views, rows_of

MAX_RIVALS = 2000
CLASSES_FOR_FULL_TRUST = 20
MIN_SEEN = 2  # One class's photos say nothing of what tells classes apart.

Photos = tuple[Views, Tensor]  # and their labels (n_photo,)


@dataclass(frozen=True)
class Start:
    """The model before any photo, and how far the folds may move it.

    A few seen classes among many cannot show how their photos draw those of their lookalikes. What is learnt from
    them counts in proportion, until there are 20 or half of all classes.
    """

    weights: Tensor  # (2, n_term), the terms' priors
    unfitted: Tensor  # (2, n_term), the weights before any photo
    trust: float

    @classmethod
    def of(cls, evidence: Evidence, n_seen: int, n_class: int, names_are_codes: bool) -> Self:
        terms, prior = evidence.terms.values(), evidence.weights
        unfitted = prior * prior.new_tensor([not term.needs_photos for term in terms])
        if names_are_codes:
            unfitted = prior.new_tensor([term.weight_for_codes for term in terms]).expand(2, -1)
        trust = min(1, n_seen / min(CLASSES_FOR_FULL_TRUST, n_class / 2)) if evidence.terms else 1
        return cls(prior, unfitted, trust)

    def toward(self, weights: Tensor, calibration: Calibration) -> tuple[Tensor, Calibration]:
        """What scores `trust` of the way from the descriptions alone to these."""
        if self.trust == 1:
            return weights, calibration
        factor = self.trust * calibration.inverse_temperature
        mixed = (1 - self.trust) * self.unfitted + factor * weights
        return mixed, replace(calibration, inverse_temperature=1.0, seen_penalty=factor * calibration.seen_penalty)


@dataclass(frozen=True)
class Fit:
    """With a pile, the classifier and the folds have all learnt from it."""

    classifier: Classifier  # over all classes
    recipe: Recipe  # with the settings that were chosen
    folds: list[FittedFold]  # over the seen classes, then any rivals; none if nothing could be fitted
    start: Start
    sample: Photos
    others: Callable[[], Iterable[Photos]]  # as in `fit`
    training_rows: list[Tensor]  # of the sample, for each fold
    pile: Pile | None = None
    without_pile: "Fit | None" = None
    _refitted: dict[bytes, Lesson] = field(default_factory=dict, init=False)

    def refitted(self, rows: Tensor) -> Classifier:
        """The classifier that these rows of the sample give, with the weights and the calibration as they are.

        A class that has no row among them is an unseen one. The other rows join any pile, without their labels: the
        model is surer of its pile's photos than of later ones, and a threshold must hold for the inbox too.
        """
        if self.pile:
            return self.lesson(rows).classifier
        (views, labels), final = self.sample, self.classifier
        has_rows = labels[rows].bincount(minlength=len(final.seen)) > 0
        seen = Seen(views, labels, final.descriptions).of(has_rows, rows)
        evidence = Evidence.fit(seen, final.descriptions, self.recipe)
        evidence = replace(evidence, weights=final.evidence.weights, guess=final.evidence.guess)
        classifier = Classifier.of(evidence, final.calibration, rows_of(views, rows), labels[rows], final.descriptions)
        for more, of in self.others():
            classifier = classifier.extended(rows_of(more, has_rows[of]), of[has_rows[of]])
        return classifier

    def lesson(self, rows: Tensor) -> Lesson:
        """`refitted`, with its scores for the pile. The small model asks for the same rows, so they are kept."""
        assert self.pile and self.without_pile
        if (key := rows.cpu().numpy().tobytes()) not in self._refitted:
            views, labels = self.sample
            points = self.pile.space(rows_of(views, rows))
            left_out = torch.ones_like(labels, dtype=torch.bool).index_fill(0, rows, False).nonzero()[:, 0]
            unlabelled = rows_of(views, spread(left_out, MAX_PHOTOS))
            self._refitted[key] = self.pile.teach(self.without_pile.refitted(rows), points, labels[rows], unlabelled)
        return self._refitted[key]

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes.join([fold.outcomes(self.classifier.calibration) for fold in self.folds])

    def cross_calibrated(self) -> list[tuple[FittedFold, Tensor]]:
        """Calibrated folds, each with a mask of the test photos that may be scored on it.

        The photos of half the held-out classes meet the weights and the calibration that the other half chose. Those
        of seen classes meet the final ones, as their new photos will: weights from the other half favour that half.
        """
        scored = [(_calibrated(fold, self.classifier.calibration), fold.is_seen) for fold in self.folds]
        for half in (0, 1):
            folds, calibration = self.folds, self.classifier.calibration
            if others := _of_half((self.without_pile or self).folds, 1 - half):
                weights = learn_weights(others, self.start.weights, int(self.classifier.seen.sum()) / 2)
                calibration = balance([fold.with_weights(weights) for fold in others], calibration)
                weights, calibration = self.start.toward(weights, calibration)
                folds = [fold.with_weights(weights) for fold in folds]
            scored += [(_calibrated(fold, calibration), ~fold.is_seen & (fold.labels % 2 == half)) for fold in folds]
        return scored

    def by_names_alone(self) -> list[tuple[FittedFold, Tensor]]:
        """As `cross_calibrated`. Names alone have no calibration."""
        return [(replace(fold, classifier=fold.classifier.by_names_alone()), fold.labels >= 0) for fold in self.folds]


def _calibrated(fold: FittedFold, calibration: Calibration) -> FittedFold:
    return replace(fold, classifier=fold.calibrated(calibration)[0])


def _of_half(folds: list[FittedFold], half: int) -> list[FittedFold]:
    return [fold.only(chosen) for fold in folds if (chosen := fold.labels % 2 == half).any()]


def fit(
    sample: Photos,
    descriptions: Tensor,
    recipe: Recipe,
    others: Callable[[], Iterable[Photos]] = tuple,
    groups: np.ndarray | None = None,
) -> Fit:
    """descriptions: (n_class, n_number), of all classes. Those without photos only compete in the folds.

    `others` gives the seen classes' photos beyond the sample. They join the folds' class means, as they will the
    final ones, so that calibration and estimates are those of the published model. groups: (n_photo,), of the sample.
    """
    views, labels = sample
    is_seen = labels.bincount(minlength=len(descriptions)) > 0
    is_seen &= is_seen.sum() >= MIN_SEEN
    seen, number_among_seen = Seen(views, labels, descriptions).of(is_seen), is_seen.cumsum(0) - 1
    folds = []
    if seen.n_class:
        bursts = find_bursts(next(iter(seen.views.values())), seen.labels, groups)
        folds = make_folds(seen, recipe.encoder.max_folds, recipe.seed, bursts, groups is not None)
    if BACKBONE in views and not recipe.settings:
        trials = (trial_of(seen, fold, len(recipe.phrases)) for fold in folds)
        recipe = replace(recipe, settings=recipe.encoder.choose(trials, recipe.seed))
    evidence, calibration = Evidence.fit(seen, descriptions, recipe), Calibration()
    start, fitted = Start.of(evidence, seen.n_class, len(descriptions), recipe.names_are_codes), []
    weights = start.unfitted
    if folds:
        # Names can draw the photos of any class, so the sheet's other rows compete as they will later.
        rivals = rivals_among(descriptions[~is_seen & is_described(descriptions)]) if VLM in views else descriptions[:0]
        fitted = _fit_folds(seen, rivals, folds, recipe, ((more, number_among_seen[of]) for more, of in others()))
        weights = learn_weights(fitted, start.weights, seen.n_class)
        calibration = calibrate([each.with_weights(weights) for each in fitted], recipe.seed)
        if evidence.terms and not any(each.is_seen.any() for each in fitted):  # The temperature has met no photo term.
            weights = weights.where(
                ~of_photos(evidence.terms.values(), weights), weights / calibration.inverse_temperature
            )
        weights, calibration = start.toward(weights, calibration)
        fitted = [each.with_weights(weights) for each in fitted]
    guess = Guess.fit(views, views[MIDDLE]) if MIDDLE in views and len(labels) else None
    classifier = Classifier.of(
        replace(evidence, weights=weights, guess=guess), calibration, views, labels, descriptions
    )
    for more in others():
        classifier = classifier.extended(*more)
    return Fit(classifier, recipe, fitted, start, sample, others, [fold.training for fold in folds])


def rivals_among(unseen: Tensor) -> Tensor:
    """unseen: (n_unseen, ...). Returns those that compete in the folds."""
    return spread(unseen, MAX_RIVALS)


def trial_of(seen: Seen, fold: Fold, n_attribute: int) -> Trial:
    training = seen.of(~fold.held_out & ~seen.descriptions[:, :n_attribute].isnan().all(1), fold.training)
    return Trial(*(each.examples(BACKBONE, n_attribute) for each in (training, seen.of(fold.held_out, fold.test))))


def _fit_folds(
    seen: Seen, rivals: Tensor, folds: list[Fold], recipe: Recipe, others: Iterable[Photos]
) -> list[FittedFold]:
    fitted, descriptions = [], torch.cat([seen.descriptions, rivals])
    for fold in folds:
        evidence = Evidence.fit(seen.of(~fold.held_out, fold.training), descriptions, recipe)
        training = rows_of(seen.views, fold.training), seen.labels[fold.training]
        classifier = Classifier.of(evidence, Calibration(), *training, descriptions)
        embeddings = evidence.embed(rows_of(seen.views, fold.test))
        fitted.append(FittedFold(classifier, embeddings, seen.labels[fold.test], fold.test))
    for views, labels in others:
        for number, (fold, each) in enumerate(zip(folds, fitted, strict=True)):
            rows = ~fold.held_out[labels]
            fitted[number] = replace(each, classifier=each.classifier.extended(rows_of(views, rows), labels[rows]))
    return fitted
