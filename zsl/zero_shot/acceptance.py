"""The probability from which answers are right often enough, by Learn then Test (Angelopoulos et al., 2021).

docs/evidence/accepting.md has the method, and what it assumes.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import bdtr

from zsl.options import PRECISIONS

RISK = 0.1  # that a threshold which passes is too low
# The tests begin this far into the answers that promise to be right often enough. At the very top, one error would end
# them, and near the end they have too little margin.
START, FIRST_ERRORS = 0.5, 2
# An answer that nobody was asked about counts as wrong this many times as often as its probability says.
DISTRUST, MAX_UNCHECKED = 2, 0.25
FEWEST_ERRORS, MOST_ERRORS = 1 / 3, 0.55  # that a plan reckons with, of those that are allowed
FEWEST_SUREST = 30
RIGHT, WRONG, UNCHECKED = "+", "-", "?"


@dataclass(frozen=True)
class Trials:
    """A model's answers on independent photos that it was not fitted on, the surest first."""

    probabilities: np.ndarray  # (n_trial,)
    verdicts: np.ndarray  # (n_trial,), each RIGHT, WRONG or UNCHECKED

    @classmethod
    def of(cls, probabilities: np.ndarray, verdicts: np.ndarray) -> Self:
        order = np.argsort(-probabilities, kind="stable")
        return cls(probabilities[order].astype(float), verdicts[order])

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Self:
        return cls(np.array(stored["probabilities"], float), np.array(list(stored["verdicts"]), "U1"))

    def stored(self) -> dict[str, Any]:
        return {"probabilities": self.probabilities.round(8).tolist(), "verdicts": "".join(self.verdicts)}

    def __len__(self) -> int:
        return len(self.probabilities)

    def threshold(self, precision: float) -> float | None:
        """The lowest probability that is proven for this precision, or for a higher one of `PRECISIONS`.

        Each precision's tests begin at another place, so a lower precision alone could accept fewer answers.
        """
        found = (self._proven(each) for each in (precision, *(each for each in PRECISIONS if each > precision)))
        return min((each for each in found if each is not None), default=None)

    def _proven(self, precision: float) -> float | None:
        """The lowest probability that passes its test, as all before it did. None if the first test fails.

        Which thresholds are tested, and in what order, does not depend on which answers are right.
        """
        errors, n_checked, found = self._errors(precision), (self.verdicts != UNCHECKED).cumsum(), None
        for place in self._places_to_test(precision):
            if bdtr(min(round(errors[place]), n_checked[place]), n_checked[place], 1 - precision) > RISK:
                break
            found = float(self.probabilities[place])
        return found

    def share_from(self, threshold: float) -> float:
        return float((self.probabilities >= threshold).mean())

    def contradict(self, threshold: float, precision: float) -> bool:
        """Whether the checked answers from this probability on are wrong too often. One error alone is not enough."""
        verdicts = self.verdicts[(self.probabilities >= threshold) & (self.verdicts != UNCHECKED)]
        return bool((verdicts == WRONG).sum() > max(1, (1 - precision) * len(verdicts)))

    def n_checked(self, among: int | None = None) -> int:
        """Of all answers, or of so many of the surest."""
        return int((self.verdicts[:among] != UNCHECKED).sum())

    def n_promising(self, precision: float) -> int:
        """How many of the surest answers would be right often enough, if their probabilities were true."""
        return n_promising(self.probabilities, precision)

    def n_needed(self, precision: float) -> int:
        """About how many checked answers like the surest of these prove a threshold."""
        (n_wrong, n_surest), allowed = self._surest(precision), 1 - precision
        rate = np.clip(n_wrong / max(n_surest, FEWEST_SUREST), allowed * FEWEST_ERRORS, allowed * MOST_ERRORS)
        counts = least_counts(precision, round(100 / allowed))
        return int(counts[(rate * counts <= np.arange(len(counts))).argmax()])

    def err_too_often(self, precision: float) -> bool:
        """Whether even the surest answers are clearly right less often than this."""
        n_wrong, n_surest = self._surest(precision)
        return n_surest >= FEWEST_SUREST and bool(bdtr(n_surest - n_wrong, n_surest, precision) <= RISK)

    def _surest(self, precision: float) -> tuple[int, int]:
        """How many are wrong of the checked answers that a first test would take, and how many those are."""
        count = max(FEWEST_SUREST, round(START * self.n_checked(self.n_promising(precision))))
        surest = self.verdicts[self.verdicts != UNCHECKED][:count]
        return int((surest == WRONG).sum()), len(surest)

    def _errors(self, precision: float) -> np.ndarray:
        """(n_trial,) among the surest one, two and so on. The checked answers must make up for the unchecked ones."""
        beyond_allowed = ((DISTRUST * (1 - self.probabilities)).clip(max=1) - (1 - precision)).clip(min=0)
        return np.where(self.verdicts == UNCHECKED, beyond_allowed, self.verdicts == WRONG).cumsum()

    def _places_to_test(self, precision: float) -> np.ndarray:
        """Rising places in the order. Each allows one more error than the last, and none splits a tie."""
        ends = np.flatnonzero((np.diff(self.probabilities, append=-1) != 0) & (self.probabilities > 0))
        n_checked = (self.verdicts != UNCHECKED).cumsum()
        ends = ends[n_checked[ends] >= (1 - MAX_UNCHECKED) * (ends + 1)]
        if not len(ends) or not len(steps := least_counts(precision, n_checked[ends[-1]])):
            return ends[:0]
        start = START * self.n_checked(min(self.n_promising(precision), ends[-1] + 1))
        first = max((steps <= start).sum() - 1, min(FIRST_ERRORS, len(steps) - 1))
        return np.unique([*ends[np.searchsorted(n_checked[ends], steps[first:])], ends[-1]])


def least_counts(precision: float, most: int) -> np.ndarray:
    """For no error, one error and so on, the fewest answers that pass the binomial test, as far as `most` answers."""
    errors = np.arange(int(most * (1 - precision)) + 1)
    low, high = errors, np.full(len(errors), most + 1)
    while (high - low > 1).any():
        middle = (low + high) // 2
        passes = bdtr(errors, middle, 1 - precision) <= RISK
        low, high = np.where(passes, low, middle), np.where(passes, middle, high)
    return high[high <= most]


def n_promising(falling: np.ndarray, precision: float) -> int:
    """How many of these probabilities (n_answer,), from the first on, have a mean of at least `precision`."""
    return int((falling.cumsum() >= precision * np.arange(1, len(falling) + 1)).sum())


def share_to_play_unseen(n_unseen: int, n_class: int) -> float:
    """The share of the photos that is taken to be of classes without photos.

    Such a class is taken to be as common as any other. Their errors come by the class, and a few classes may all be
    hard ones, so the share is raised by two standard errors.
    """
    return min(1, (n_unseen + 2 * n_unseen**0.5) / n_class)
