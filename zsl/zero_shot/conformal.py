"""Conformal prediction: how likely a class must be to stay in a photo's set."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.special import logsumexp
from torch import Tensor

from zsl.zero_shot.contests import RANKS, Contests

MAX_PHOTOS = 4000


@dataclass(frozen=True)
class Margins:
    """How validation photos fared against their rivals, as in `Contests`. All have a row per photo."""

    seen: Tensor  # whether its class played seen
    labels: Tensor
    rows: Tensor
    seen_gaps: Tensor
    unseen_gaps: Tensor
    n_seen_rivals: Tensor
    n_unseen_rivals: Tensor

    @classmethod
    def of(cls, contests: Contests) -> Self:
        kept = np.random.default_rng(0).permutation(len(contests.rows))[:MAX_PHOTOS]
        columns = (
            *(contests.outcomes.seen, contests.outcomes.label, contests.rows),
            *(contests.seen_gaps, contests.unseen_gaps, contests.n_seen_rivals, contests.n_unseen_rivals),
        )
        return cls(*(torch.from_numpy(column[kept]) for column in columns))

    def thresholds(self, confidence: float, n_seen: int, n_unseen: int) -> tuple[float, float]:
        """The least log-probability of a seen class, and of an unseen one, among this many candidates of each kind.

        Each group has its own, so that the sets hold for both. With one photo per class none is left to test a seen
        class, and that takes the threshold of a class without photos, which is the harder case.
        """
        of_unseen = self._threshold(confidence, False, n_seen, n_unseen - 1)
        return self._threshold(confidence, bool(self.seen.any()), n_seen - 1, n_unseen), of_unseen

    def _threshold(self, confidence: float, seen: bool, n_seen_rivals: int, n_unseen_rivals: int) -> float:
        rows, generator = (self.seen == seen).numpy(), np.random.default_rng(0)
        n_photo = len(self.rows[rows].unique())
        level = math.ceil((n_photo + 1) * confidence - 1e-9) / max(1, n_photo)
        if level > 1 or not n_photo:
            return -math.inf
        rivals = [
            _drawn(self.seen_gaps.numpy()[rows], self.n_seen_rivals.numpy()[rows], n_seen_rivals, generator),
            _drawn(self.unseen_gaps.numpy()[rows], self.n_unseen_rivals.numpy()[rows], n_unseen_rivals, generator),
        ]
        gaps, counts = (np.concatenate(each, axis=1) for each in zip(*rivals, strict=True))
        gaps = np.where(counts > 0, gaps, -np.inf)
        surprise = np.logaddexp(0, logsumexp(gaps + np.log(counts.clip(min=1)), axis=1))
        surprise[gaps.max(1) < 0] = 0  # The likeliest class is in every set.
        labels = self.labels.numpy()[rows]
        return -float(np.quantile(surprise, level, method="inverted_cdf", weights=1 / np.bincount(labels)[labels]))


def _drawn(gaps: np.ndarray, n_rivals: np.ndarray, n_wanted: int, generator: np.random.Generator) -> list[np.ndarray]:
    """The gaps (n_photo, n_rank), and how often each occurs among `n_wanted` rivals drawn at random."""
    ranks = RANKS[: gaps.shape[1] + 1].clip(max=n_rivals[:, None])
    expected = np.diff(ranks) * (max(0, n_wanted) / n_rivals.clip(min=1))[:, None]
    return [gaps, np.floor(expected + generator.random(expected.shape))]
