"""When the small model may answer alone."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

MOST_LOST = 0.002  # of the accuracy on the photos that the small model keeps
MOST_DISAGREEING = 0.06  # of those photos, if it keeps all. The less time it saves, the less it may cost.
FEWEST_KEPT = 25  # Fewer photos without a disagreement show nothing.
LEAST_FAMILIARITY = 0.02  # Below this, a photo may be of a class that the small model has hardly met.


@dataclass(frozen=True)
class Cascade:
    """The small model keeps a photo if the lead of its best class over the second is above `least_lead`."""

    least_lead: float
    share_handed_on: float
    agreement: float  # of the small model alone with what it was compared to

    @classmethod
    def fit(cls, scores: Tensor, probabilities: Tensor) -> Self:
        """The small model's scores for photos that it has not seen, and the full model's probabilities or the labels.

        Both: (n_photo, n_class). A disagreement costs what the full model's answer was likelier by.
        """
        leads, order = lead_of(scores).sort(descending=True, stable=True)
        answers = scores.argmax(1, keepdim=True)
        lost = (probabilities.amax(1) - probabilities.gather(1, answers)[:, 0])[order]
        n_kept = torch.arange(1, len(lost) + 1, device=lost.device)
        is_safe = lost.cumsum(0) <= MOST_LOST * n_kept
        is_safe &= (lost > 0).cumsum(0) <= MOST_DISAGREEING * n_kept * (n_kept / len(lost))
        most = int((n_kept * (is_safe & (n_kept >= FEWEST_KEPT))).max())
        return cls(
            float(leads[most - 1]) if most else math.inf, 1 - most / len(lost), float((lost == 0).float().mean())
        )

    def keeps(self, scores: Tensor, familiarity: Tensor) -> Tensor:
        """A mask (n_photo,). scores: (n_photo, n_class). familiarity: (n_photo,), to the small model."""
        return (lead_of(scores) > self.least_lead) & (familiarity > LEAST_FAMILIARITY)


def lead_of(scores: Tensor) -> Tensor:
    """(n_photo,) the best score less the second best. scores: (n_photo, n_class)."""
    best = scores.topk(min(2, scores.shape[1])).values
    return best[:, 0] - best[:, -1]
