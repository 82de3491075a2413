"""Standing in for a view that ready-made features lack."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from zsl.encoders.ridge import ridge_weights
from zsl.registry import BACKBONE, VLM
from zsl.zero_shot.spaces import Views

RIDGE = 1e-2


@dataclass(frozen=True)
class Guess:
    """Ridge regression of one view on the models' outputs."""

    weights: Tensor  # (n_input, width)
    offset: Tensor  # (width,)

    @classmethod
    def fit(cls, known: Views, target: Tensor) -> Self:
        """target: (n_photo, width)."""
        centre = (inputs := _inputs(known)).mean(0)
        covariance = (inputs - centre).T @ (inputs - centre)
        weights = ridge_weights(covariance, (inputs - centre).T @ target, RIDGE * covariance.diagonal().mean() + 1e-12)
        return cls(weights, target.mean(0) - centre @ weights)

    def __call__(self, known: Views) -> Tensor:
        """Returns (n_photo, width)."""
        return _inputs(known) @ self.weights + self.offset


def _inputs(known: Views) -> Tensor:
    return torch.cat([known[view] for view in (BACKBONE, VLM) if view in known], 1)
