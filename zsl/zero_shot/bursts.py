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


def find_bursts(features: Tensor, labels: Tensor) -> np.ndarray:
    """For each photo, the row of the first photo of its burst. features: (n_photo, n_feature). Returns (n_photo,)."""
    classes = labels.argsort(stable=True).split(labels.bincount().tolist())
    groups = [part for rows in classes for part in rows.split(MAX_COMPARED) if len(part) > 1]
    if not groups:
        return np.arange(len(labels))
    # Twice the variance is the mean squared distance between two photos.
    spreads = torch.stack([2 * features[rows].var(0).sum() for rows in groups])
    usual = spreads.mean().minimum(2 * spreads.median())  # A stray photo must not make bursts of all tight classes.
    pairs = []
    for rows in groups:
        centred = features[rows] - features[rows[0]]
        pairs.append(rows[(squared_euclidean(centred, centred) < NEAR * usual).triu(1).nonzero()])
    first, second = torch.cat(pairs).T.cpu().numpy()
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(labels), len(labels)))
    _, first_rows, bursts = np.unique(connected_components(links, directed=False)[1], True, True)
    return first_rows[bursts]
