"""Folds in which some seen classes play unseen."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from zsl.encoders import Examples, Trial
from zsl.sampling import places_in_class
from zsl.zero_shot.classifier import is_described

N_FOLDS = 5
# A small catalogue is shuffled again and again until about this many classes have been held out.
WANTED_HELD_OUT = 60
MAX_TEST_PHOTOS_PER_CLASS, MIN_TEST_PHOTOS_PER_CLASS = 60, 5
MAX_TEST_PHOTOS_PER_FOLD, MAX_SCORES_PER_FOLD = 5000, 2**24


@dataclass(frozen=True)
class Fold:
    held_out: Tensor  # (n_class,) whether the class plays unseen
    training: Tensor  # rows of photos: most of those of the other classes
    test: Tensor  # rows of photos: the rest of those, and the held-out classes'


def make_folds(seen: Examples, most: int, seed: int, bursts: np.ndarray | None = None) -> list[Fold]:
    """The photos of one of the `bursts`, from `find_bursts`, stay on one side of each fold."""
    chance = np.random.default_rng(seed)
    labels = seen.labels.cpu().numpy()
    bursts = np.arange(len(labels)) if bursts is None else bursts
    counts = np.bincount(labels)
    folds = []
    for number, classes in enumerate(_held_out_classes(is_described(seen.attributes).cpu().numpy(), chance)[:most]):
        if number % N_FOLDS == 0:
            places = places_in_class(labels, chance, bursts)
        held_out = np.isin(np.arange(seen.n_class), classes)
        # A fifth of each class, another in each fold; at least one photo, but never the only one.
        fifth = np.where(counts > 1, np.maximum(1, counts // N_FOLDS), 0)
        place = (places - number * fifth[labels]) % counts[labels]
        spared = place[bursts] < fifth[labels]
        spared = held_out[labels] | (spared & (np.bincount(labels, spared) < counts)[labels])
        parts = held_out, np.flatnonzero(~spared), _test_rows(spared, place, labels, chance)
        folds.append(Fold(*(torch.as_tensor(part, device=seen.labels.device) for part in parts)))
    return folds


def _test_rows(spared: np.ndarray, place: np.ndarray, labels: np.ndarray, chance: np.random.Generator) -> np.ndarray:
    """Not too many of the spared photos: fewer of each class, and then fewer classes. All arrays: (n_photo,)."""
    n_class = labels.max() + 1
    most, cap = min(MAX_TEST_PHOTOS_PER_FOLD, MAX_SCORES_PER_FOLD // n_class), MAX_TEST_PHOTOS_PER_CLASS
    while cap > MIN_TEST_PHOTOS_PER_CLASS and (spared & (place < cap)).sum() > most:
        cap -= 1
    rows = np.flatnonzero(spared & (place < cap))
    if len(rows) <= most:
        return rows
    turn = chance.permutation(n_class)[labels[rows]]
    return rows[turn < np.sort(turn)[most]]


def _held_out_classes(described: np.ndarray, chance: np.random.Generator) -> list[np.ndarray]:
    classes = np.flatnonzero(described)
    # Telling classes apart takes two, and so does learning from them.
    if len(classes) < 3:
        return [classes[:0]] * N_FOLDS
    size = min(max(2, -(-len(classes) // N_FOLDS)), len(classes) - 2)
    groups: list[np.ndarray] = []
    for _ in range(-(-WANTED_HELD_OUT // len(classes))):
        groups += list(np.resize(chance.permutation(classes), (-(-len(classes) // size), size)))
    return groups


def subset(seen: Examples, rows: Tensor, classes: Tensor) -> Examples:
    """Those of `rows` that belong to `classes`, a mask (n_class,), with the classes numbered anew."""
    rows = rows[classes[seen.labels[rows]]]
    return Examples(seen.features[rows], (classes.cumsum(0) - 1)[seen.labels[rows]], seen.attributes[classes])


def teachable(seen: Examples) -> Tensor:
    """(n_class,) the classes that an encoder learns from: the described ones, or all if there is no sheet."""
    described = is_described(seen.attributes)
    return described | ~described.any()


def trial(seen: Examples, fold: Fold) -> Trial:
    training = subset(seen, fold.training, teachable(seen) & ~fold.held_out)
    return Trial(training, subset(seen, fold.test, fold.held_out))
