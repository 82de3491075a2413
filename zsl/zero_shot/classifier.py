"""The fitted model: the evidence, its calibration, and what is known of each class."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from zsl.encoders import is_described
from zsl.prototypes import class_means, prototype_scores
from zsl.zero_shot.evidence import Evidence
from zsl.zero_shot.guesses import Guesses
from zsl.zero_shot.spaces import Linear, Views

# Bounds a score matrix, to a size that a CPU's cache can hold.
SCORES_PER_BATCH = 2**22


@dataclass(frozen=True)
class Calibration:
    """Learnt on folds of seen classes, in the units of the evidence's space."""

    inverse_temperature: float = 1.0
    prior_weight: float = 1.0  # the prior strength of a class's described point, in photos
    scatter: float = 0.0  # the mean squared distance from a photo to its class's mean
    seen_penalty: float = 0.0  # taken off the score of a class that rests on photos


@dataclass(frozen=True)
class Classifier:
    evidence: Evidence
    calibration: Calibration
    descriptions: Tensor  # (n_class, n_number), NaN where unknown: the attributes, then any texts' vectors
    n_photos: Tensor  # (n_class,)
    means: Tensor  # (n_class, dim) in the evidence's space, zero without photos
    guesses: Guesses | None = None  # of a pile, in `evidence.pile_space`

    @classmethod
    def of(
        cls, evidence: Evidence, calibration: Calibration, views: Views, labels: Tensor, descriptions: Tensor
    ) -> Self:
        """labels: (n_photo,), which number the descriptions."""
        means = class_means(evidence.embed(views), labels, len(descriptions))
        return cls(evidence, calibration, descriptions, labels.bincount(minlength=len(descriptions)), means)

    def extended(self, views: Views, labels: Tensor) -> Self:
        """With more photos. Fits nothing."""
        more = Classifier.of(self.evidence, self.calibration, views, labels, self.descriptions)
        counts = self.n_photos + more.n_photos
        sums = self.means * self.n_photos[:, None] + more.means * more.n_photos[:, None]
        return replace(self, n_photos=counts, means=sums / counts.clamp(min=1)[:, None])

    def answering_with(self, prototypes: Tensor, bias: Tensor) -> Self:
        """With its `table` as it was stored."""
        vars(self)["table"] = prototypes, bias
        return self

    def by_names_alone(self) -> Self:
        return replace(self, evidence=self.evidence.by_names_alone(), calibration=Calibration(), guesses=None)

    def calibrated(self, **changes: float) -> Self:
        return self.changed(calibration=replace(self.calibration, **changes))

    def changed(self, **changes: Any) -> Self:
        """With another calibration, other photos or other guesses."""
        changed = replace(self, **changes)
        vars(changed)["_priors"] = self._priors  # They are costly, and depend on none of these.
        return changed

    @property
    def seen(self) -> Tensor:
        return self.n_photos > 0

    @property
    def has_met_a_pile(self) -> bool:
        return self.guesses is not None

    @cached_property
    def described(self) -> Tensor:
        return is_described(self.descriptions)

    @property
    def known(self) -> Tensor:
        """A class that is withheld without a sheet has neither photos nor attributes, and is never an answer."""
        return self.seen | self.described

    @property
    def photo_share(self) -> Tensor:
        """(n_class,) how far each prototype rests on photos rather than attributes, from 0 to 1."""
        return self._share(self.n_photos, self.described)

    def _share(self, n_photos: Tensor, described: Tensor) -> Tensor:
        return n_photos / (n_photos + self.calibration.prior_weight * described).clamp(min=1e-6)

    @cached_property
    def _priors(self) -> tuple[Tensor, Tensor]:
        return self.evidence.predict(self.descriptions)

    @cached_property
    def table(self) -> tuple[Tensor, Tensor]:
        """Prototypes (n_class, dim) and biases (n_class,), with all calibration folded in."""
        prototypes, bias = self.blend(self.n_photos, self.means)
        return prototypes, bias.where(self.known, -torch.inf)

    def blend(self, n_photos: Tensor, means: Tensor, classes: Tensor | slice = slice(None)) -> tuple[Tensor, Tensor]:
        """Move each class's described point toward its photos' mean. Returns prototypes and biases, as `table` does.

        n_photos: (..., n_way), which may be fractions. means: (..., n_way, dim). classes: (..., n_way); default: all.
        """
        calibration, share = self.calibration, self._share(n_photos, self.described[classes])
        points, prior_bias = self._priors
        predicted = points[classes], prior_bias[classes]
        means, in_pile_space = means.tensor_split([points.shape[-1]], -1)
        prototypes, bias = self.evidence.blend(predicted, means, share, n_photos, calibration.scatter)
        bias = bias - share * calibration.seen_penalty
        if self.evidence.pile_space:
            added = Linear(torch.zeros_like(in_pile_space), torch.zeros_like(bias))
            added = self.guesses.linear(n_photos, in_pile_space, classes) if self.guesses else added
            more, more_bias = Linear(*(each / calibration.inverse_temperature for each in added)).as_prototypes()
            prototypes, bias = torch.cat([prototypes, more], -1), bias + more_bias
        return prototypes * self.scale, bias * self._inverse_temperature

    def episode_table(self, classes: Tensor, means: Tensor, n_shot: int) -> tuple[Tensor, Tensor]:
        """`blend` for episodes. classes: (n_episode, n_way). means: (n_episode, n_way, dim), after `embed`."""
        return self.blend(means.new_full(classes.shape, n_shot), means / self.scale, classes)

    @property
    def scale(self) -> float:
        """From the evidence's space to that of `table`."""
        return self._inverse_temperature**0.5

    @property
    def _inverse_temperature(self) -> float:
        return self.calibration.inverse_temperature * (self.guesses.sharpness if self.guesses else 1)

    def without_photos(self, descriptions: Tensor) -> "Classifier":
        """The same model over other classes, known by their descriptions (n_class, n_number) alone."""
        counts = self.n_photos.new_zeros(len(descriptions))
        calibration = replace(self.calibration, inverse_temperature=self._inverse_temperature)
        means = self.means.new_zeros(len(descriptions), self.means.shape[1])
        return Classifier(self.evidence, calibration, descriptions, counts, means)

    def without_labels(self, descriptions: Tensor) -> Self:
        """The model with no labelled photo in its means. If it has learnt from a pile, the classes must be its own."""
        empty = self.without_photos(descriptions)
        return replace(self, descriptions=descriptions, n_photos=empty.n_photos, means=empty.means)

    def variants(self, descriptions: Tensor, owners: list[int]) -> Self:
        """Classes with these descriptions (n_variant, n_number), and the photos of the classes in `owners`."""
        n_photos, means, guesses = self.n_photos[owners], self.means[owners], self.guesses and self.guesses.at(owners)
        return replace(self, descriptions=descriptions, n_photos=n_photos, means=means, guesses=guesses)

    def with_rivals(self, descriptions: Tensor) -> Self:
        """With further classes that have no photos. descriptions: (n_rival, n_number)."""
        n_photos, means = pad(self.n_photos, (0, len(descriptions))), pad(self.means, (0, 0, 0, len(descriptions)))
        return replace(self, descriptions=torch.cat([self.descriptions, descriptions]), n_photos=n_photos, means=means)

    def embed(self, views: Views) -> Tensor:
        """Returns (n_photo, dim), in the space of `table`."""
        return self.evidence.embed(views) * self.scale

    def scores(self, embeddings: Tensor) -> Tensor:
        """embeddings: (n_photo, dim). Returns (n_photo, n_class)."""
        return prototype_scores(embeddings, *self.table)

    def batches(self, rows: Tensor) -> tuple[Tensor, ...]:
        """rows: (n_photo, ...), cut so that the scores of each part are of bounded size."""
        return rows.split(max(1, SCORES_PER_BATCH // len(self.descriptions)))


def mask_out(scores: Tensor, allowed: Tensor) -> Tensor:
    """scores: (n_photo, n_class). allowed: (n_class,)."""
    return scores.where(allowed, -torch.inf)


def gather_rows(batches: Iterable[Sequence[Tensor]], n_row: int) -> list[Tensor]:
    """Join each column of one or more batches, which have `n_row` rows in all.

    Not `torch.cat`: a small result, kept until the end, can pin a freed score matrix in the heap, and thousands of
    those fill the memory.
    """
    columns: list[Tensor] = []
    start = 0
    for batch in batches:
        columns = columns or [part.new_empty(n_row, *part.shape[1:]) for part in batch]
        for column, part in zip(columns, batch, strict=True):
            column[start : start + len(part)] = part
        start += len(batch[0])
    return columns


def top_probabilities(scores: Tensor, top: Tensor, overwrite: bool = False) -> Tensor:
    """The softmax of `scores` (n_photo, n_class) at their highest values `top` (n_photo, k), which fall along a row."""
    # A CPU takes ten times as long over exponentials that underflow, and they add nothing.
    total = (
        torch.sub(scores, top[:, :1], out=scores if overwrite else None).clamp_(min=-60).exp_().sum(-1, keepdim=True)
    )
    return (top - top[:, :1]).exp() / total
