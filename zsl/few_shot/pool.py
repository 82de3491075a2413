"""The photos that episodes are drawn from, and the heads that may be scored on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from zsl.heads import Head


@dataclass(frozen=True)
class Prior:
    """What the classes' descriptions add, in the classifier's own space."""

    embeddings: Tensor  # (n_photo, dim)
    table: Callable[[Tensor, Tensor, int], tuple[Tensor, Tensor]]  # `Classifier.episode_table`


@dataclass(frozen=True)
class Pool:
    embeddings: Tensor  # (n_photo, dim), of unit length
    labels: Tensor  # (n_photo,)
    names: list[str]  # by label
    head: Callable[[str], Head]  # by name; it has learnt nothing from these classes
    prior: Prior | None = None

    def sizes(self) -> dict[str, int]:
        return {self.names[label]: n for label, n in enumerate(self.labels.bincount().tolist()) if n}

    def only(self, rows: Tensor) -> Self:
        prior = replace(self.prior, embeddings=self.prior.embeddings[rows]) if self.prior else None
        return replace(self, embeddings=self.embeddings[rows], labels=self.labels[rows], prior=prior)
