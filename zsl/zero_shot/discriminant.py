"""The seen classes' photos in one space, and the directions in which they tell their classes apart."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from zsl.encoders.scaling import identity_like, within_class_covariance
from zsl.prototypes import class_means
from zsl.zero_shot.spaces import Space

SHRINKAGE = 0.25
# Much of what sets the means of few photos apart is light, pose and background. So the covariance starts from theirs,
# with this weight in photos per class, and moves to the scatter within classes as they gain photos.
MEANS_WEIGHT = 0.05


@dataclass(frozen=True)
class Discriminant:
    """Scores by the cosine of a photo to a class's mean, after whitening, as if all photos had one length."""

    centre: Tensor  # (dim,)
    precision: Tensor  # (dim, dim)
    longest: Tensor  # (), of the directions toward the means that it was fitted on

    @classmethod
    def fit(cls, points: Tensor, labels: Tensor, means: Tensor) -> Self:
        """points: (n_photo, dim). labels: (n_photo,). means: (n_class, dim)."""
        centre = means.mean(0)
        between = (means - centre).T @ (means - centre) / len(points)
        covariance = within_class_covariance(points - means[labels], labels) + MEANS_WEIGHT * between
        variance = covariance.diagonal().mean().clamp(min=1e-12)
        precision = torch.linalg.inv((covariance / variance).lerp(identity_like(covariance), SHRINKAGE))
        # The less is whitened away, the longer the directions, and folds have fewer photos than the final fit.
        lengths = _directions(means - centre, precision).square().sum(1)
        scale = ((points - centre).square().sum(1).mean() * lengths.mean()).clamp(min=1e-12)
        return cls(centre, precision / scale, (lengths.max() / scale).sqrt())

    def toward(self, means: Tensor) -> Tensor:
        """means: (..., dim). Returns the same shape.

        The whitening has damped the photos that it was fitted on. A mean of other photos would outshout them.
        """
        vectors = _directions(means - self.centre, self.precision)
        return vectors * (self.longest / vectors.norm(dim=-1, keepdim=True).clamp(min=1e-12)).clamp(max=1)


def _directions(offsets: Tensor, precision: Tensor) -> Tensor:
    vectors = offsets @ precision
    return vectors / (vectors * offsets).sum(-1, keepdim=True).clamp(min=1e-12).sqrt()


@dataclass(frozen=True)
class SeenPoints:
    space: Space
    points: Tensor  # (n_photo, dim)
    labels: Tensor  # (n_photo,)
    n_class: int

    @cached_property
    def means(self) -> Tensor:
        return class_means(self.points, self.labels, self.n_class)

    @cached_property
    def discriminant(self) -> Discriminant:
        return Discriminant.fit(self.points, self.labels, self.means)
