"""From a score to the share of known photos that score lower, also where that share is too small to count."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit
from torch import Tensor

SHARES = np.array([1e-4, 0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 0.95, 1])
TAIL = 0.1  # the lowest scores, whose spread says how the rest of the tail falls
EXTRA_FREEDOM = 3  # keeps Student's t of two or three draws from accepting everything
LEAST_STEP = 1e-4


@dataclass(frozen=True)
class Quantiles:
    scores: Tensor  # at `SHARES`, rising

    @classmethod
    def of(cls, scores: Tensor, n_independent: int, usual_spread: float) -> Self:
        """scores: (n_photo,), of photos that come from so many groups or classes.

        Each is the lowest of three: the count, Student's t, and an exponential tail beyond what so few can show.
        """
        values, n = scores.double().cpu().numpy(), n_independent
        # A few photos may agree by chance, so a spread below the usual one is believed only as they grow in number.
        variance = max(values.var(), (n * values.var() + EXTRA_FREEDOM * usual_spread**2) / (n + EXTRA_FREEDOM))
        spread, lowest = variance**0.5, 1 / (n + 1)
        by_t = values.mean() + spread * (1 + 1 / n) ** 0.5 * stdtrit(n + EXTRA_FREEDOM, SHARES.clip(max=0.5))
        edge = np.quantile(values, max(TAIL, lowest))
        fall = (edge - values[values <= edge]).mean()
        by_tail = np.quantile(values, lowest) + fall * np.log(SHARES / lowest)
        found = np.minimum(np.quantile(values, SHARES), np.where(SHARES <= TAIL, by_t, np.inf))
        found = np.minimum(found, np.where(lowest > SHARES, by_tail, np.inf))
        return cls(scores.new_tensor(found + LEAST_STEP * np.arange(1 - len(SHARES), 1)))

    def __call__(self, scores: Tensor) -> Tensor:
        """scores: (n_photo,). Returns (n_photo,), from 0 to 1, whose logarithm is linear between the quantiles."""
        passed = ((scores[:, None] - self.scores[:-1]) / (self.scores[1:] - self.scores[:-1])).clamp(max=1)
        logs = scores.new_tensor(np.log(SHARES))
        steps = logs[1:] - logs[:-1]
        return (logs[0] + passed[:, 0] * steps[0] + passed[:, 1:].clamp(min=0) @ steps[1:]).exp().clamp(max=1)
