"""The space in which unlabelled photos are compared. It is fitted without any label."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zsl.registry import BACKBONE, VLM
from zsl.zero_shot.spaces import Views

DIM, SHRINKAGE = 256, 0.3
# The first guesses rest mostly on the vision-language model, so the backbone has more that is new to add.
LENGTHS = {BACKBONE: 1.4, VLM: 1.0}


@dataclass(frozen=True)
class Centring:
    centre: Tensor  # (width,), of one view's unit vectors

    def __call__(self, features: Tensor) -> Tensor:
        """features: (n_photo, width). Returns unit vectors of the same shape."""
        return normalize(normalize(features, dim=-1) - self.centre, dim=-1)


@dataclass(frozen=True)
class PileSpace:
    """The models' centred unit vectors side by side, whitened along the pile's principal axes."""

    centrings: dict[str, Centring]  # by view
    matrix: Tensor  # (the views' widths, dim)

    @classmethod
    def fit(cls, views: Views) -> Self:
        centrings = {view: Centring(normalize(views[view], dim=-1).mean(0)) for view in LENGTHS if view in views}
        joined = _joined(views, centrings)
        variances, axes = _principal_axes(joined, min(DIM, len(joined) - 1))
        relative = variances.clamp(min=0) / variances.mean().clamp(min=1e-12)
        return cls(centrings, axes * (SHRINKAGE + (1 - SHRINKAGE) * relative).rsqrt())

    def __call__(self, views: Views) -> Tensor:
        """Returns unit vectors (n_photo, dim)."""
        return normalize(_joined(views, self.centrings) @ self.matrix, dim=-1)


def _joined(views: Views, centrings: dict[str, Centring]) -> Tensor:
    return torch.cat([LENGTHS[view] * centred(views[view]) for view, centred in centrings.items()], -1)


def _principal_axes(points: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """points: (n_photo, width). Returns the largest variances (n_axis,) and their axes (width, n_axis)."""
    if len(points) >= points.shape[1]:
        variances, axes = torch.linalg.eigh(points.T @ points)
        return variances[-most:], axes[:, -most:]
    variances, loadings = torch.linalg.eigh(points @ points.T)  # the smaller matrix
    return variances[-most:], normalize(points.T @ loadings[:, -most:], dim=0, eps=1e-3)
