"""A few numbers per photo, by which it is known again under any name and at any precision."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial import KDTree

N_NUMBERS = 16
# Of the photos' spread. Another precision moves a vector by half of this, and a burst's next photo by several times it.
SAME_PHOTO = 0.06
SHARE_OF_GAP, N_SAMPLED, N_NEIGHBOURS = 0.3, 200, 8  # of the usual distance to the nearest other photo


@dataclass(frozen=True)
class Signatures:
    projection: np.ndarray  # (width, N_NUMBERS), random
    points: np.ndarray  # (n_photo, N_NUMBERS)

    @classmethod
    def of(cls, parts: Iterable[np.ndarray], width: int) -> Self:
        """parts: each (n_photo, width)."""
        projection = np.random.default_rng(0).standard_normal((width, N_NUMBERS), np.float32)
        return cls(projection, np.concatenate([projection[:0], *(part @ projection for part in parts)]))

    def include(self, features: np.ndarray) -> np.ndarray:
        """Whether each photo is among these. features: (n_photo, width). Returns (n_photo,)."""
        if not len(self.points):
            return np.zeros(len(features), bool)
        distances = self._tree.query(features @ self.projection, distance_upper_bound=self._radius)[0]
        return np.isfinite(distances)

    @cached_property
    def _radius(self) -> float:
        rounding = 1e-5 * float(np.linalg.norm(self.points, axis=1).mean())
        radius = SAME_PHOTO * float(self.points.var(0).sum() ** 0.5)
        # Photos from a fixed camera lie so close together that new ones would pass for old.
        neighbours = self._tree.query(self.points[:: 1 + len(self.points) // N_SAMPLED], N_NEIGHBOURS)[0]
        gaps = np.where(neighbours > rounding, neighbours, np.inf).min(1)
        return max(rounding, min(radius, SHARE_OF_GAP * float(np.median(gaps))))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)
