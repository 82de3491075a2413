"""Encoders: from a class's attributes to a point among the photos' embeddings.

An encoder is a frozen dataclass of tensors, which is all that a run stores of it. A new one is a file here
and a line in `zsl.registry`.
"""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zsl.registry import ENCODERS

Settings = dict[str, float]


@dataclass(frozen=True)
class Examples:
    """Photos of some classes. Every class to be fitted on has at least one."""

    features: Tensor  # (n_photo, n_feature)
    labels: Tensor  # (n_photo,)
    attributes: Tensor  # (n_class, n_attribute), as in the sheet; NaN where unknown

    @property
    def n_class(self) -> int:
        return len(self.attributes)


@dataclass(frozen=True)
class Trial:
    """Seen classes in two groups, of which `held_out` plays unseen."""

    training: Examples
    held_out: Examples


@dataclass(frozen=True)
class Encoder(ABC):
    @abstractmethod
    def embed(self, features: Tensor) -> Tensor:
        """features: (n_photo, n_feature). Returns (n_photo, dim)."""

    def compare(self, features: Tensor) -> Tensor:
        """As `embed`, of unit length, for heads that compare photos with photos alone."""
        return normalize(self.embed(features), dim=-1)

    @abstractmethod
    def predict(self, attributes: Tensor) -> tuple[Tensor, Tensor]:
        """attributes: (n_class, n_attribute). Returns points (n_class, dim) and their biases (n_class,)."""

    def blend(
        self, predicted: tuple[Tensor, Tensor], means: Tensor, share: Tensor, n_photos: Tensor, scatter: float
    ) -> tuple[Tensor, Tensor]:
        """Prototypes (..., n_way, dim) and biases (..., n_way), `share` of the way from `predicted` to the photos.

        means: (..., n_way, dim). share, n_photos: (..., n_way). scatter: as in `Calibration`.
        """
        points, prior_bias = predicted
        noise = share.square() * scatter / n_photos.clamp(min=1e-6)
        prototypes, bias = self.finish(points.lerp(means, share[..., None]), noise)
        return prototypes, bias + (1 - share) * prior_bias

    def finish(self, points: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Turn points into prototypes and biases, once photos have been blended in.

        points: (..., n_way, dim). noise: (..., n_way), the squared error that comes of averaging few photos.
        It lengthens the distance to every query alike, so the bias gives it back.
        """
        return points, noise


@dataclass(frozen=True)
class AttributeEncoder(Encoder):
    """One that learns from the seen classes' photos and attributes alone."""

    max_folds: ClassVar[int] = 20

    @classmethod
    def choose(cls, trials: Iterable[Trial], seed: int) -> Settings:
        """Choose the settings that `fit` will be given."""
        return {}

    @classmethod
    @abstractmethod
    def fit(cls, seen: Examples, settings: Settings, seed: int) -> Self: ...


def is_described(descriptions: Tensor) -> Tensor:
    """descriptions: (n_class, n_number), NaN where unknown. Returns (n_class,)."""
    return ~descriptions.isnan().all(dim=1)


def without_bias(points: Tensor) -> tuple[Tensor, Tensor]:
    return points, torch.zeros_like(points[..., 0])


def encoder_named(name: str | None) -> type[AttributeEncoder]:
    return pkgutil.resolve_name(ENCODERS[name] if name else "zsl.encoders.photos_only:PhotosOnly")
