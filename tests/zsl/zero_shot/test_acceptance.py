"""The bound of `--accept`, the intervals, and what counts as one occasion."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest

from zsl.storage.figures import AUDIT, FOLDS, Figures
from zsl.zero_shot.acceptance import RIGHT, UNCHECKED, WRONG, Trials, least_counts
from zsl.zero_shot.estimates import of_seen_classes
from zsl.zero_shot.metrics import exact_interval
from zsl.zero_shot.occasions import occasions


def trials(probabilities, is_right):
    return Trials.of(np.asarray(probabilities, float), np.where(is_right, RIGHT, WRONG))


@pytest.mark.parametrize("precision", [0.5, 0.9, 0.95, 0.99])
def test_the_least_counts_are_those_of_a_search(precision):
    def least(errors):
        return next(n for n in range(errors + 1, 10_000) if binom.cdf(errors, n, 1 - precision) <= 0.1)

    counts = least_counts(precision, round(8 / (1 - precision)))
    assert counts.tolist() == [least(errors) for errors in range(len(counts))]
    assert least(len(counts)) > 8 / (1 - precision)


@pytest.mark.parametrize(
    ("error_at", "least_share"),
    [
        (lambda p: 1 - p, 0.3),  # calibrated
        (lambda p: 3 * (1 - p), 0),  # too sure
        (lambda p: np.full_like(p, 0.051), 0),  # just too often wrong everywhere
        (lambda p: np.where(p > 0.98, 0.2, 0.03), 0),  # worst where it is surest
    ],
)
def test_at_most_one_threshold_in_ten_is_too_low(error_at, least_share):
    chance, everywhere, failed, shares = np.random.default_rng(0), np.linspace(0.8, 1, 2001), [], []
    for _ in range(400):
        probabilities = chance.uniform(0.8, 1, 600)
        threshold = trials(probabilities, chance.random(600) > error_at(probabilities)).threshold(0.95)
        accepted = everywhere[everywhere >= (threshold or 2)]
        failed.append(len(accepted) and error_at(accepted).mean() > 0.05)
        shares.append(len(accepted) / len(everywhere))
    assert np.mean(failed) < 0.125 and np.mean(shares) >= 0.75 * least_share


def test_45_right_answers_are_the_fewest_that_prove_anything():
    assert trials(np.linspace(0.9, 1, 44), [True] * 44).threshold(0.95) is None
    assert trials(np.linspace(0.9, 1, 45), [True] * 45).threshold(0.95) == 0.9
    assert trials([], []).threshold(0.95) is None


def test_equal_probabilities_are_judged_together():
    assert trials([1] * 400, [True] * 300 + [False] * 100).threshold(0.95) is None


@given(st.integers(0, 999), st.integers(50, 400))
def test_a_further_mistake_never_lowers_the_threshold(seed, count):
    chance = np.random.default_rng(seed)
    probabilities = chance.uniform(0.85, 1, count).round(3)
    is_right = chance.random(count) > (1 - probabilities) / 3
    before, after = (trials(probabilities, each) for each in (is_right, is_right & (np.arange(count) != seed % count)))
    assert (after.threshold(0.95) or 2) >= (before.threshold(0.95) or 2)


def test_asking_for_less_never_accepts_fewer():
    # The doubtful answers are far worse than they promise, and the tests of 0.9 begin among them.
    found = trials([*np.linspace(1, 0.96, 150), *np.linspace(0.89, 0.86, 450)], [True] * 150 + [False, True] * 225)
    assert found.threshold(0.95) <= 0.96 and found.threshold(0.9) <= found.threshold(0.95)


def test_unchecked_answers_prove_nothing_and_stay_few():
    sure = np.linspace(1, 0.99, 400)
    assert Trials.of(sure, np.array([RIGHT] * 40 + [UNCHECKED] * 360)).threshold(0.95) is None
    found = Trials.of(sure, np.array([RIGHT] * 150 + [UNCHECKED] * 250))
    assert found.share_from(found.threshold(0.95)) == 0.5


def figures(**sources):
    stored = {source: each.stored() for source, each in sources.items()}
    return Figures("run", 2, 0, None, None, None, False, trials={"": stored})


def test_the_answers_that_are_said_to_lack_prove_a_threshold():
    few = figures(audit=trials(np.linspace(0.96, 1, 30), [True] * 30)).acceptance(0.95)
    assert few.threshold is None and few.share == 0 and 45 <= (total := 30 + few.more_answers) < 150
    assert figures(audit=trials(np.linspace(0.96, 1, total), np.arange(total) != 7)).acceptance(0.95).threshold
    hopeless = figures(folds=trials(np.linspace(0.96, 1, 300), np.arange(300) % 4 > 0)).acceptance(0.95)
    assert hopeless.threshold is None and hopeless.errs_too_often and not few.errs_too_often


def test_a_small_audit_can_overrule_the_folds_and_a_large_one_takes_their_place():
    folds = trials(np.linspace(0.9, 1, 1000), [True] * 1000)

    def with_audit(is_right):
        return figures(folds=folds, audit=trials(np.linspace(0.95, 1, len(is_right)), is_right)).acceptance(0.95)

    assert with_audit([True] * 20).source == FOLDS and with_audit([True] * 20).threshold == 0.9
    assert with_audit([True] * 16 + [False] * 4).threshold is None
    assert (with_audit([True] * 120).source, with_audit([True] * 120).threshold) == (AUDIT, 0.95)


@given(st.integers(1, 300), st.floats(0, 1))
def test_the_intervals_are_scipys(count, share):
    test = binomtest(n_right := round(share * count), count)
    assert exact_interval(n_right, count) == pytest.approx(list(test.proportion_ci()), abs=1e-6)
    rows = np.arange(3 * count) // 3  # Three frames of each group count as one.
    found = of_seen_classes(rows < n_right, np.zeros_like(rows), rows)
    assert found.interval == pytest.approx(list(test.proportion_ci(method="wilson")), abs=1e-4)


def test_frames_of_one_film_or_event_are_one_occasion():
    chance, labels = torch.Generator().manual_seed(0), torch.arange(40) // 20
    features = torch.randn(40, 200, generator=chance)
    features[1] = features[0] + 0.65 * torch.randn(200, generator=chance)  # too far for a burst
    features[21] = features[2]  # of another class
    events, groups = np.array([""] * 37 + ["a", "a", ""], object), np.r_[np.arange(39), 38]
    found = occasions({"embedding": features}, labels, groups, events, events == "")
    assert found[0] == found[1] and found[37] == found[38] == found[39] and len(set(found)) == 37
