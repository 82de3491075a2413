"""Telling photos of none of the classes from those of known ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from zsl.classifier import mask_out
from zsl.outcomes import Outcomes

MOST_KEPT = 2000


@dataclass(frozen=True)
class Familiarity:
    """The best scores that validation photos of known classes reached, sorted.

    Photos of unseen classes lie further from their prototypes, so each group has a yardstick of its own.
    """

    seen: Tensor
    unseen: Tensor

    @classmethod
    def fit(cls, outcomes: Outcomes) -> Self:
        groups = np.sort(outcomes.seen_score[outcomes.seen]), np.sort(outcomes.unseen_score[~outcomes.seen])
        return cls(*(torch.from_numpy(scores[:: 1 + len(scores) // MOST_KEPT].copy()) for scores in groups))

    def __call__(self, scores: Tensor, seen: Tensor) -> Tensor:
        """The share of known photos that fit their classes worse than each of these photos.

        scores: (n_photo, n_class). seen: (n_class,). Returns (n_photo,).
        """
        shares = []
        for yardstick, classes in ((self.seen, seen), (self.unseen, ~seen)):
            if classes.any():
                best = mask_out(scores, classes).amax(-1)
                shares.append((torch.searchsorted(yardstick, best, right=True) + 1) / (len(yardstick) + 1))
        return torch.stack(shares).amax(0)
