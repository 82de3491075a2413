"""What stands in for an encoder when there is no sheet: every prototype comes from photos."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from zsl.encoders import AttributeEncoder, Examples, Settings, without_bias
from zsl.encoders.scaling import Whitening


@dataclass(frozen=True)
class PhotosOnly(AttributeEncoder):
    whitening: Whitening

    @classmethod
    def fit(cls, seen: Examples, settings: Settings, seed: int) -> Self:
        return cls(Whitening.fit(seen))

    def embed(self, features: Tensor) -> Tensor:
        return self.whitening(features)

    def predict(self, attributes: Tensor) -> tuple[Tensor, Tensor]:
        return without_bias(self.whitening.centre.new_zeros(len(attributes), len(self.whitening.centre)))
