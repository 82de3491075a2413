"""The accuracy to expect on a catalogue's own classes. docs/evidence/estimates.md has the method."""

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
    """`zero_shot` and `generalized`, with the keys that a split gives them. `among_all` adds the seen classes."""
    outcomes, held_out = contests.outcomes, ~contests.outcomes.seen
    beats_seen, n_rivals = contests.seen_gaps[held_out, 0] < 0, contests.n_unseen_rivals[held_out]
    n_held_out = int(contests.n_held_out.max(initial=0))
    n_way = n_unseen if n_unseen > 1 else n_unseen + n_held_out
    rise = growth * math.log(n_seen / (n_seen - n_held_out))
    among_unseen = probability_of_winning(contests.n_unseen_ahead[held_out], n_rivals, np.minimum(n_way - 1, n_rivals))
    labels = outcomes.label[held_out]
    zero_shot = _expected(among_unseen, labels, n_way, rise)
    unseen = _expected(among_unseen * beats_seen, labels, n_way, rise)
    zero_shot = zero_shot if n_way > 1 else Estimate(None, None)
    return {
        "zero_shot": metrics.zero_shot(outcomes)
        | {"accuracy": zero_shot.value, "ci95": zero_shot.ci95, "interval": zero_shot.interval, "n_classes": n_way},
        "generalized": metrics.generalized(outcomes) | among_all(Estimate(None, None), unseen),
    }


def among_all(seen: Estimate, unseen: Estimate) -> dict[str, Any]:
    """The accuracies of `generalized`, each with its interval."""
    figures = {"unseen": unseen, "seen": seen, "harmonic": _harmonic(seen, unseen)}
    return (
        {name: each.value for name, each in figures.items()}
        | {f"{name}_ci95": each.ci95 for name, each in figures.items()}
        | {f"{name}_interval": each.interval for name, each in figures.items()}
    )


def of_seen_classes(is_right: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Estimate:
    """The mean accuracy per class, with Wilson's interval for new photos of these very classes. All: (n_photo,).

    The photos of one group count as one. A mean over classes is as uncertain as its smallest classes make it.
    """
    if not len(labels):
        return Estimate(None, None)
    n_groups = np.unique(np.unique(np.stack([labels, groups]), axis=1)[0], return_counts=True)[1]
    value = float(np.mean(list(metrics.by_class(is_right, labels).values())))
    return Estimate(value, _wilson(value, float((1 / n_groups).sum()) / len(n_groups) ** 2))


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
    return Estimate(value, _wilson(value, DEPENDENCE * spread * (1 / len(each) + 1 / max(1, n_new))))


def _wilson(value: float, inverse_count: float) -> list[float]:
    pull = Z**2 * inverse_count
    half = math.sqrt(pull * value * (1 - value) + pull**2 / 4)
    low, high = ((value + pull / 2 + sign * half) / (1 + pull) for sign in (-1, 1))
    return [float(np.clip(low, 0, value)), float(np.clip(high, value, 1))]


def _harmonic(seen: Estimate, unseen: Estimate) -> Estimate:
    if seen.value is None or unseen.value is None:
        return Estimate(None, None)
    value = float(metrics.harmonic_mean(seen.value, unseen.value))
    if seen.interval is None or unseen.interval is None:
        return Estimate(value, None)
    return Estimate(value, metrics.harmonic_mean(np.array(seen.interval), np.array(unseen.interval)).tolist())
