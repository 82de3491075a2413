"""Samples that bound the work on a large catalogue, and leave a small one whole."""

from bisect import bisect_right

import numpy as np
import torch
from torch import Tensor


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


def spread(rows: Tensor, most: int) -> Tensor:
    """At most `most` of the rows, at even steps. rows: (n, ...)."""
    return rows if len(rows) <= most else rows[torch.arange(most, device=rows.device) * len(rows) // most]
