"""Each formula against a naive version of it."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from zsl.episodes import draw_episodes
from zsl.prototypes import class_means, prototype_loss, prototype_scores
from zsl.zero_shot import metrics
from zsl.zero_shot.calibration import best_inverse_temperature
from zsl.zero_shot.estimates import probability_of_winning
from zsl.zero_shot.outcomes import Outcomes

sizes, seeds = st.integers(1, 4), st.integers(0, 1000)


@given(sizes, sizes, sizes, sizes, seeds)
def test_the_loss_is_the_papers(n_episode, n_way, n_shot, dim, seed):
    torch.manual_seed(seed)
    labels = torch.arange(n_way).repeat(n_shot)
    support, queries = torch.randn(2, n_episode, len(labels), dim, dtype=torch.float64)
    bias = torch.randn(n_episode, n_way, dtype=torch.float64)
    losses = []
    for episode in range(n_episode):
        means = [support[episode][labels == k].mean(0) for k in range(n_way)]
        for query, label in zip(queries[episode], labels, strict=True):
            odds = [math.exp(bias[episode, k] - sum((query - means[k]) ** 2)) for k in range(n_way)]
            losses.append(-math.log(odds[label] / sum(odds)))
    scores = prototype_scores(queries, class_means(support, labels, n_way), bias)
    assert prototype_loss(scores, labels).item() == pytest.approx(np.mean(losses))


@given(st.lists(st.integers(0, 12), min_size=2, max_size=8), st.integers(0, 3), sizes, seeds)
def test_episodes_are_well_formed(class_sizes, n_shot, n_query, seed):
    counts = torch.tensor([*class_sizes, n_shot + n_query, 9])
    labels = torch.arange(len(counts)).repeat_interleave(counts)[torch.randperm(int(counts.sum()))]
    (batch,), (again,) = (draw_episodes(labels, 2, n_shot, n_query, 20, seed) for _ in range(2))
    assert torch.equal(batch.queries, again.queries) and torch.equal(batch.support, again.support)
    assert torch.equal(labels[batch.support], batch.classes[:, batch.support_labels])
    assert torch.equal(labels[batch.queries], batch.classes[:, batch.query_labels])
    for photos in torch.cat([batch.support, batch.queries], 1).tolist():
        assert len(set(photos)) == 2 * (n_shot + n_query)


def test_every_support_and_query_pair_is_equally_likely():
    batches = list(draw_episodes(torch.tensor([0, 0, 0, 0]), 1, 1, 1, 24_000, seed=0))
    pairs = Counter(map(tuple, torch.cat([torch.cat([b.support, b.queries], 1) for b in batches]).tolist()))
    assert len(batches) > 1 and pairs.total() == 24_000
    assert len(pairs) == 12 and all(1850 < count < 2150 for count in pairs.values())


def random_outcomes(seed):
    torch.manual_seed(seed)
    labels, seen = torch.cat([torch.arange(6), torch.randint(6, (40,))]), torch.arange(6) < 4
    scores = torch.randn(len(labels), 6) + 1.5 * torch.eye(6)[labels]
    return scores, labels, seen


def mean_over_classes(predicted, labels, classes):
    return np.mean([(predicted[labels == k] == k).float().mean() for k in classes])


@given(seeds)
def test_the_protocols_figures(seed):
    scores, labels, seen = random_outcomes(seed)
    outcomes = Outcomes.of_scores(scores, labels, seen)
    s, u = (mean_over_classes(scores.argmax(1), labels, classes) for classes in (range(4), (4, 5)))
    figures = metrics.generalized(outcomes)
    assert (figures["seen"], figures["unseen"], figures["harmonic"]) == pytest.approx((s, u, 2 * s * u / (s + u)))
    expected = mean_over_classes(scores[:, 4:].argmax(1) + 4, labels, (4, 5))
    assert metrics.zero_shot(outcomes)["accuracy"] == pytest.approx(expected)


@given(seeds)
def test_the_area_is_that_of_sweeping_the_penalty(seed):
    scores, labels, seen = random_outcomes(seed)
    margins = (scores[:, :4].amax(1) - scores[:, 4:].amax(1)).sort().values
    points = []
    for penalty in [-99, *(margins[1:] + margins[:-1]) / 2, 99]:
        predicted = (scores - penalty * seen).argmax(1)
        points.append([mean_over_classes(predicted, labels, classes) for classes in (range(4), (4, 5))])
    area = sum((u2 - u1) * (s1 + s2) / 2 for (s1, u1), (s2, u2) in itertools.pairwise(points))
    assert metrics.trade_off(Outcomes.of_scores(scores, labels, seen)).area == pytest.approx(area, abs=1e-5)


def test_the_calibration_error_by_hand():
    confidence, correct = np.array([0.95, 1.0, 0.5, 0.51]), np.array([True, False, True, True])
    assert metrics.calibration_error(confidence, correct) == pytest.approx((abs(0.975 - 0.5) + abs(0.505 - 1)) / 2)


def test_a_faultless_score_still_has_an_interval():
    assert 0.03 < metrics.accuracy(np.ones(40, bool), np.arange(40) % 8).ci95 < 0.15


@given(st.integers(1, 7), st.data())
def test_the_probability_of_winning_counts_subsets(n_rivals, data):
    n_ahead, n_drawn = data.draw(st.integers(0, n_rivals)), data.draw(st.integers(1, n_rivals))
    wins = [min(drawn) >= n_ahead for drawn in itertools.combinations(range(n_rivals), n_drawn)]
    assert probability_of_winning(np.array([n_ahead]), n_rivals, n_drawn)[0] == pytest.approx(np.mean(wins))


def test_the_inverse_temperature_that_made_the_labels_is_found():
    torch.manual_seed(0)
    scores = 0.01 * torch.randn(5000, 5)
    labels = (200 * scores).softmax(-1).multinomial(1)[:, 0]
    assert best_inverse_temperature([(scores, labels)])[0] == pytest.approx(200, rel=0.05)
