"""A pile of unlabelled photos, ready to teach any classifier of its catalogue."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from zsl.prototypes import RelativeScorer, class_means, squared_euclidean
from zsl.zero_shot.bursts import NEAR
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.guesses import COSINES_PER_BATCH, FirstGuesses, Guesses, evenness_of, settle
from zsl.zero_shot.pile_space import PileSpace
from zsl.zero_shot.spaces import Views

MIN_PHOTOS = 20  # Fewer teach nothing.
# More photos than these add time and little else.
PHOTOS_PER_CLASS, LEAST_TAKEN, MAX_PHOTOS, MAX_SCORES = 50, 2048, 8192, 2**24


class Lesson(NamedTuple):
    """A classifier that has learnt from a pile. The scores, (n_photo, n_class), are for that pile."""

    classifier: Classifier
    views: Views  # of the pile's photos
    first_scores: Tensor  # before it learnt
    added: Tensor  # at full trust, and without the photo's own guess

    @property
    def guesses(self) -> Guesses:
        assert self.classifier.guesses
        return self.classifier.guesses

    @property
    def scores(self) -> Tensor:
        return self.guesses.sharpness * (self.first_scores + self.guesses.trust * self.added)

    def weighed(self, trust: float, sharpness: float = 1.0) -> "Lesson":
        guesses = replace(self.guesses, trust=trust, sharpness=sharpness)
        return self._replace(classifier=self.classifier.changed(guesses=guesses))


@dataclass(frozen=True)
class Pile:
    views: Views
    space: PileSpace
    points: Tensor  # (n_photo, dim), in that space
    evenness: float | None = None  # None until the pile has been asked; the rest as in `Guesses`
    trust: float = 1.0
    sharpness: float = 1.0

    def teach(self, classifier: Classifier, labelled: Tensor, labels: Tensor, *more: Views) -> Lesson:
        """labelled: (n_labelled, dim), the points in `space` of the classifier's photos. labels: (n_labelled,).

        `more` photos join the pile while the classifier learns. The lesson leaves them out, since the small model
        repeats its teacher on the photos that it is taught on, and those photos are to test it.
        """
        parts, scorer = [self.views, *more], RelativeScorer(*classifier.table)
        scores = torch.cat([scorer(classifier.embed(views)) for views in parts])
        means = class_means(labelled, labels, len(classifier.seen))
        first = FirstGuesses(torch.cat([self.points, *map(self.space, more)]), scores, classifier.n_photos, means)
        guesses, added = settle(first, evenness_of(first) if self.evenness is None else self.evenness)
        evidence = replace(classifier.evidence, pile_space=self.space)
        taught = classifier.changed(evidence=evidence, means=torch.cat([classifier.means, means], 1), guesses=guesses)
        own = slice(len(self.points))
        return Lesson(taught, self.views, scores[own], added[own]).weighed(self.trust, self.sharpness)


def photos_wanted(n_class: int) -> int:
    """The most photos of a pile that a catalogue of this size learns from."""
    return min(max(LEAST_TAKEN, PHOTOS_PER_CLASS * n_class), MAX_PHOTOS, MAX_SCORES // n_class)


def are_new(features: Tensor, guessed: Tensor, events: Tensor, labelled: Tensor) -> Tensor:
    """A mask (n_photo,) that keeps one photo of each burst, and of each event one photo for each guessed class.

    A photo that is nearly the same as a labelled one is not kept, since the label speaks for it.
    features: (n_photo, width). guessed, events: (n_photo,). labelled: (n_labelled, width).
    """
    rows = torch.arange(len(features), device=features.device)
    kinds = (events * (guessed.max() + 1) + guessed).unique(return_inverse=True)[1]
    is_first = torch.zeros_like(rows).scatter_reduce(0, kinds, rows, "amin", include_self=False)[kinds] == rows
    residuals = features - class_means(features, guessed, int(guessed.max()) + 1)[guessed]
    # Twice the variance is the mean squared distance between two photos of a class.
    near = NEAR * 2 * residuals.square().sum() / max(1, len(rows) - len(guessed.unique()))
    centre = features.mean(0)
    every, is_new = torch.cat([labelled, features]) - centre, []
    for part in (rows + len(labelled)).split(max(1, COSINES_PER_BATCH // len(every))):
        first, end = int(part[0]), int(part[-1]) + 1
        is_near = squared_euclidean(every[first:end], every[:end]) <= near
        is_new.append(~is_near.tril(first - 1).any(1))
    return is_first & torch.cat(is_new)
