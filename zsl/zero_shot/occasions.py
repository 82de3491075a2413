"""Which labelled photos may be of one occasion, and so must not test each other.

The fit keeps near-copies together. A figure needs more care: two frames of one film flatter it, also when they differ.
"""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from zsl.prototypes import squared_euclidean
from zsl.registry import outputs_among
from zsl.zero_shot.spaces import Views

# Of the usual squared distance within a class, with one model and with two. About one in twenty photos that were taken
# apart has a neighbour this near.
NEAR, NEAR_IN_BOTH = 0.3, 0.4
MAX_COMPARED = 2000  # A larger class is searched in parts.


def occasions(views: Views, labels: Tensor, groups: np.ndarray, events: np.ndarray, is_alone: np.ndarray) -> np.ndarray:
    """Numbers (n_photo,) that join the `groups`, the `events`, and a photo that `is_alone` to a close neighbour.

    All but the views are (n_photo,). An event is a text, and "" is none.
    """
    rows = np.arange(len(groups))
    links = [(rows, _first_alike(groups)), (rows, np.where(events == "", rows, _first_alike(events)))]
    links.append(_close_neighbours(views, labels, torch.as_tensor(is_alone, device=labels.device)))
    first, second = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(rows), len(rows)))
    return connected_components(graph, directed=False)[1].astype(int)


def _first_alike(values: np.ndarray) -> np.ndarray:
    _, firsts, places = np.unique(values, return_index=True, return_inverse=True)
    return firsts[places]


def _close_neighbours(views: Views, labels: Tensor, is_alone: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and for each the row of its nearest photo of the same class. Nearest ones alone make no long chains."""
    features = list(outputs_among(views).values())
    scales = [each.var(0, correction=0).sum().clamp(min=1e-12).sqrt() for each in features]
    order = is_alone.nonzero()[:, 0]
    classes = order[labels[order].argsort(stable=True)].split(labels[order].bincount().tolist()) if len(order) else ()
    found = []
    for rows in (part for own in classes for part in own.split(MAX_COMPARED) if len(part) > 1):
        points = torch.cat([(each[rows] - each[rows[0]]) / s for each, s in zip(features, scales, strict=True)], 1)
        distances = squared_euclidean(points, points)
        mean = distances.sum() / (len(rows) * (len(rows) - 1))
        nearest = distances.fill_diagonal_(torch.inf).min(1)
        found.append((rows, rows[nearest.indices], nearest.values, mean.expand(len(rows))))
    if not found:
        return np.zeros(0, int), np.zeros(0, int)
    rows, neighbours, distances, own = map(torch.cat, zip(*found, strict=True))
    # A few photos do not show their class's spread, and a tight class's photos are all close by the others' measure.
    usual = own.median()
    usual = own.minimum(usual).where(labels.bincount()[labels[rows]] > 4, usual)
    is_close = distances < (NEAR_IN_BOTH if len(features) > 1 else NEAR) * usual
    return rows[is_close].cpu().numpy(), neighbours[is_close].cpu().numpy()
