"""The kinds of evidence on a class. Each gives scores that are linear in one view of a photo.

A term is a frozen dataclass of tensors, which is all that a run stores of it. A new one is a class and a line in
`zsl.registry`. The terms and their constants were chosen on folds of seen classes.
"""

import pkgutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

from torch import Tensor

from zsl.registry import TERMS, VLM
from zsl.zero_shot.discriminant import SeenPoints
from zsl.zero_shot.spaces import Linear, Space
from zsl.zero_shot.wording import TextSpace, Wording

Prior = tuple[float | None, float | None]


@dataclass(frozen=True)
class Term:
    view: ClassVar[str] = VLM
    reads_texts: ClassVar[bool] = True  # whether it needs a vision-language model, whatever its view
    needs_photos: ClassVar[bool] = True  # of two classes or more
    # The weights to start from: of a class without photos, and of one with many. None is held at zero.
    prior: ClassVar[Prior] = (0, 0)
    weight_for_codes: ClassVar[float] = 0  # before any photo, where the classes' names are codes
    is_signed: ClassVar[bool] = False  # whether its weights may be below zero
    freedom: ClassVar[float] = 1  # how readily the weights leave their prior. A freer term's two are not tied.

    @classmethod
    def fit(cls, seen: SeenPoints, texts: TextSpace, said: Wording) -> Self:
        """From the seen classes."""
        return cls()


@dataclass(frozen=True)
class DescribedTerm(Term, ABC):
    is_regression: ClassVar[bool] = False  # from the seen classes' descriptions to their photos

    @abstractmethod
    def scores(self, space: Space, said: Wording) -> Linear: ...


@dataclass(frozen=True)
class PhotoTerm(Term, ABC):
    """Its prior is for descriptions that tell nothing. `learn_weights` lowers it as far as they prove right."""

    prior: ClassVar[Prior] = (None, 1)
    follows_gain: ClassVar[float] = 0  # how far its prior rises where other classes' photos improve on the names

    @abstractmethod
    def scores(self, space: Space, means: Tensor, n_photos: Tensor) -> Linear:
        """means: (..., n_class, dim), of the classes' photos' points. n_photos: (..., n_class)."""


def all_terms() -> dict[str, type[Term]]:
    return {name: pkgutil.resolve_name(f"{__name__}.{place}") for name, place in TERMS.items()}
