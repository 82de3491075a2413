"""The accuracy to expect on a catalogue's own classes. docs/accuracy.md has the method."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, gammaln, logit

from zsl.zero_shot import metrics
from zsl.zero_shot.contests import Contests

# What the final model gains over a fold's: the log-odds of a right answer rise by this for each e-fold of the classes
# that it learns from. A model that reads names gains less. These and the next constants were set on CUB and dogs.
GROWTH, GROWTH_WITH_NAMES = 0.7, 0.2
# The variance between classes, as a share of the most that their mean allows, is drawn toward this by so many classes.
USUAL_SPREAD, CLASSES_FOR_USUAL_SPREAD = 0.5, 8
# Classes fail in families, and folds share most of their training. Both make classes count for less.
DEPENDENCE = 1.7
Z = 1.96


class Estimate(NamedTuple):
    value: float | None
    interval: list[float] | None

    @property
    def ci95(self) -> float | None:
        return None if self.interval is None else (self.interval[1] - self.interval[0]) / 2


def estimate(contests: Contests, n_seen: int, n_unseen: int, growth: float) -> dict[str, dict[str, Any]]:
    """`zero_shot` and `generalized`, with the keys that a split gives them."""
    outcomes, held_out = contests.outcomes, ~contests.outcomes.seen
    beats_seen = contests.seen_gaps[:, 0] < 0

    def beats_unseen(rows: np.ndarray, n_drawn: int) -> np.ndarray:
        n_rivals = contests.n_unseen_rivals[rows]
        return probability_of_winning(contests.n_unseen_ahead[rows], n_rivals, np.minimum(n_drawn, n_rivals))

    n_held_out = int(contests.n_held_out.max(initial=0))
    n_way = n_unseen if n_unseen > 1 else n_unseen + n_held_out
    rise = growth * math.log(n_seen / (n_seen - n_held_out))
    among_unseen, labels = beats_unseen(held_out, n_way - 1), outcomes.label[held_out]
    zero_shot = _expected(among_unseen, labels, n_way, rise)
    unseen = _expected(among_unseen * beats_seen[held_out], labels, n_way, rise)
    seen = _expected(beats_unseen(~held_out, n_unseen) * beats_seen[~held_out], outcomes.label[~held_out], n_seen, 0)
    figures = {"unseen": unseen, "seen": seen, "harmonic": _harmonic(seen, unseen)}
    zero_shot = zero_shot if n_way > 1 else Estimate(None, None)
    return {
        "zero_shot": metrics.zero_shot(outcomes)
        | {"accuracy": zero_shot.value, "ci95": zero_shot.ci95, "interval": zero_shot.interval, "n_classes": n_way},
        "generalized": metrics.generalized(outcomes)
        | {name: each.value for name, each in figures.items()}
        | {f"{name}_ci95": each.ci95 for name, each in figures.items()}
        | {f"{name}_interval": each.interval for name, each in figures.items()},
    }


def probability_of_winning(n_ahead: np.ndarray, n_rivals: np.ndarray | int, n_drawn: np.ndarray | int) -> np.ndarray:
    """The probability that `n_drawn` of `n_rivals` include none of the `n_ahead` that score higher."""
    behind = n_rivals - n_ahead
    log_ways = gammaln(behind + 1) - gammaln(np.maximum(behind - n_drawn, 0) + 1)
    log_all_ways = gammaln(n_rivals + 1) - gammaln(n_rivals - n_drawn + 1)
    return np.where(behind >= n_drawn, np.exp(np.minimum(log_ways - log_all_ways, 0)), 0)


def _expected(probabilities: np.ndarray, labels: np.ndarray, n_new: int, rise: float) -> Estimate:
    """The accuracy on `n_new` other classes, with Wilson's interval. probabilities, labels: (n_photo,)."""
    each = np.array(list(metrics.by_class(probabilities, labels).values()))
    if not len(each):
        return Estimate(None, None)
    value, tempered = float(expit(logit(each.mean().clip(0, 1)) + rise)), (each.sum() + 0.5) / (len(each) + 1)
    spread = len(each) * each.var() / (tempered * (1 - tempered)) + CLASSES_FOR_USUAL_SPREAD * USUAL_SPREAD
    spread /= len(each) - 1 + CLASSES_FOR_USUAL_SPREAD
    pull = Z**2 * DEPENDENCE * spread * (1 / len(each) + 1 / max(1, n_new))
    half = math.sqrt(pull * value * (1 - value) + pull**2 / 4)
    low, high = ((value + pull / 2 + sign * half) / (1 + pull) for sign in (-1, 1))
    return Estimate(value, [float(np.clip(low, 0, value)), float(np.clip(high, value, 1))])


def _harmonic(seen: Estimate, unseen: Estimate) -> Estimate:
    if seen.interval is None or unseen.interval is None:
        return Estimate(None, None)
    ends = metrics.harmonic_mean(np.array(seen.interval), np.array(unseen.interval))
    return Estimate(float(metrics.harmonic_mean(seen.value, unseen.value)), ends.tolist())
