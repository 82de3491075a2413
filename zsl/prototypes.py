"""The one distance, softmax and loss. Leading axes, written `...`, are episodes."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Distance = Callable[[Tensor, Tensor], Tensor]


def class_means(embeddings: Tensor, labels: Tensor, n_way: int) -> Tensor:
    """Each class's prototype: the mean of its examples, or zero if it has none.

    Args:
        embeddings: (..., n_photo, dim).
        labels: (n_photo,), from 0 to `n_way` − 1.
        n_way: The number of classes.

    Returns:
        (..., n_way, dim).
    """
    sums = embeddings.new_zeros(*embeddings.shape[:-2], n_way, embeddings.shape[-1])
    counts = embeddings.new_zeros(n_way).index_add(0, labels, embeddings.new_ones(len(labels)))
    return sums.index_add(-2, labels, embeddings) / counts.clamp(min=1)[:, None]


def squared_euclidean(queries: Tensor, prototypes: Tensor) -> Tensor:
    """queries: (..., n_query, dim). prototypes: (..., n_way, dim). Returns (..., n_query, n_way)."""
    of_queries, of_prototypes = queries.norm(dim=-1).square(), prototypes.norm(dim=-1).square()
    # For the thin matrices of episodes, this way round is three times as fast.
    products = (prototypes @ queries.mT).mT if queries.ndim > 2 else queries @ prototypes.mT
    return products.mul_(-2).add_(of_queries[..., :, None]).add_(of_prototypes[..., None, :])


def prototype_scores(
    queries: Tensor, prototypes: Tensor, bias: Tensor | None = None, distance: Distance = squared_euclidean
) -> Tensor:
    """Score each query against each class; a softmax over the last axis gives p(class | query).

    Args:
        queries: (..., n_query, dim).
        prototypes: (..., n_way, dim).
        bias: (..., n_way), added to each class's scores.
        distance: One of `zsl.distances`, or a function of queries and prototypes like them.

    Returns:
        (..., n_query, n_way).
    """
    distances = distance(queries, prototypes)
    return -distances if bias is None else bias[..., None, :] - distances


class RelativeScorer:
    """`prototype_scores` as one matrix product. It leaves out each query's own length, which no softmax sees.

    prototypes: (n_way, dim). bias: (n_way,).
    """

    def __init__(self, prototypes: Tensor, bias: Tensor) -> None:
        # The bias is one more column, so that it takes no pass over the scores.
        self.weights = torch.cat([2 * prototypes, (bias - prototypes.square().sum(-1))[:, None]], 1)

    def __call__(self, queries: Tensor, out: Tensor | None = None) -> Tensor:
        """queries: (n_query, dim). Returns (n_query, n_way)."""
        return torch.mm(functional.pad(queries, (0, 1), value=1), self.weights.T, out=out)


def prototype_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """The mean of −log p(true class | query).

    Args:
        scores: (..., n_query, n_way), from `prototype_scores`.
        labels: (n_query,) or (..., n_query).
    """
    return functional.cross_entropy(scores.flatten(end_dim=-2), labels.expand(scores.shape[:-1]).flatten())
