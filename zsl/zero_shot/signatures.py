"""A few numbers per photo, by which it is known again under any name and at any precision."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from zsl.sampling import spread

N_NUMBERS = 16
# Of the photos' spread. Another precision moves a vector by half of this, and a burst's next photo by several times it.
SAME_PHOTO = 0.06
SHARE_OF_GAP, N_SAMPLED, N_NEIGHBOURS = 0.3, 200, 8  # of the usual distance to the nearest other photo


@dataclass(frozen=True)
class Signatures:
    projection: Tensor  # (n_feature, N_NUMBERS), random
    points: Tensor  # (n_photo, N_NUMBERS)

    @classmethod
    def of(cls, parts: Iterable[Tensor], n_feature: int) -> Self:
        """parts: each (n_photo, n_feature or more). Only the first `n_feature` columns count."""
        projection = torch.from_numpy(np.random.default_rng(0).standard_normal((n_feature, N_NUMBERS), np.float32))
        points = [part[:, :n_feature].cpu() @ projection for part in parts]
        return cls(projection, torch.cat([projection[:0], *points]))

    def extended(self, features: Tensor) -> Self:
        return type(self)(self.projection, torch.cat([self.points, self._project(features)]))

    def include(self, features: Tensor) -> np.ndarray:
        """Whether each photo is among these. features: (n_photo, n_feature or more). Returns (n_photo,)."""
        if not len(self.points):
            return np.zeros(len(features), bool)
        distances = self._tree.query(self._project(features).numpy(), distance_upper_bound=self._radius)[0]
        return np.isfinite(distances)

    @cached_property
    def _radius(self) -> float:
        rounding = 1e-5 * float(self.points.norm(dim=1).mean())
        radius = SAME_PHOTO * float(self.points.var(0, correction=0).sum().sqrt())
        # Photos from a fixed camera lie so close together that new ones would pass for old.
        neighbours = self._tree.query(spread(self.points, N_SAMPLED).numpy(), N_NEIGHBOURS)[0]
        gaps = np.where(neighbours > rounding, neighbours, np.inf).min(1)
        return max(rounding, min(radius, SHARE_OF_GAP * float(np.median(gaps))))

    def _project(self, features: Tensor) -> Tensor:
        return features[:, : len(self.projection)].cpu().nan_to_num(0) @ self.projection

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points.numpy())
