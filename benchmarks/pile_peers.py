"""TransCLIP (Zanella et al., 2024) and StatA (Zanella et al., 2025), with their published constants.

Both cluster a batch in the vision-language model's space, and stay close to the first guesses. Here those guesses are
zsl's without a pile. A later photo has no neighbours, so it is scored by its first guess and the fitted Gaussians.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize

ROUNDS, INNER_ROUNDS, N_NEIGHBOURS, TEMPERATURE = 10, 5, 3, 50
MOST_CONFIDENT = 8  # photos that start each of TransCLIP's means
ANCHOR_WEIGHT = 1  # StatA's alpha, in photos

Likelihood = Callable[[Tensor], Tensor]  # from unit vectors (n_photo, dim) to what is added to their scores


def gaussians(means: Tensor, variances: Tensor, points: Tensor) -> Tensor:
    """Tempered log-densities (n_photo, n_class). means, variances: (n_class, dim)."""
    distances = points.square() @ (1 / variances).T - 2 * points @ (means / variances).T
    return -(distances + (means.square() / variances + variances.log()).sum(1)) / (2 * TEMPERATURE)


def clustered(points: Tensor, first: Tensor, start: Likelihood, refit: Callable[[Tensor], Likelihood]) -> Likelihood:
    """first: (n_photo, n_class), log-probabilities. `refit` takes the photos' assignments."""
    nearest = (points @ points.T).fill_diagonal_(-1).topk(N_NEIGHBOURS)
    links = torch.zeros(len(points), len(points)).scatter_(1, nearest.indices, nearest.values)
    links, shares, likelihood = ((links + links.T) / (2 * N_NEIGHBOURS)).to_sparse(), first.exp(), start
    for _ in range(ROUNDS):
        own = first + likelihood(points)
        for _ in range(INNER_ROUNDS):
            shares = (own + links @ shares).log_softmax(1).clamp(min=-40).exp()
        likelihood = refit(shares)
    return likelihood


def scatter(points: Tensor, shares: Tensor, means: Tensor) -> Tensor:
    """(n_class, dim) the weighted sums of squared differences from each class's mean."""
    sums = shares.T @ points.square() - 2 * means * (shares.T @ points) + shares.sum(0)[:, None] * means.square()
    return sums.clamp(min=0)


def transclip(points: Tensor, first: Tensor, texts: Tensor) -> Likelihood:
    def refit(shares: Tensor) -> Likelihood:
        means = normalize(shares.T @ points, dim=1)
        return partial(gaussians, means, (scatter(points, shares, means).sum(0) / len(points)).expand_as(means))

    best = first.exp().topk(MOST_CONFIDENT, dim=0)
    means = normalize((best.values[..., None] * points[best.indices]).sum(0), dim=1)
    return clustered(points, first, partial(gaussians, means, torch.ones_like(means) / points.shape[1]), refit)


def stata(points: Tensor, first: Tensor, texts: Tensor) -> Likelihood:
    """texts: (n_class, dim), the anchors."""
    anchored = (scatter(points, first.exp(), texts).sum(0) / len(points)).expand_as(texts)

    def refit(shares: Tensor) -> Likelihood:
        counts = shares.argmax(1).bincount(minlength=len(texts))[:, None]
        moved = counts / (counts + ANCHOR_WEIGHT)
        means = normalize(texts.lerp(normalize(shares.T @ points, dim=1), moved), dim=1)
        own = scatter(points, shares, means) / shares.sum(0)[:, None]
        return partial(gaussians, means, (anchored + (texts - means).square()).lerp(own, moved))

    return clustered(points, first, partial(gaussians, texts, anchored), refit)


PEERS = {"TransCLIP": transclip, "StatA": stata}
