"""Distances to give `prototype_scores`. Each takes queries (..., n_query, dim) and prototypes (..., n_way, dim),
and returns (..., n_query, n_way).
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zsl.prototypes import Distance, squared_euclidean

__all__ = ["bregman", "cosine", "generalized_kl", "mahalanobis", "squared_euclidean"]


def cosine(queries: Tensor, prototypes: Tensor) -> Tensor:
    """One less the cosine. It is no Bregman divergence, so the mean is not the best prototype for it."""
    return 1 - normalize(queries, dim=-1) @ normalize(prototypes, dim=-1).mT


def bregman(convex: Callable[[Tensor], Tensor]) -> Distance:
    """The divergence φ(z) − φ(c) − (z − c)·∇φ(c) of a convex function φ, which maps (..., dim) to (...)."""
    gradient = torch.func.grad(lambda points: convex(points).sum())

    def divergence(queries: Tensor, prototypes: Tensor) -> Tensor:
        slopes = gradient(prototypes)
        offsets = (prototypes * slopes).sum(-1) - convex(prototypes)
        return convex(queries)[..., :, None] + offsets[..., None, :] - queries @ slopes.mT

    return divergence


def mahalanobis(precision: Tensor) -> Distance:
    """(z − c)ᵀ A (z − c). precision: A, (dim, dim), positive definite."""
    return bregman(lambda points: (points @ precision * points).sum(-1))


def generalized_kl(queries: Tensor, prototypes: Tensor) -> Tensor:
    """Σ z log(z / c) − z + c. Prototypes must be positive, and queries not negative."""
    return bregman(lambda points: points.xlogy(points).sum(-1))(queries, prototypes)
