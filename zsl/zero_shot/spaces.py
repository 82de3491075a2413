"""The space in which each view of a photo meets the classes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from zsl.encoders import Encoder, Examples
from zsl.encoders.scaling import Whitening
from zsl.prototypes import class_means
from zsl.registry import BACKBONE, FRAME, FRAME_VLM, MIDDLE, VLM

POINT_SCALE = 4  # on a squared distance, in units of the classes' own spread
LENGTHS = {
    BACKBONE: 1.5,
    VLM: 5.0,
    MIDDLE: 1.5,
    FRAME: 1.5,
    FRAME_VLM: 5.0,
}  # At these scales, a photo's embedding lies near its prototype.
# All classes may have the same frames, and what little then differs between them must not be magnified.
LEAST_RADII = {BACKBONE: 1e-6, VLM: 1e-6, FRAME: 0.3, FRAME_VLM: 0.1}

Views = dict[str, Tensor]  # photos' vectors by name, each (n_photo, width)


def on_device(views: Mapping[str, np.ndarray | Tensor], device: torch.device) -> Views:
    return {name: torch.as_tensor(features, device=device) for name, features in views.items()}


def rows_of(views: Views, rows: Tensor | slice | list[int]) -> Views:
    return {name: features[rows] for name, features in views.items()}


class Linear(NamedTuple):
    """Scores of the form `point · vectors + bias`, for a photo's point in one space."""

    vectors: Tensor  # (..., n_class, dim)
    bias: Tensor  # (..., n_class)

    def scores(self, points: Tensor) -> Tensor:
        """points: (n_photo, dim). Returns (n_photo, n_class)."""
        return points @ self.vectors.T + self.bias

    def as_prototypes(self) -> tuple[Tensor, Tensor]:
        """Prototypes and biases that give the same scores, up to a number that all classes share."""
        return self.vectors / 2, self.bias + self.vectors.square().sum(-1) / 4

    def only(self, classes: Tensor) -> "Linear":
        """Zero outside the mask `classes` (n_class,)."""
        return Linear(self.vectors * classes[:, None], self.bias * classes)


@dataclass(frozen=True)
class Spread:
    """Centres points on the seen classes, and scales them so that those classes' means have about unit length."""

    centre: Tensor  # (dim,)
    radius: Tensor  # ()
    scatter: Tensor  # (), a photo's mean squared distance from its class, after scaling

    @classmethod
    def fit(cls, points: Tensor, seen: Examples, least_radius: float = 1e-6) -> Self:
        """points: (n_photo, dim)."""
        if not seen.n_class:
            return cls.neutral(points)
        means = class_means(points, seen.labels, seen.n_class)
        radius = (means - means.mean(0)).square().sum(1).mean().sqrt().clamp(min=least_radius)
        scatter = (points - means[seen.labels]).square().sum() / max(1, len(points) - seen.n_class)
        return cls(means.mean(0), radius, scatter / radius**2)

    @classmethod
    def neutral(cls, points: Tensor) -> Self:
        return cls(points.new_zeros(points.shape[1]), points.new_ones(()), points.new_zeros(()))

    def __call__(self, points: Tensor) -> Tensor:
        return (points - self.centre) / self.radius


@dataclass(frozen=True)
class Space(ABC):
    spread: Spread
    length: float  # from a photo's point to its embedding

    @property
    def dim(self) -> int:
        return len(self.spread.centre)

    @abstractmethod
    def points(self, features: Tensor) -> Tensor:
        """features: (n_photo, width). Returns (n_photo, dim)."""

    @abstractmethod
    def compare(self, features: Tensor) -> Tensor:
        """Unit vectors (n_photo, dim), for comparing photos with photos."""

    def place(self, points: Tensor) -> Tensor:
        """From points (..., dim) to where distances are measured."""
        return points

    def near(self, places: Tensor, bias: Tensor | float = 0) -> Linear:
        """Less the squared distance from `places` (..., n_class, dim), but for the photo's own length."""
        return Linear(2 * POINT_SCALE * places, POINT_SCALE * (bias - places.square().sum(-1)))


@dataclass(frozen=True)
class BackboneSpace(Space):
    """That of the encoder, which also places a class by its attributes."""

    encoder: Encoder

    def points(self, features: Tensor) -> Tensor:
        return self.spread(self.encoder.embed(features))

    def compare(self, features: Tensor) -> Tensor:
        return self.encoder.compare(features)


@dataclass(frozen=True)
class VlmSpace(Space):
    """The vision-language model's own unit vectors, which texts share. Distances are measured after whitening."""

    whitening: Whitening

    @classmethod
    def fit(cls, seen: Examples, least_radius: float) -> Self:
        points = normalize(seen.features, dim=-1)
        whitening = Whitening.fit(Examples(points, seen.labels, seen.attributes))
        return cls(Spread.fit(whitening.linear(points), seen, least_radius), LENGTHS[VLM], whitening)

    def points(self, features: Tensor) -> Tensor:
        return normalize(features, dim=-1)

    def compare(self, features: Tensor) -> Tensor:
        return self.whitening(self.points(features))

    def place(self, points: Tensor) -> Tensor:
        return self.spread(self.whitening.linear(points))

    def near(self, places: Tensor, bias: Tensor | float = 0) -> Linear:
        """Whitening is linear, and so folds into the vectors."""
        vectors, bias = super().near(places, bias)
        centred = self.around_centre(vectors @ self.whitening.matrix / self.spread.radius)
        return Linear(centred.vectors, centred.bias + bias)

    def around_centre(self, vectors: Tensor) -> Linear:
        """Scores that are zero for an average photo."""
        return Linear(vectors, -vectors @ self.whitening.centre)


@dataclass(frozen=True)
class MiddleSpace(Space):
    """That of a middle block, which still has the shapes and textures that no caption tells apart."""

    @classmethod
    def fit(cls, seen: Examples) -> Self:
        return cls(Spread.fit(normalize(seen.features, dim=-1), seen), LENGTHS[MIDDLE])

    def points(self, features: Tensor) -> Tensor:
        return self.spread(normalize(features, dim=-1))

    def compare(self, features: Tensor) -> Tensor:
        return normalize(self.points(features), dim=-1)


SPACES: dict[str, type[Space]] = {
    BACKBONE: BackboneSpace,
    VLM: VlmSpace,
    MIDDLE: MiddleSpace,
    FRAME: BackboneSpace,
    FRAME_VLM: VlmSpace,
}


def side_by_side(parts: list[Tensor]) -> Tensor:
    """parts: each (..., dim). One part is not copied."""
    return torch.cat(parts, -1) if len(parts) > 1 else parts[0]
