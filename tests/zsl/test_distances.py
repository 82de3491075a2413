"""What the theory of Prototypical Networks claims, on random points."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import kl_div
from torch.distributions import MultivariateNormal, Poisson
from torch.testing import assert_close

from zsl.distances import bregman, cosine, generalized_kl, mahalanobis, squared_euclidean
from zsl.heads import Task
from zsl.heads.matching import MatchingHead
from zsl.heads.prototype import PrototypeHead
from zsl.prototypes import prototype_scores

sizes, seeds = st.integers(2, 5), st.integers(0, 1000)
DIVERGENCES = {
    "euclidean": lambda dim: squared_euclidean,
    "mahalanobis": lambda dim: mahalanobis(random_precision(dim)),
    "kl": lambda dim: generalized_kl,
    "itakura-saito": lambda dim: bregman(lambda points: -points.log().sum(-1)),
}


def positive(*shape):
    return 0.1 + 3 * torch.rand(*shape, dtype=torch.float64)


def random_precision(dim):
    root = torch.randn(dim, dim, dtype=torch.float64)
    return root @ root.T + 0.1 * torch.eye(dim)


@given(sizes, sizes, seeds)
def test_each_distance_is_scipys(n, dim, seed):
    torch.manual_seed(seed)
    queries, prototypes, precision = positive(2, n, dim), positive(2, 3, dim), random_precision(dim)
    for distance, naive in [
        (cosine, lambda z, c: cdist(z, c, "cosine")),
        (bregman(lambda points: points.square().sum(-1)), lambda z, c: cdist(z, c, "sqeuclidean")),
        (mahalanobis(precision), lambda z, c: cdist(z, c, "mahalanobis", VI=precision.numpy()) ** 2),
        (generalized_kl, lambda z, c: kl_div(z[:, None], c).sum(-1)),
    ]:
        expected = [torch.tensor(naive(z, c)) for z, c in zip(queries.numpy(), prototypes.numpy(), strict=True)]
        assert_close(distance(queries, prototypes), torch.stack(expected))


@pytest.mark.parametrize("name", DIVERGENCES)
@given(sizes, sizes, seeds)
def test_the_mean_minimises_a_bregman_divergence(name, n, dim, seed):
    torch.manual_seed(seed)
    distance, points = DIVERGENCES[name](dim), positive(n, dim)
    mean = points.mean(0, keepdim=True)
    rivals = torch.cat([positive(20, dim), mean + 1e-3 * torch.randn(20, dim), points])
    assert (distance(points, rivals).sum(0) > distance(points, mean).sum()).all()


def test_the_mean_does_not_minimise_the_cosine_distance():
    points = torch.tensor([[10.0, 0.0], [0.0, 1.0]])
    assert cosine(points, torch.ones(1, 2)).sum() < cosine(points, points.mean(0, keepdim=True)).sum() - 0.1


@given(sizes, sizes, seeds)
def test_the_softmax_is_a_mixtures_posterior(n_way, dim, seed):
    torch.manual_seed(seed)
    counts, means, precision = torch.randint(5, (6, dim)).double(), positive(n_way, dim), random_precision(dim)
    for distance, log_density in [
        (squared_euclidean, MultivariateNormal(means, torch.eye(dim).double() / 2).log_prob),
        (mahalanobis(precision), MultivariateNormal(means, precision_matrix=2 * precision).log_prob),
        (generalized_kl, lambda points: Poisson(means).log_prob(points).sum(-1)),
    ]:
        assert_close(
            prototype_scores(counts, means, None, distance).softmax(-1), log_density(counts[:, None]).softmax(-1)
        )


@given(sizes, sizes, seeds)
def test_euclidean_scores_are_a_linear_models(n_way, dim, seed):
    torch.manual_seed(seed)
    queries, means = torch.randn(2, n_way, dim, dtype=torch.float64)
    linear = torch.nn.functional.linear(queries, 2 * means, -means.square().sum(-1))
    assert_close(prototype_scores(queries, means).log_softmax(-1), linear.log_softmax(-1))


@pytest.mark.parametrize("distance", [squared_euclidean, cosine, generalized_kl])
@given(sizes, sizes, seeds)
def test_prototypes_and_matching_agree_at_one_shot_and_only_there(distance, n_way, dim, seed):
    torch.manual_seed(seed)
    for n_shot in (1, 2):
        labels = torch.arange(n_way).repeat_interleave(n_shot)
        task = Task(n_way, positive(2, len(labels), dim), labels, positive(2, 4, dim))
        matching, prototype = (
            MatchingHead(dim, distance, inverse_temperature=1.0)(task),
            PrototypeHead(dim, distance)(task),
        )
        assert torch.allclose(matching.softmax(-1), prototype.softmax(-1)) == (n_shot == 1)


@pytest.mark.parametrize("name", DIVERGENCES)
def test_a_network_can_learn_through_a_divergence(name):
    torch.manual_seed(0)
    assert torch.autograd.gradcheck(DIVERGENCES[name](3), [positive(n, 3).requires_grad_() for n in (2, 4)])
