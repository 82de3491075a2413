"""Dealing photos into parts, and samples that bound the work on a large catalogue and leave a small one whole."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


def rows_by_value(values: Iterable[str]) -> dict[str, list[int]]:
    """The rows that have each value, in the order in which the values first come."""
    rows = defaultdict(list)
    for row, value in enumerate(values):
        rows[value].append(row)
    return dict(rows)


def places_in_class(
    labels: np.ndarray, generator: np.random.Generator, leaders: np.ndarray | None = None
) -> np.ndarray:
    """Each photo's place in a shuffle of its class, where it follows the photo that `leaders` names. All (n_photo,)."""
    keys = generator.random(len(labels))
    order = np.lexsort((keys if leaders is None else keys[leaders], labels))
    return order.argsort() - np.searchsorted(labels[order], labels)


def even_sample(labels: np.ndarray, most: int, min_per_class: int, seed: int) -> np.ndarray:
    """A mask (n_photo,) of at most `most` photos, for which the largest classes give way first.

    No class is cut below `min_per_class`, even if the sample is then larger.
    """
    if len(labels) <= most:
        return np.ones(len(labels), bool)
    counts = np.bincount(labels)
    cap = bisect_right(range(counts.max()), most, key=lambda cap: counts.clip(max=cap).sum()) - 1
    return places_in_class(labels, np.random.default_rng(seed)) < max(cap, min_per_class)


def spread(rows: "Tensor", most: int) -> "Tensor":
    """At most `most` of the rows, at even steps. rows: (n, ...)."""
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


def apart(numbers: np.ndarray) -> np.ndarray:
    """Groups (n_photo,), with one of its own for each photo that has −1."""
    return np.where(numbers < 0, numbers.max(initial=0) + (numbers < 0).cumsum(), numbers)


def deal(labels: np.ndarray, groups: np.ndarray, n_part: int, generator: np.random.Generator) -> np.ndarray:
    """A part for each photo, the same for a whole group, with each class spread evenly. All arrays: (n_photo,)."""
    groups, order = np.unique(groups, return_inverse=True)[1], groups.argsort(stable=True)
    members, counts = np.split(labels[order], np.bincount(groups).cumsum()[:-1]), np.bincount(labels)
    shares, sizes, parts = np.zeros((len(counts), n_part)), np.zeros(n_part), np.zeros(len(members), int)
    for group in generator.permutation(len(members)):
        own = members[group]
        parts[group] = part = np.lexsort((sizes, shares[own].sum(0)))[0]
        np.add.at(shares[:, part], own, 1 / counts[own])
        sizes[part] += len(own)
    return parts[groups]


def without_whole_classes(chosen: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A class keeps its photos if all of them are in the mask `chosen` (n_photo,)."""
    return chosen & (np.bincount(labels, chosen) < np.bincount(labels))[labels]
