"""Letting a batch of unlabelled photos refine the prototypes. The constants were chosen on folds of seen classes."""

import torch
from torch import Tensor

from features.errors import ZslError
from zsl.prototypes import prototype_scores
from zsl.zero_shot.classifier import Classifier, mask_out

MAX_SCORES = 10**8
STEPS, PARTS = 5, 6
MIN_PHOTOS_PER_CLASS = 5
# An unlabelled photo counts for less than a labelled one, and mostly for its likeliest class.
PHOTO_WEIGHT, HARDENING = 0.4, 2.0
# Bounds on the squared coefficient of variation of the classes' counts, between which trust in evenness fades.
EVEN, SKEWED = 0.05, 0.12
RARE_SHARE = 0.25
ENOUGH_PHOTOS = 4
BALANCING_MEMORY, SHARES_POWER = 0.7, 0.8


def check_size(n_photo: int, n_class: int, remedy: str) -> None:
    if n_photo * n_class > MAX_SCORES:
        raise ZslError(
            f"`--transductive` holds all scores in memory, and so takes at most {MAX_SCORES // n_class:,} "
            f"photos with {n_class:,} classes. There are {n_photo:,}. {remedy}"
        )


def refined_scores(classifier: Classifier, embeddings: Tensor, allowed: Tensor) -> Tensor:
    """Expectation-maximisation, starting from the classifier's own answers.

    embeddings: (n_photo, dim), from `classifier.embed`. allowed: (n_class,). Returns (n_photo, n_class).
    """
    scores = mask_out(classifier.scores(embeddings), allowed)
    best, guesses = scores.max(-1)
    if len(embeddings) < MIN_PHOTOS_PER_CLASS * len(guesses.unique()):
        return scores
    # A photo is scored by prototypes that the other parts have refined, or it would confirm its own guess.
    # Dealing the parts by score makes them independent of the photos' order.
    parts = [best.argsort()[first::PARTS] for first in range(PARTS)]
    groups = [group for group in (allowed & classifier.seen, allowed & ~classifier.seen) if group.any()]
    evenness = [_evenness(scores.softmax(-1).sum(0)[group]) for group in groups]
    rarity = _rarity(scores, classifier.seen)
    scores += rarity
    noise = _noise(classifier.n_photos[allowed])
    first_part, power = scores.where(allowed, 0) * noise / 2, SHARES_POWER * (1 - noise) ** 2
    points = embeddings / classifier.scale
    offsets = torch.zeros_like(scores[0])
    for _ in range(STEPS):
        for group, even in zip(groups, evenness, strict=True):
            _adjust_offsets(offsets, scores, group, even, power)
        shares = PHOTO_WEIGHT * (HARDENING * (scores + offsets)).softmax(-1)
        counts = classifier.n_photos + shares.sum(0)
        sums = classifier.means * classifier.n_photos[:, None] + shares.T @ points
        for rows in parts:
            others = counts - shares[rows].sum(0)
            means = (sums - shares[rows].T @ points[rows]) / others.clamp(min=1e-3)[:, None]
            table = classifier.blend(others.clamp(min=1e-3), means)
            refined = mask_out(prototype_scores(embeddings[rows], *table), allowed) + rarity
            scores[rows] = first_part[rows] + (1 - noise / 2) * refined
    return scores + offsets


def _noise(n_photos: Tensor) -> float:
    """From 0 to 1, how far the prototypes rest on too few photos. n_photos: (n_class,).

    Their guesses are uneven by their own fault, and refining would feed on that.
    """
    seen = n_photos[n_photos > 0]
    lack = max(0, ENOUGH_PHOTOS - int(seen.median())) / (ENOUGH_PHOTOS - 1) if len(seen) else 0
    return lack * len(seen) / len(n_photos)


def _rarity(scores: Tensor, seen: Tensor) -> Tensor:
    """(n_class,) a handicap on the seen or the unseen classes, if the batch has few of their photos or none.

    Without it, an absent class would move onto the odd photos of the others. scores: (n_photo, n_class).
    """
    of_seen, share = scores.softmax(-1)[:, seen].sum(1).clamp(1e-6, 1 - 1e-6), scores.new_tensor(0.5)
    for _ in range(50):
        share = (share * of_seen / (share * of_seen + (1 - share) * (1 - of_seen))).mean()
    return (share.where(seen, 1 - share).clamp(min=1e-3) / RARE_SHARE).log().clamp(max=0)


def _evenness(counts: Tensor) -> float:
    """1 if the first guesses spread over the classes as a balanced batch's would, down to 0 for a skewed one."""
    spread = float(counts.var(correction=0) / counts.mean().square().clamp(min=1e-12))
    return min(1, max(0, (SKEWED - spread) / (SKEWED - EVEN)))


def _adjust_offsets(offsets: Tensor, scores: Tensor, group: Tensor, evenness: float, power: float) -> None:
    """In an even batch, a class that draws too many photos is wrong and is held back. In a skewed one, it is common.

    offsets, group: (n_class,). scores: (n_photo, n_class).
    """
    for _ in range(3):
        counts = (scores + offsets).softmax(-1).sum(0)[group] + 1
        excess = (counts / counts.mean()).log()
        offsets[group] = (power * excess).lerp(BALANCING_MEMORY * offsets[group] - excess, evenness)
