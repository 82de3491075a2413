"""Guessing the classes of unlabelled photos, and what those guesses add to each class's scores.

docs/evidence/unlabelled.md has the method.
Its constants were chosen on validation photos of dogs, signs, weeds and CUB.
"""

from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zsl.zero_shot.spaces import Linear

ROUNDS = 6
LABEL_WEIGHT = 1.5  # in guesses
BALANCING = 0.6  # how far a round moves the offsets toward equal shares
N_NEIGHBOURS = 3
# Bounds on the neighbours' agreement under equal shares, relative to their agreement under free ones.
UNEVEN, EVEN = 0.93, 0.98
# That test needs some photos of each class. Among few classes, even a part of a class is a tight cluster.
FEWEST_PER_CLASS, ENOUGH_PER_CLASS, ENOUGH_CLASSES = 3, 6, 30
COSINES_PER_BATCH = 2**22


@dataclass(frozen=True)
class Boldness:
    """How far guesses are followed."""

    strength: float  # the weight of a photo's cosine to the mean of many photos
    photos_for_half: float  # the photos in a mean that has half that weight
    hardness: float  # the factor on the scores from which the guesses are made
    shares_power: float  # how far a class gains by being common
    labels_again: float  # how far the labelled photos, which the first scores hold already, count once more

    def toward(self, other: "Boldness", share: float) -> "Boldness":
        return Boldness(*(a + share * (b - a) for a, b in zip(astuple(self), astuple(other), strict=True)))

    def weights(self, counts: Tensor, labelled: Tensor) -> Tensor:
        """What the cosine to a mean of so many guesses and labelled photos counts for. Both: (..., n_class)."""
        return self.strength * (counts + self.labels_again * labelled) / (counts + labelled + self.photos_for_half)


# For an uneven pile, and for an even one. In an uneven pile, the few photos that a class draws may all be its
# lookalikes', and later photos may be of the classes that it lacks.
FOR_LATER_PHOTOS = Boldness(7, 12, 0.7, 0.07, 0), Boldness(12, 0.1, 1, 0, 0)
FOR_ITS_OWN_PHOTOS = Boldness(10, 2, 1, 1, 1), Boldness(30, 0.1, 1, 0, 1)


@dataclass(frozen=True)
class Guesses:
    """What a pile says of each class. A class that it lacks keeps the scores that it had, but for its offset."""

    sums: Tensor  # (n_class, dim), of the photos' points, each weighted by its probability of the class
    counts: Tensor  # (n_class,), the sums of those probabilities
    offsets: Tensor  # (n_class,)
    usual_cosine: float  # of a photo to its class
    evenness: float  # from 0 to 1
    boldness: Boldness
    trust: float = 1.0  # from 0 to 1
    sharpness: float = 1.0  # a factor on the whole score, which keeps the probabilities calibrated

    def at(self, classes: list[int]) -> "Guesses":
        return replace(self, sums=self.sums[classes], counts=self.counts[classes], offsets=self.offsets[classes])

    def linear(self, n_photos: Tensor, means: Tensor, classes: Tensor | slice = slice(None)) -> Linear:
        """The scores to add. n_photos: (..., n_way), and means: (..., n_way, dim), are the labelled photos'."""
        sums = self.sums[classes] + LABEL_WEIGHT * n_photos[..., None] * means
        weights = self.trust * self.boldness.weights(self.counts[classes], n_photos)
        bias = self.trust * self.offsets[classes] - weights * self.usual_cosine
        return Linear(weights[..., None] * normalize(sums, dim=-1), bias)


class FirstGuesses(NamedTuple):
    """A pile, as a model without it sees it."""

    points: Tensor  # (n_photo, dim), of unit length
    scores: Tensor  # (n_photo, n_class), minus infinity for a class that is no candidate
    n_photos: Tensor  # (n_class,), of the labelled photos
    means: Tensor  # (n_class, dim), of the labelled photos' points


