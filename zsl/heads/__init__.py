"""Heads: from a few examples of each class to scores for the queries.

A head is a function `score(task) -> (n_episode, n_query, n_way)`. A new one is a file here and a line in
`zsl.registry`.
"""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Task:
    """A batch of episodes, embedded."""

    n_way: int
    support: Tensor  # (n_episode, n_support, dim)
    support_labels: Tensor  # (n_support,)
    queries: Tensor  # (n_episode, n_query, dim)
    priors: Tensor | None  # (n_episode, n_way, dim), the points that the attributes predict
    prior_weight: float  # how many photos a prior is worth
