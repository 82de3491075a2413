"""What a classifier made of test photos, reduced to a few numbers per photo."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from torch import Tensor

from zsl.zero_shot.classifier import Classifier, gather_rows, mask_out, top_probabilities


@dataclass(frozen=True)
class Outcomes:
    """All (n_photo,). Where there is no seen or no unseen class, the best score is minus infinity."""

    label: np.ndarray
    seen: np.ndarray  # whether the true class is a seen one
    best_seen: np.ndarray
    seen_score: np.ndarray
    best_unseen: np.ndarray
    unseen_score: np.ndarray
    probability: np.ndarray  # of the winner among all classes
    unseen_probability: np.ndarray  # of the winner among the unseen classes

    @classmethod
    def of_scores(cls, scores: Tensor, labels: Tensor, seen: Tensor) -> Self:
        """scores: (n_photo, n_class). labels: (n_photo,). seen: (n_class,) or (n_photo, n_class)."""
        return cls(*(column.cpu().numpy() for column in _columns(scores, labels, seen)))

    @classmethod
    def of(cls, classifier: Classifier, embeddings: Tensor, labels: Tensor) -> Self:
        """embeddings: (n_photo, dim). labels: (n_photo,)."""
        batches = zip(classifier.batches(embeddings), classifier.batches(labels), strict=True)
        parts = (_columns(classifier.scores(batch), truth, classifier.seen) for batch, truth in batches)
        return cls(*(column.cpu().numpy() for column in gather_rows(parts, len(labels))))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def at(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, each.name)[rows] for each in fields(self)))

    def renumbered(self, classes: np.ndarray) -> Self:
        """With class k called `classes[k]`."""
        return replace(self, **{name: classes[getattr(self, name)] for name in ("label", "best_seen", "best_unseen")})

    @property
    def predicted(self) -> np.ndarray:
        """The winner among all classes."""
        return np.where(self.seen_score > self.unseen_score, self.best_seen, self.best_unseen)


def _columns(scores: Tensor, labels: Tensor, seen: Tensor) -> tuple[Tensor, ...]:
    """The fields of `Outcomes`, in order."""
    among_unseen = mask_out(scores, ~seen)
    is_seen = seen.expand_as(scores).gather(1, labels[:, None])[:, 0]
    best_seen, best_unseen = mask_out(scores, seen).max(-1), among_unseen.max(-1)
    return (
        *(labels, is_seen, best_seen.indices, best_seen.values, best_unseen.indices, best_unseen.values),
        top_probabilities(scores, best_seen.values.maximum(best_unseen.values)[:, None])[:, 0],
        top_probabilities(among_unseen, best_unseen.values[:, None])[:, 0],
    )