def settle(
    first: FirstGuesses, evenness: float, ends: tuple[Boldness, Boldness] = FOR_LATER_PHOTOS, balances: bool = True
) -> tuple[Guesses, Tensor]:
    """Expectation-maximisation. Returns the guesses, and what they add to the pile's scores (n_photo, n_class).

    No photo is scored by a mean that it is part of, or it would confirm its own guess.
    """
    points, boldness, is_candidate = first.points, ends[0].toward(ends[1], evenness), first.scores[0].isfinite()
    labelled = LABEL_WEIGHT * first.n_photos
    # A user labels some classes and not others, so each of those two groups is balanced by itself.
    groups = [is_candidate & each for each in (labelled > 0, labelled == 0)]
    added, balance = torch.zeros_like(first.scores), torch.zeros_like(first.scores[0])
    commonness = torch.zeros_like(balance)
    for _ in range(ROUNDS):
        scores = boldness.hardness * (first.scores + added + commonness)
        if balances and evenness:
            balance = balance - BALANCING * _excess(_softmax(scores + balance).sum(0), groups)
        shares = _softmax(scores + evenness * balance)
        sums, counts = shares.T @ points, shares.sum(0)
        cosines = _cosines_without_own(points, shares, sums + labelled[:, None] * first.means)
        usual = cosines.gather(1, shares.argmax(1, keepdim=True)).mean()
        added = boldness.weights((counts - shares).clamp_(min=0), first.n_photos).mul_(cosines.sub_(usual))
        commonness = boldness.shares_power * _excess(counts + 1, [is_candidate])
    offsets = commonness + evenness * balance / boldness.hardness
    return Guesses(sums, counts, offsets, float(usual), evenness, boldness), added + offsets


def evenness_of(first: FirstGuesses) -> float:
    """From 0 to 1, how safely the pile can be taken to hold as many photos of each class.

    Counts cannot tell, since a class that draws few photos may be rare or badly named. But equal shares cut through
    the clusters of an uneven pile, so that fewer photos are guessed as their neighbours are.
    """
    n_class = int(first.scores[0].isfinite().sum())
    most = _ramp(len(first.points) / n_class, FEWEST_PER_CLASS, ENOUGH_PER_CLASS) * _ramp(n_class, 0, ENOUGH_CLASSES)
    if not most:
        return 0.0
    neighbours = _neighbours(first.points)
    equal, free = (
        _agreement((first.scores + settle(first, 1, balances=each)[1]).argmax(1), neighbours) for each in (True, False)
    )
    return most * _ramp(equal / max(free, 1e-3), UNEVEN, EVEN)


def _ramp(value: float, low: float, high: float) -> float:
    return min(1.0, max(0.0, (value - low) / (high - low)))


def _softmax(scores: Tensor) -> Tensor:
    """A CPU takes ten times as long over numbers that underflow."""
    return (scores - scores.amax(1, keepdim=True)).clamp_(min=-30).softmax(1)


def _excess(counts: Tensor, groups: list[Tensor]) -> Tensor:
    """(n_class,) the log of each class's count against the mean of its group. groups: masks (n_class,)."""
    ratios = [((counts + 0.1) / (counts[group].mean() + 0.1)).where(group, 1) for group in groups]
    return torch.stack(ratios).log().sum(0)


def _cosines_without_own(points: Tensor, shares: Tensor, sums: Tensor) -> Tensor:
    """(n_photo, n_class) each photo's cosine to each of the `sums`, less its own share of that sum."""
    products = points @ sums.T
    lengths = (shares * (shares - 2 * products)).add_(sums.square().sum(1)).clamp_(min=0).add_(1e-3)
    return products.sub_(shares).mul_(lengths.rsqrt_())


def _neighbours(points: Tensor) -> Tensor:
    """The rows (n_photo, N_NEIGHBOURS) of each photo's nearest others."""
    parts = points.split(max(1, COSINES_PER_BATCH // len(points)))
    return torch.cat([(part @ points.T).topk(N_NEIGHBOURS + 1).indices[:, 1:] for part in parts])


def _agreement(classes: Tensor, neighbours: Tensor) -> float:
    """Cohen's kappa between the photos' classes (n_photo,) and their neighbours'."""
    by_chance = float((classes.bincount() / len(classes)).square().sum())
    return (float((classes[:, None] == classes[neighbours]).float().mean()) - by_chance) / max(1 - by_chance, 1e-6)
