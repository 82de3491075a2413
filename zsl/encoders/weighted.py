"""Kernel ridge regression over weighted attributes, in a space that does not pull photos toward seen classes.

The constants were chosen on folds of seen classes, and docs/evidence/cub.md says what each part adds.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from zsl.encoders import AttributeEncoder, Examples, Settings, without_bias
from zsl.encoders.columns import WeightedColumns
from zsl.encoders.ridge import anchors_among, gaussian_kernel, kernel_ridge, ridge_weights
from zsl.encoders.scaling import Whitening
from zsl.prototypes import class_means

SHRINKAGE = 0.75
DAMPING, DAMPING_FROM_COSINE = 0.6, 0.2
MIN_ANCHORS_TO_SKIP, MAX_SHARE_TO_SKIP = 256, 0.05
WIDTH, RIDGES = 0.2, (0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64)
STRETCH = 0.75
CLASSES_FOR_HALF_TRUST = 60


@dataclass(frozen=True)
class Damping:
    """Takes off part of what makes a photo resemble one seen class closely.

    Much of that is the class's own identity, which no attribute predicts and which an unseen class does not share.
    """

    directions: Tensor  # (n_anchor, dim), the unit mean of each class's photos
    removal: Tensor  # (n_anchor, dim)

    @classmethod
    def fit(cls, directions: Tensor) -> Self:
        return cls(directions, DAMPING * ridge_weights(directions @ directions.T, directions, 1.0))

    def __call__(self, whitened: Tensor) -> Tensor:
        """whitened: (n_photo, dim). Returns the same shape."""
        return torch.cat([self._damped(part) for part in whitened.split(4096)])

    def _damped(self, whitened: Tensor) -> Tensor:
        cosines = whitened @ self.directions.T
        # Among many classes a photo resembles few. NumPy finds those ten times as fast as torch, but cannot be traced.
        if cosines.is_cpu and len(self.directions) >= MIN_ANCHORS_TO_SKIP and not torch.compiler.is_exporting():
            places = torch.from_numpy(np.flatnonzero(cosines.numpy() > DAMPING_FROM_COSINE))
            if len(places) < MAX_SHARE_TO_SKIP * cosines.numel():
                starts = torch.searchsorted(places, torch.arange(len(cosines), device="cpu") * len(self.directions))
                likeness = cosines.flatten()[places] - DAMPING_FROM_COSINE
                removed = embedding_bag(
                    places % len(self.directions), self.removal, starts, mode="sum", per_sample_weights=likeness
                )
                return normalize(whitened - removed, dim=-1)
        return normalize(whitened - cosines.sub_(DAMPING_FROM_COSINE).relu_() @ self.removal, dim=-1)


@dataclass(frozen=True)
class WeightedEncoder(AttributeEncoder):
    whitening: Whitening
    damping: Damping
    centre: Tensor  # (dim,)
    radius: Tensor  # ()
    columns: WeightedColumns
    weights: Tensor  # (n_anchor, dim)
    width: Tensor  # ()
    stretch: Tensor  # ()

    @classmethod
    def fit(cls, seen: Examples, settings: Settings, seed: int) -> Self:
        trust = seen.n_class / (seen.n_class + CLASSES_FOR_HALF_TRUST)
        whitening = Whitening.fit(seen, SHRINKAGE)
        whitened = whitening(seen.features)
        damping = Damping.fit(normalize(anchors_among(class_means(whitened, seen.labels, seen.n_class)), dim=-1))
        means = class_means(damping(whitened), seen.labels, seen.n_class)
        centre = means.mean(0)
        radius = (means - centre).square().sum(1).mean().sqrt().clamp(min=1e-6)
        means = (means - centre) / radius
        columns = WeightedColumns.fit(seen.attributes, damping.directions, trust)
        weights = kernel_ridge(columns.weighed(seen.attributes).nan_to_num(0), means, WIDTH, RIDGES)
        width, stretch = means.new_tensor([WIDTH, STRETCH * trust])
        return cls(whitening, damping, centre, radius, columns, weights, width, stretch)

    def embed(self, features: Tensor) -> Tensor:
        return (self.damping(self.whitening(features)) - self.centre) / self.radius

    def compare(self, features: Tensor) -> Tensor:
        return self.whitening(features)

    def predict(self, attributes: Tensor) -> tuple[Tensor, Tensor]:
        points = gaussian_kernel(self.columns(attributes), self.columns.anchors, self.width) @ self.weights
        # Regression draws uncertain points toward the centre, where they would attract every photo.
        return without_bias(points / points.norm(dim=-1, keepdim=True).clamp(min=1e-6) ** self.stretch)
