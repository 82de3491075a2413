"""How far a photo lies in a class's direction: that of its own photos, or that of the classes described like it."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zsl.encoders.ridge import anchors_among, gaussian_kernel
from zsl.encoders.scaling import identity_like
from zsl.prototypes import squared_euclidean
from zsl.registry import BACKBONE, MIDDLE
from zsl.zero_shot.discriminant import Discriminant, SeenPoints
from zsl.zero_shot.spaces import Linear, Space
from zsl.zero_shot.terms import DescribedTerm, PhotoTerm
from zsl.zero_shot.wording import TextSpace, Wording

COSINE_SCALE = 8
WIDTH, RIDGE = 0.5, 0.1
SAME = 1e-4  # a squared distance between two descriptions


@dataclass(frozen=True)
class DirectionInVlm(PhotoTerm):
    prior, follows_gain, freedom = (None, 2), 1.0, 6
    discriminant: Discriminant

    @classmethod
    def fit(cls, seen: SeenPoints, texts: TextSpace, said: Wording) -> Self:
        return cls(seen.discriminant)

    def scores(self, space: Space, means: Tensor, n_photos: Tensor) -> Linear:
        vectors = COSINE_SCALE * self.discriminant.toward(means)
        return Linear(vectors, -vectors @ self.discriminant.centre)


class DirectionInBackbone(DirectionInVlm):
    view, reads_texts = BACKBONE, False
    prior, follows_gain = (None, 1), 0.5


class DirectionInMiddle(DirectionInVlm):
    view = MIDDLE


@dataclass(frozen=True)
class LookalikesInVlm(DescribedTerm):
    """Kernel ridge regression from what is said of a class to its direction.

    A seen class is left out of its own prediction, so the term means the same for classes with photos and without.
    """

    is_regression = True
    anchors: Tensor  # (n_anchor, n_input)
    weights: Tensor  # (n_anchor, dim)
    own_parts: Tensor  # (n_anchor,), how much of its weights an anchor's own photos add to its prediction
    centre: Tensor  # (dim,)

    @staticmethod
    def inputs(said: Wording) -> Tensor:
        return normalize(torch.cat([said.words, said.attributes], 1), dim=-1)

    @classmethod
    def fit(cls, seen: SeenPoints, texts: TextSpace, said: Wording) -> Self:
        anchors = anchors_among(cls.inputs(said))
        kernel = gaussian_kernel(anchors, anchors, WIDTH)
        inverse = torch.linalg.inv(kernel + RIDGE * identity_like(kernel))
        weights = inverse @ seen.discriminant.toward(anchors_among(seen.means))
        return cls(anchors, weights, 1 / inverse.diagonal() - RIDGE, seen.discriminant.centre)

    def scores(self, space: Space, said: Wording) -> Linear:
        distances = squared_euclidean(self.inputs(said), self.anchors)
        vectors = COSINE_SCALE * ((-WIDTH * distances).exp() - (distances < SAME) * self.own_parts) @ self.weights
        return Linear(vectors, -vectors @ self.centre)


class LookalikesInMiddle(LookalikesInVlm):
    view = MIDDLE


class LookalikesInBackbone(LookalikesInVlm):
    view = BACKBONE
