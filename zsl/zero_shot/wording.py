"""What is said of classes, among the vision-language model's vectors.

A class's description is its attributes and then, if there is such a model, its vectors of the `TEXTS`.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

from torch import Tensor
from torch.nn.functional import normalize

from zsl.encoders.scaling import AttributeScale

TEXTS = ("prompted name", "name", "prose")


class Wording(NamedTuple):
    """What is said of each class, less what is said of all. Zero where nothing is known."""

    prompted_name: Tensor  # (n_class, n_vlm), as are the next three
    name: Tensor
    prose: Tensor
    phrases: Tensor  # the attributes' phrases, weighted by the class's values; of unit length
    attributes: Tensor  # (n_class, n_attribute), of unit length
    sheet: Tensor  # (n_class, n_attribute), as they were given

    @property
    def names(self) -> Tensor:
        return (self.prompted_name + self.name) / 2

    @property
    def words(self) -> Tensor:
        return normalize(normalize(self.names, dim=-1) + normalize(self.prose, dim=-1), dim=-1)


@dataclass(frozen=True)
class TextSpace:
    centres: Tensor  # (3, n_vlm)
    scale: AttributeScale
    phrases: Tensor  # (n_attribute, n_vlm)

    @classmethod
    def fit(cls, descriptions: Tensor, phrases: Tensor) -> Self:
        """descriptions: (n_class, n_attribute + 3 n_vlm). phrases: (n_attribute, n_vlm), of unit length or NaN."""
        sheet, texts = _parts(descriptions, phrases)
        centred = normalize((phrases - phrases.nanmean(0)).nan_to_num(0), dim=-1)
        return cls(texts.nanmean(0).nan_to_num(0), AttributeScale.fit(sheet), centred)

    def __call__(self, descriptions: Tensor) -> Wording:
        sheet, texts = _parts(descriptions, self.phrases)
        prompted_name, name, prose = (texts - self.centres).nan_to_num(0).unbind(1)
        attributes = self.scale(sheet)
        return Wording(prompted_name, name, prose, normalize(attributes @ self.phrases, dim=-1), attributes, sheet)


def _parts(descriptions: Tensor, phrases: Tensor) -> tuple[Tensor, Tensor]:
    """Returns (n_class, n_attribute) and (n_class, 3, n_vlm)."""
    sheet, texts = descriptions.tensor_split([len(phrases)], 1)
    return sheet, texts.float().unflatten(1, (len(TEXTS), phrases.shape[1]))
