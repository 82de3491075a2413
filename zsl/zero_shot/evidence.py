"""Everything known of a class, as scores that are linear in a photo's two vectors.

A photo's features are the backbone's vector, then the vision-language model's (the VLM's). A class's description is
its attributes, then the VLM's vectors of the `TEXTS`.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from zsl.encoders import Examples
from zsl.encoders.scaling import AttributeScale

TEXTS = ("prompted name", "name", "prose")
LOGIT_SCALE = 100  # on the cosine of a photo to a text, as in CLIP
PHRASE_SCALE = 30


class Term(NamedTuple):
    """Scores of the form `view · vectors + bias`, where the view is a photo's (n_backbone + n_vlm,) vector."""

    vectors: Tensor  # (..., n_class, n_backbone + n_vlm)
    bias: Tensor  # (..., n_class)

    @classmethod
    def of_vlm(cls, vectors: Tensor, n_backbone: int) -> "Term":
        return cls(pad(vectors, (n_backbone, 0)), torch.zeros_like(vectors[..., 0]))

    def scores(self, views: Tensor) -> Tensor:
        """views: (n_photo, n_backbone + n_vlm). Returns (n_photo, n_class)."""
        return views @ self.vectors.T + self.bias


def as_prototypes(term: Term, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The same scores as `bias − ‖lengths · view − prototype‖²`, up to a number that all classes share."""
    prototypes = term.vectors / (2 * lengths)
    return prototypes, term.bias + prototypes.square().sum(-1)


def sheet_part(descriptions: Tensor, n_vlm: int) -> Tensor:
    """descriptions: (n_class, n_attribute + 3 n_vlm). Returns (n_class, n_attribute)."""
    return descriptions[:, : descriptions.shape[1] - len(TEXTS) * n_vlm]


def backbone_part(features: Tensor, n_vlm: int) -> Tensor:
    """features: (n_photo, n_backbone + n_vlm). Returns (n_photo, n_backbone)."""
    return features[:, : features.shape[1] - n_vlm]


def without_vlm(examples: Examples, n_vlm: int) -> Examples:
    return Examples(backbone_part(examples.features, n_vlm), examples.labels, sheet_part(examples.attributes, n_vlm))


class Wording(NamedTuple):
    """What is said of each class, less what is said of all. Zero where nothing is known."""

    prompted_name: Tensor  # (n_class, n_vlm), as are the next three
    name: Tensor
    prose: Tensor
    phrases: Tensor  # the attributes' phrases, weighted by the class's values; of unit length
    attributes: Tensor  # (n_class, n_attribute), of unit length

    @property
    def names(self) -> Tensor:
        return (self.prompted_name + self.name) / 2


@dataclass(frozen=True)
class TextSpace:
    """Puts classes' descriptions among the VLM's vectors."""

    centres: Tensor  # (3, n_vlm)
    scale: AttributeScale
    phrases: Tensor  # (n_attribute, n_vlm)

    @classmethod
    def fit(cls, descriptions: Tensor, phrases: Tensor) -> Self:
        """descriptions: (n_class, n_attribute + 3 n_vlm). phrases: (n_attribute, n_vlm), of unit length or NaN."""
        n_vlm = phrases.shape[1]
        centred = normalize((phrases - phrases.nanmean(0)).nan_to_num(0), dim=-1)
        centres = _texts(descriptions, n_vlm).nanmean(0).nan_to_num(0)
        return cls(centres, AttributeScale.fit(sheet_part(descriptions, n_vlm)), centred)

    @property
    def n_vlm(self) -> int:
        return self.centres.shape[1]

    def __call__(self, descriptions: Tensor) -> Wording:
        prompted_name, name, prose = (_texts(descriptions, self.n_vlm) - self.centres).nan_to_num(0).unbind(1)
        attributes = self.scale(sheet_part(descriptions, self.n_vlm))
        return Wording(prompted_name, name, prose, normalize(attributes @ self.phrases, dim=-1), attributes)


def _texts(descriptions: Tensor, n_vlm: int) -> Tensor:
    return descriptions[:, -len(TEXTS) * n_vlm :].float().unflatten(1, (len(TEXTS), n_vlm))
