"""A few numbers per photo, by which it is known again under any name and at any precision."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

N_NUMBERS = 16
# Of the photos' spread. Another precision moves a vector by half of this, and a burst's next photo by several times it.
SAME_PHOTO = 0.06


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
        spread = self.points.var(0).sum().sqrt().nan_to_num(0)
        radius = max(SAME_PHOTO * float(spread), 1e-5 * float(self.points.norm(dim=1).mean()))
        return np.isfinite(self._tree.query(self._project(features).numpy(), distance_upper_bound=radius)[0])

    def _project(self, features: Tensor) -> Tensor:
        return features[:, : len(self.projection)].cpu().nan_to_num(0) @ self.projection

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points.numpy())
