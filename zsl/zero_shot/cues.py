"""What a photo is compared with to judge whether it is of the catalogue at all: kept photos, and the classes' texts.

These are cosines in the models' own spaces. The classifier's space keeps only what tells the classes apart.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zsl.registry import VLM
from zsl.zero_shot.spaces import Views

# Each name is drawn this far toward the mean of all, or a dog would pass for the pear "Kaiser".
TOWARD_CATALOGUE = 0.5
EVERYDAY_WEIGHT = 0.5
SAME_TEXT = 0.97  # An everyday subject this close to a name is one of the classes.
FEWEST_GROUPS = 10  # in all, to set a standard by
MOST_IMBALANCE = 3  # A photo finds a nearer one among many than among few.


@dataclass(frozen=True)
class Anchors:
    """Some of each class's photos."""

    views: Views  # of unit length, in half precision
    labels: Tensor  # (n_anchor,), −1 for one that has lost its label
    groups: Tensor  # (n_anchor,)

    @classmethod
    def of(cls, views: Views, labels: Tensor, groups: Tensor) -> Self:
        return cls({view: normalize(each, dim=-1).half() for view, each in views.items()}, labels, groups)

    @cached_property
    def classes(self) -> Tensor:
        return self.labels[self.labels >= 0].unique()

    @cached_property
    def is_well_shown(self) -> Tensor:
        """For each of `classes`, whether it has several separate photos, and not far fewer than the others."""
        pairs = torch.stack([self.labels, self.groups])[:, self.labels >= 0]
        n_groups = pairs.unique(dim=1)[0].unique(return_counts=True)[1]
        return (n_groups >= (n_groups.median() / MOST_IMBALANCE).clamp(min=2)) & (n_groups.sum() >= FEWEST_GROUPS)

    @cached_property
    def firsts(self) -> "Anchors":
        """One of each class."""
        vectors, groups = self._by_class
        step = len(groups) // len(self.classes)
        return Anchors({view: each[::step] for view, each in vectors.items()}, self.classes, groups[::step])

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of the matrices that `nearest` multiplies by."""
        return [tuple(each.shape) for each in self._by_class[0].values()]

    @cached_property
    def _by_class(self) -> tuple[Views, Tensor]:
        """Vectors and groups, with as many rows for each class in turn. A smaller class repeats its last."""
        order = self.labels.argsort(stable=True)[int((self.labels < 0).sum()) :]
        counts = self.labels[order].unique(return_counts=True)[1][:, None]
        places = torch.arange(int(counts.max()), device=order.device).minimum(counts - 1)
        rows = order[(counts.cumsum(0) - counts + places).flatten()]
        return {view: each[rows].float() for view, each in self.views.items()}, self.groups[rows]

    def nearest(self, views: Views, groups: Tensor | None = None) -> list[Tensor]:
        """For each view, the cosines (n_photo, len(classes)) to each class's nearest photo of another group."""
        kept, found = self._by_class, []
        for view, vectors in kept[0].items():
            cosines = normalize(views[view], dim=-1) @ vectors.T
            if groups is not None:
                cosines.masked_fill_(groups[:, None] == kept[1], -torch.inf)
            found.append(cosines.reshape(-1, len(self.classes), len(kept[1]) // len(self.classes)).amax(-1))
        return found


@dataclass(frozen=True)
class Texts:
    names: Tensor  # (n_class, n_vlm), of unit length
    everyday: Tensor  # (n_subject, n_vlm)

    @classmethod
    def of(cls, vectors: Tensor, everyday: Tensor, by_prose: bool = False) -> Self:
        """vectors: (n_class, 3, n_vlm), as in `Class`. `by_prose` is for classes whose names are codes."""
        names, prose = vectors[:, :2].nanmean(1), vectors[:, 2]
        names = normalize((prose.where(prose.isfinite(), names) if by_prose else names).nan_to_num(0), dim=-1)
        is_rival = (everyday @ names.T).amax(1) < SAME_TEXT
        return cls(names, everyday * is_rival[:, None])

    def cosines(self, views: Views) -> Tensor:
        """(n_photo, n_class)."""
        return normalize(views[VLM], dim=-1) @ self.names.T

    def leads(self, views: Views, cosines: Tensor) -> Tensor:
        """How far each of the `cosines` (n_photo, n_class) is ahead of a part of the likeliest everyday subject's."""
        points, centre = normalize(views[VLM], dim=-1), TOWARD_CATALOGUE * normalize(self.names.mean(0), dim=0)
        drawn = (cosines + points @ centre[:, None]) / (self.names + centre).norm(dim=-1)
        return drawn - EVERYDAY_WEIGHT * (points @ self.everyday.T).amax(1, keepdim=True)
