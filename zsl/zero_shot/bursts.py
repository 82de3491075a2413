"""Finding photos of a class that are nearly the same, such as those of a burst."""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from zsl.prototypes import squared_euclidean

# Of the usual squared distance within a class. Under 1% of photos that were taken apart have a neighbour this near.
NEAR = 0.2
MAX_COMPARED = 4000  # A larger class is searched in parts.


def find_bursts(features: Tensor, labels: Tensor, groups: np.ndarray | None = None) -> np.ndarray:
    """For each photo, the row of the first photo of its burst. Each of the `groups` counts as one burst.

    features: (n_photo, n_feature). labels, groups: (n_photo,). Returns (n_photo,).
    """
    groups = np.arange(len(labels)) if groups is None else groups
    _, first_rows, groups = np.unique(groups, True, True)
    classes = labels.argsort(stable=True).split(labels.bincount().tolist())
    parts = [part for rows in classes for part in rows.split(MAX_COMPARED) if len(part) > 1]
    if not parts:
        return first_rows[groups]
    # Twice the variance is the mean squared distance between two photos.
    spreads = torch.stack([2 * features[rows].var(0).sum() for rows in parts])
    usual = spreads.mean().minimum(2 * spreads.median())  # A stray photo must not make bursts of all tight classes.
    pairs = []
    for rows in parts:
        centred = features[rows] - features[rows[0]]
        pairs.append(rows[(squared_euclidean(centred, centred) < NEAR * usual).triu(1).nonzero()])
    near = torch.cat(pairs).cpu().numpy()
    near = near[(np.bincount(groups)[groups[near]] == 1).all(1)]  # A few near-copies must not make all sites one.
    first, second = np.c_[near.T, [np.arange(len(labels)), first_rows[groups]]]
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(labels), len(labels)))
    _, first_rows, bursts = np.unique(connected_components(links, directed=False)[1], True, True)
    return first_rows[bursts]
