"""Heads: from a few examples of each class to scores for the queries.

A new head is a file here and a line in `zsl.registry`.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from zsl.prototypes import prototype_loss
from zsl.registry import HEADS


@dataclass(frozen=True)
class Task:
    """A batch of episodes, embedded. Every class has the same number of examples, in the order of the labels."""

    n_way: int
    support: Tensor  # (n_episode, n_way * n_shot, dim)
    support_labels: Tensor  # (n_way * n_shot,)
    queries: Tensor  # (n_episode, n_query, dim)
    # From the examples' means and their number to prototypes and biases that also use the classes' descriptions.
    blend: Callable[[Tensor, int], tuple[Tensor, Tensor]] | None = None

    @property
    def by_class(self) -> Tensor:
        """The support as (n_episode, n_way, n_shot, dim)."""
        return self.support.unflatten(1, (self.n_way, -1))

    @property
    def means(self) -> Tensor:
        """(n_episode, n_way, dim), zero if there are no examples."""
        return self.by_class.sum(2) / max(1, self.by_class.shape[2])


class Head(nn.Module):
    """Called on a `Task`, it returns scores (n_episode, n_query, n_way)."""

    def __init__(self, dim: int) -> None:
        super().__init__()

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        """scores: (n_episode, n_query, n_way). labels: (n_query,)."""
        return prototype_loss(scores, labels)

    def probabilities(self, scores: Tensor) -> Tensor:
        return scores.softmax(-1)


def head_named(name: str, dim: int) -> Head:
    return pkgutil.resolve_name(HEADS[name])(dim)
