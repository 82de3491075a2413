"""How near a photo lies to where a class's description places it.

These count for classes without photos alone. A regression has seen the others' own photos, and would earn a weight
there that fails on a new class.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self, cast

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zsl.encoders import is_described
from zsl.encoders.photos_only import PhotosOnly
from zsl.encoders.ridge import anchors_among, gaussian_kernel, kernel_ridge
from zsl.registry import BACKBONE
from zsl.zero_shot.discriminant import SeenPoints
from zsl.zero_shot.spaces import BackboneSpace, Linear, Space, VlmSpace
from zsl.zero_shot.terms import DescribedTerm
from zsl.zero_shot.wording import TextSpace, Wording

WIDTH, RIDGES = 0.25, (0.01, 0.03, 0.1, 0.3, 1, 3)


class AttributesToBackbone(DescribedTerm):
    view, reads_texts, prior = BACKBONE, False, (0, None)

    def scores(self, space: Space, said: Wording) -> Linear:
        encoder = cast(BackboneSpace, space).encoder
        points, bias = encoder.predict(said.sheet)
        points, finishing_bias = encoder.finish(points, torch.zeros_like(bias))
        near = space.near(space.spread(points), (bias + finishing_bias) / space.spread.radius**2)
        return near.only(is_described(said.sheet) & (not isinstance(encoder, PhotosOnly)))


@dataclass(frozen=True)
class Regression(DescribedTerm):
    """Kernel ridge regression from what is said of a class to its photos' mean."""

    prior, is_regression = (0, None), True
    anchors: Tensor  # (n_anchor, n_input)
    weights: Tensor  # (n_anchor, dim)
    name_share: Tensor  # (), how far a class's photos lie along `direction`

    @staticmethod
    @abstractmethod
    def inputs(said: Wording) -> Tensor: ...

    @staticmethod
    def direction(space: Space, said: Wording) -> Tensor:
        """(n_class, dim), in which a class's photos are expected before any regression."""
        return said.name.new_zeros(len(said.name), space.dim)

    @classmethod
    def fit(cls, seen: SeenPoints, texts: TextSpace, said: Wording) -> Self:
        inputs, places, direction = cls.inputs(said), seen.space.place(seen.means), cls.direction(seen.space, said)
        share = (direction * places).sum() / len(places)
        return cls(anchors_among(inputs), kernel_ridge(inputs, places - share * direction, WIDTH, RIDGES), share)

    def scores(self, space: Space, said: Wording) -> Linear:
        regressed = gaussian_kernel(self.inputs(said), self.anchors, WIDTH) @ self.weights
        return space.near(self.name_share * self.direction(space, said) + regressed)


class AttributesToVlm(Regression):
    @staticmethod
    def inputs(said: Wording) -> Tensor:
        return said.attributes

    def scores(self, space: Space, said: Wording) -> Linear:
        has_row = is_described(said.sheet)
        return super().scores(space, said).only(has_row)


class TextsToBackbone(Regression):
    view = BACKBONE

    @staticmethod
    def inputs(said: Wording) -> Tensor:
        return said.words


class EverythingToVlm(Regression):
    @staticmethod
    def inputs(said: Wording) -> Tensor:
        return torch.cat([said.words, said.attributes], 1) / 2**0.5

    @staticmethod
    def direction(space: Space, said: Wording) -> Tensor:
        return normalize(said.names @ cast(VlmSpace, space).whitening.matrix, dim=-1)
