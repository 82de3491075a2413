"""The mathematics of the pile, the cascade and 8-bit weights, against naive versions."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score
from torch.nn.functional import normalize, one_hot

from zsl.storage.onnx_weights import in_eight_bits
from zsl.zero_shot import guesses
from zsl.zero_shot.cascade import MOST_DISAGREEING, Cascade, lead_of
from zsl.zero_shot.guesses import FirstGuesses, evenness_of, settle
from zsl.zero_shot.pile import are_new

N_CLASS = 40


def first_guesses(counts, seed=0):
    """Tight clusters, and first scores that are noisy and favour some classes. Also returns the labels."""
    chance = torch.Generator().manual_seed(seed)
    labels = torch.arange(N_CLASS).repeat_interleave(torch.as_tensor(counts))
    centres, bias = torch.randn(N_CLASS, 64, generator=chance), torch.randn(N_CLASS, generator=chance)
    points = normalize(centres[labels] + torch.randn(len(labels), 64, generator=chance), dim=1)
    scores = 4 * one_hot(labels, N_CLASS) + bias + torch.randn(len(labels), N_CLASS, generator=chance)
    return FirstGuesses(points, scores, torch.zeros(N_CLASS), torch.zeros(N_CLASS, 64)), labels


def test_a_photo_is_scored_by_the_others_alone():
    first, _ = first_guesses([2] * N_CLASS)
    shares = first.scores.softmax(1)
    found = guesses._cosines_without_own(first.points, shares, shares.T @ first.points)
    for row in (0, 17):
        others = torch.arange(len(shares)) != row
        sums = shares[others].T @ first.points[others]
        is_large = sums.norm(dim=1) > 0.3  # A tiny sum is damped.
        expected = normalize(sums, dim=1) @ first.points[row]
        torch.testing.assert_close(found[row][is_large], expected[is_large], atol=0.01, rtol=0)


def test_agreement_is_cohens_kappa():
    classes, neighbours = torch.arange(60) % 7 % 4, torch.stack([torch.arange(60).roll(step) for step in (7, 3)], 1)
    expected = cohen_kappa_score(classes.repeat_interleave(2), classes[neighbours].flatten())
    assert guesses._agreement(classes, neighbours) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("counts", "evenness"), [([10] * N_CLASS, 1), ([40] * 10 + [0] * 30, 0), ([30] * 10 + [3] * 30, 0), ([2] * 40, 0)]
)
def test_the_pile_tells_how_even_it_is_and_gains_either_way(counts, evenness):
    first, labels = first_guesses(counts)
    assert evenness_of(first) == pytest.approx(evenness, abs=0.1)
    added = settle(first, evenness)[1]
    before, after = ((each.argmax(1) == labels).float().mean() for each in (first.scores, first.scores + added))
    assert after > before


def test_a_class_that_is_no_candidate_draws_no_photo():
    first, _ = first_guesses([10] * N_CLASS)
    first.scores[:, 0] = -torch.inf
    found, added = settle(first, 1)
    assert found.counts[0] < 1e-6 and added.isfinite().all()


def test_a_label_outweighs_a_guess():
    guessed, labelled = torch.eye(2)
    found = guesses.Guesses(guessed[None], torch.ones(1), torch.zeros(1), 0.0, 1.0, guesses.FOR_LATER_PHOTOS[1])
    of_guessed, of_labelled = found.linear(torch.ones(1), labelled[None]).scores(torch.eye(2))
    assert of_labelled > of_guessed > 0


def test_bursts_events_and_copies_of_labelled_photos_count_once():
    features = torch.randn(40, 16, generator=torch.Generator().manual_seed(0))
    features[[5, 9]] = features[2] + 0.01
    guessed, events = torch.arange(40) % 2, torch.arange(40)
    events[[20, 21, 22]] = 20  # Photo 21 seems to be of another class, as a second animal would.
    assert (~are_new(features, guessed, events, features[[30]] + 0.01)).nonzero()[:, 0].tolist() == [5, 9, 22, 30]


@given(st.integers(0, 1000), st.floats(0.1, 3))
def test_the_cascade_keeps_few_disagreements(seed, noise):
    chance = torch.Generator().manual_seed(seed)
    full = 4 * torch.randn(300, 5, generator=chance)
    small = full + noise * torch.randn(300, 5, generator=chance)
    cascade = Cascade.fit(small, full.softmax(1))
    is_kept, differs = lead_of(small) >= cascade.least_lead, small.argmax(1) != full.argmax(1)
    assert (differs & is_kept).sum() <= MOST_DISAGREEING * is_kept.sum()
    assert cascade.share_handed_on == pytest.approx(1 - is_kept.numpy().mean(), abs=1e-6)
    assert cascade.agreement == pytest.approx(1 - differs.numpy().mean(), abs=1e-6)


def test_the_cascade_hands_on_what_is_unfamiliar_and_all_that_a_useless_model_says():
    scores = 4 * torch.randn(300, 5, generator=torch.Generator().manual_seed(0))
    assert Cascade.fit(scores, (-scores).softmax(1)).share_handed_on == 1
    cascade = Cascade.fit(scores, scores.softmax(1))
    assert cascade.keeps(scores, torch.ones(300)).sum() >= 299 and not cascade.keeps(scores, torch.zeros(300)).any()


@pytest.mark.parametrize("axis", [0, 1])
def test_eight_bits_keep_the_small_channels_of_either_axis(axis):
    weights = np.random.default_rng(0).normal(size=(64, 80)).astype(np.float32)
    weights *= np.expand_dims(np.logspace(-3, 3, weights.shape[axis], dtype=np.float32), 1 - axis)
    whole, scales = in_eight_bits(weights)
    assert whole.dtype == np.int8
    assert (np.abs(whole * scales - weights) <= np.abs(weights).max(1 - axis, keepdims=True) / 250).all()
