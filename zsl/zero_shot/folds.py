"""Folds in which some seen classes play unseen."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from zsl.encoders import Examples, is_described
from zsl.sampling import deal, places_in_class, without_whole_classes
from zsl.zero_shot.spaces import Views, rows_of

N_FOLDS = 5
# A small catalogue is shuffled again and again until about this many classes have been held out.
WANTED_HELD_OUT = 60
ENOUGH_HELD_OUT = 300  # after which a large catalogue needs no further fold
MAX_TEST_PHOTOS_PER_CLASS, MIN_TEST_PHOTOS_PER_CLASS = 60, 5
MAX_TEST_PHOTOS_PER_FOLD, MAX_SCORES_PER_FOLD = 5000, 2**24


@dataclass(frozen=True)
class Seen:
    """Photos of some classes."""

    views: Views
    labels: Tensor  # (n_photo,)
    descriptions: Tensor  # (n_class, n_number): the attributes, then any texts' vectors

    @property
    def n_class(self) -> int:
        return len(self.descriptions)

    def of(self, classes: Tensor, rows: Tensor | None = None) -> "Seen":
        """The photos, or those of `rows`, that belong to a mask of `classes`, with the classes numbered anew."""
        is_kept = classes[self.labels]
        kept = rows[is_kept[rows]] if rows is not None else slice(None) if is_kept.all() else is_kept
        return Seen(rows_of(self.views, kept), (classes.cumsum(0) - 1)[self.labels[kept]], self.descriptions[classes])

    def examples(self, view: str, n_attribute: int) -> Examples:
        return Examples(self.views[view], self.labels, self.descriptions[:, :n_attribute])


@dataclass(frozen=True)
class Fold:
    held_out: Tensor  # (n_class,) whether the class plays unseen
    training: Tensor  # rows of photos: most of those of the other classes
    test: Tensor  # rows of photos: the rest of those, and the held-out classes'


def make_folds(
    seen: Seen, most: int, seed: int, bursts: np.ndarray | None = None, is_grouped: bool = False
) -> list[Fold]:
    """The photos of one of the `bursts` (n_photo,), from `find_bursts`, stay on one side of each fold.

    A class that this would leave with no photo to learn from, or none to test, is excepted.
    """
    generator = np.random.default_rng(seed)
    labels = seen.labels.cpu().numpy()
    bursts = np.arange(len(labels)) if bursts is None else bursts
    counts = np.bincount(labels)
    folds = []
    for number, classes in enumerate(
        _held_out_classes(is_described(seen.descriptions).cpu().numpy(), generator)[:most]
    ):
        if number % N_FOLDS == 0:
            places = places_in_class(labels, generator, None if is_grouped else bursts)
            dealt = deal(labels, bursts, N_FOLDS, generator) if is_grouped else None
        held_out = np.isin(np.arange(seen.n_class), classes)
        # A fifth of each class, another in each fold; at least one photo, but never the only one.
        fifth = np.where(counts > 1, np.maximum(1, counts // N_FOLDS), 0)
        place = (places - number * fifth[labels]) % counts[labels]
        # Groups may be large and span classes, so they are dealt out whole.
        chosen = place[bursts] < fifth[labels] if dealt is None else dealt == number % N_FOLDS
        spared = held_out[labels] | without_whole_classes(chosen, labels)
        beside_training = held_out[labels] & np.isin(bursts, bursts[~spared])
        tested = spared & ~without_whole_classes(beside_training, labels)
        place = place if dealt is None else places_in_class(labels * 2 + tested, generator)
        parts = held_out, np.flatnonzero(~spared), _test_rows(tested, place, labels, generator)
        folds.append(Fold(*(torch.as_tensor(part, device=seen.labels.device) for part in parts)))
    return folds


def _test_rows(spared: np.ndarray, place: np.ndarray, labels: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Not too many of the spared photos: fewer of each class, and then fewer classes. All arrays: (n_photo,)."""
    n_class = labels.max() + 1
    most, cap = min(MAX_TEST_PHOTOS_PER_FOLD, MAX_SCORES_PER_FOLD // n_class), MAX_TEST_PHOTOS_PER_CLASS
    while cap > MIN_TEST_PHOTOS_PER_CLASS and (spared & (place < cap)).sum() > most:
        cap -= 1
    rows = np.flatnonzero(spared & (place < cap))
    if len(rows) <= most:
        return rows
    order = generator.permutation(n_class)[labels[rows]]
    return rows[order < np.sort(order)[most]]


def _held_out_classes(described: np.ndarray, generator: np.random.Generator) -> list[np.ndarray]:
    classes = np.flatnonzero(described)
    # Telling classes apart takes two, and so does learning from them.
    if len(classes) < 3:
        return [classes[:0]] * N_FOLDS
    size = min(max(2, -(-len(classes) // N_FOLDS)), len(classes) - 2)
    groups: list[np.ndarray] = []
    for _ in range(-(-WANTED_HELD_OUT // len(classes))):
        groups += list(np.resize(generator.permutation(classes), (-(-len(classes) // size), size)))
    return groups[: -(-ENOUGH_HELD_OUT // size)]
