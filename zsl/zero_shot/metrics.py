"""The figures of the zero-shot protocol. Every accuracy is a mean over classes, and scores the nearest class."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtrit

from zsl.zero_shot.outcomes import Outcomes

CALIBRATION_BINS = 15

Part = dict[str, float | None]


class Accuracy(NamedTuple):
    mean: float | None
    ci95: float | None  # half the width of the interval over the draw of classes

    @property
    def interval(self) -> list[float] | None:
        if self.mean is None or self.ci95 is None:
            return None
        return [max(0.0, self.mean - self.ci95), min(1.0, self.mean + self.ci95)]


class TradeOff(NamedTuple):
    """Accuracies as more and more is taken off the seen classes' scores. All (n_point,)."""

    penalty: np.ndarray
    seen: np.ndarray
    unseen: np.ndarray

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.seen, self.unseen))


def by_class(values: np.ndarray, labels: np.ndarray) -> dict[int, float]:
    counts = np.bincount(labels)
    sums = np.bincount(labels, weights=values)
    return {int(label): float(sums[label] / counts[label]) for label in np.flatnonzero(counts)}


def accuracy(correct: np.ndarray, labels: np.ndarray, n_new_classes: float = math.inf) -> Accuracy:
    """With `n_new_classes`, the interval is for the accuracy on that many other classes."""
    each = np.array(list(by_class(correct, labels).values()))
    if len(each) < 2:
        return Accuracy(float(each[0]) if len(each) else None, None)
    # Classes that all score alike, say 100%, would give no width; the count of photos still does (Agresti-Coull).
    share = (correct.sum() + 2) / (len(correct) + 4)
    variance = max(each.var(ddof=1), share * (1 - share) / (len(correct) + 4) * len(each))
    error = math.sqrt(variance * (1 / len(each) + 1 / n_new_classes))
    return Accuracy(float(each.mean()), float(stdtrit(len(each) - 1, 0.975) * error))


def exact_interval(n_right: int, n_photo: int) -> list[float]:
    """Clopper and Pearson's 95% interval."""
    return [
        float(betaincinv(n_right, n_photo - n_right + 1, 0.025)) if n_right else 0.0,
        float(betaincinv(n_right + 1, n_photo - n_right, 0.975)) if n_right < n_photo else 1.0,
    ]


def precision_and_recall(labels: Sequence[str], answers: Sequence[str]) -> list[dict[str, Any]]:
    """For each class among the labels, its recall, and its precision or None if it was never the answer.

    `accuracy` is the recall, as a mean over classes takes it.
    """
    n_tested, n_answered = Counter(labels), Counter(answers)
    n_right = Counter(label for label, answer in zip(labels, answers, strict=True) if label == answer)
    return [
        {
            "class_name": name,
            "n_tested": count,
            "accuracy": n_right[name] / count,
            "recall": n_right[name] / count,
            "precision": n_right[name] / n_answered[name] if n_answered[name] else None,
        }
        for name, count in sorted(n_tested.items())
    ]


def paired_interval(differences: np.ndarray, labels: np.ndarray) -> list[float] | None:
    """The 95% interval of the mean over classes, by Student's t. differences, labels: (n_photo,)."""
    each = np.array(list(by_class(differences, labels).values()))
    if len(each) < 2:
        return None
    # Classes that all change alike would give no width. One photo more or less still does.
    half = stdtrit(len(each) - 1, 0.975) * max(each.std(ddof=1) / math.sqrt(len(each)), 1 / len(differences))
    return [max(-1.0, float(each.mean() - half)), min(1.0, float(each.mean() + half))]


def harmonic_mean(seen: Any, unseen: Any) -> Any:
    return 2 * seen * unseen / np.maximum(seen + unseen, 1e-12)


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float | None:
    """The expected calibration error: the gap between confidence and accuracy, over bins of equal width."""
    if not len(correct):
        return None
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, weights=confidence - correct)).sum() / len(correct))


def reliability(confidence: np.ndarray, correct: np.ndarray) -> list[dict[str, float]]:
    """How often the answers are right, in tenths of their probability."""
    bins = np.minimum(confidence * 10, 9).astype(int)
    right = by_class(correct, bins)
    return [
        {"probability": probability, "accuracy": right[bin], "n_photos": int((bins == bin).sum())}
        for bin, probability in by_class(confidence, bins).items()
    ]


def trade_off(outcomes: Outcomes, unit: np.ndarray | float = 1.0) -> TradeOff | None:
    """`unit` is the share of the penalty that each photo's best seen class bears."""
    if outcomes.seen.all() or not outcomes.seen.any():
        return None
    margins = (outcomes.seen_score - outcomes.unseen_score) / unit
    order = margins.argsort()

    def gained(group: np.ndarray, best: np.ndarray) -> np.ndarray:
        counts = np.bincount(outcomes.label[group], minlength=outcomes.label.max() + 1)
        weights = (group & (best == outcomes.label)) / (counts.clip(min=1)[outcomes.label] * (counts > 0).sum())
        return np.concatenate([[0], weights[order].cumsum()])

    seen, unseen = gained(outcomes.seen, outcomes.best_seen), gained(~outcomes.seen, outcomes.best_unseen)
    return TradeOff(np.concatenate([[-np.inf], margins[order]]), seen[-1] - seen, unseen)


def zero_shot(outcomes: Outcomes) -> dict[str, Any]:
    """Photos of unseen classes, among the unseen classes."""
    rows = ~outcomes.seen
    correct = (outcomes.best_unseen == outcomes.label)[rows]
    found = accuracy(correct, outcomes.label[rows])
    error = calibration_error(outcomes.unseen_probability[rows], correct)
    return {"accuracy": found.mean, "ci95": found.ci95, "interval": found.interval, "calibration_error": error}


def generalized(outcomes: Outcomes) -> dict[str, Any]:
    """All test photos, among all classes."""
    correct = outcomes.predicted == outcomes.label
    seen, unseen = (accuracy(correct[rows], outcomes.label[rows]) for rows in (outcomes.seen, ~outcomes.seen))
    harmonic = ci95 = None
    if seen.mean is not None and unseen.mean is not None:
        harmonic = float(harmonic_mean(seen.mean, unseen.mean))
        if seen.ci95 is not None and unseen.ci95 is not None and harmonic:
            # Each interval, carried through the slope of the harmonic mean.
            ci95 = (
                2 * math.hypot(unseen.mean**2 * seen.ci95, seen.mean**2 * unseen.ci95) / (seen.mean + unseen.mean) ** 2
            )
    curve = trade_off(outcomes)
    return {
        "unseen": unseen.mean,
        "seen": seen.mean,
        "harmonic": harmonic,
        "unseen_ci95": unseen.ci95,
        "seen_ci95": seen.ci95,
        "harmonic_ci95": ci95,
        "ausuc": curve.area if curve else None,
        "calibration_error": calibration_error(outcomes.probability, correct),
    }


def refused(is_refused: np.ndarray, seen: np.ndarray) -> Part:
    """The shares of photos that are answered "unknown". Both: (n_photo,)."""
    parts = {"all": is_refused, "seen": is_refused[seen], "unseen": is_refused[~seen]}
    return {name: float(each.mean()) if len(each) else None for name, each in parts.items()}


def part(outcomes: Outcomes) -> Part:
    """The figures by which kinds of evidence are set side by side."""
    among_all = generalized(outcomes)
    return {"zero_shot": zero_shot(outcomes)["accuracy"]} | {
        key: among_all[key] for key in ("unseen", "seen", "harmonic")
    }
