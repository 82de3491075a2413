"""Telling photos of none of the classes from those of known ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from zsl.zero_shot.calibration import FittedFold
from zsl.zero_shot.classifier import Calibration, mask_out

MAX_KEPT = 2000
RIVAL_WEIGHT = 0.5


def goodness_of_fit(scores: Tensor, allowed: Tensor, seen: Tensor) -> Tensor:
    """The best allowed score, less a part of the best among the other seen classes.

    A blurred photo of a known class is far from every class. An out-of-catalogue one is as near a rival as the winner.
    scores: (n_photo, n_class). allowed, seen: (n_class,). Returns (n_photo,).
    """
    best = mask_out(scores, allowed).max(-1, keepdim=True)
    rival = mask_out(scores, seen).scatter(1, best.indices, -torch.inf).amax(-1)
    return best.values[:, 0] - RIVAL_WEIGHT * rival.nan_to_num(neginf=0)


@dataclass(frozen=True)
class Familiarity:
    """How well validation photos fitted their own group of classes, sorted.

    Photos of unseen classes lie further from their prototypes, so each group has its own reference scores.
    """

    seen: Tensor
    unseen: Tensor

    @classmethod
    def fit(cls, folds: Sequence[FittedFold], calibration: Calibration) -> Self:
        groups: tuple[list[Tensor], list[Tensor]] = [], []
        for fold in folds:
            classifier, embeddings = fold.calibrated(calibration)
            scores, seen = classifier.scores(embeddings), classifier.seen
            for group, classes in zip(groups, (seen, ~seen), strict=True):
                group.append(goodness_of_fit(scores[classes[fold.labels]], classes, seen))
        fits = (torch.cat(group).sort().values for group in groups)
        return cls(*(each[:: 1 + len(each) // MAX_KEPT].contiguous() for each in fits))

    def __call__(self, scores: Tensor, allowed: Tensor, seen: Tensor) -> Tensor:
        """The share of known photos that fit worse than each of these, in the group where that share is highest.

        scores: (n_photo, n_class). allowed, seen: (n_class,). Returns (n_photo,).
        """
        fit = goodness_of_fit(scores, allowed, seen)
        groups = self._references(allowed, seen)
        return torch.stack([(torch.searchsorted(each, fit, right=True) + 1) / (len(each) + 1) for each in groups]).amax(
            0
        )

    def lowest(self, allowed: Tensor, seen: Tensor) -> float:
        """The familiarity of a photo that fits worse than every validation photo."""
        return max(1 / (len(each) + 1) for each in self._references(allowed, seen))

    def _references(self, allowed: Tensor, seen: Tensor) -> list[Tensor]:
        of_seen = self.seen if len(self.seen) else self.unseen  # With one photo per class, none is left to test.
        return [each for each, classes in ((of_seen, seen), (self.unseen, ~seen)) if (classes & allowed).any()]
