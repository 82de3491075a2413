"""Validation photos against the candidates that the catalogue really has.

In a fold, some seen classes play unseen. Only a photo's own class keeps that part here. The others get their photos
back, and the sheet's rows without photos join in.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from zsl.prototypes import class_means
from zsl.zero_shot.calibration import FittedFold
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.outcomes import Outcomes

# Of a photo's rivals, sorted by score, these ranks are kept. Each stands for those up to the next.
RANKS = np.unique(np.geomspace(1, 2**20, 100).round().astype(int)) - 1


@dataclass(frozen=True)
class Contests:
    """A row for each test photo of each fold. Classes are numbered as the seen ones, then the unseen rivals."""

    outcomes: Outcomes
    rows: np.ndarray  # which of the seen photos it is
    seen_gaps: np.ndarray  # (n_photo, n_rank), the seen rivals' scores less the true class's, at `RANKS`
    unseen_gaps: np.ndarray  # the same of the unseen rivals: the rows without photos, and the held-out classes
    n_seen_rivals: np.ndarray
    n_unseen_rivals: np.ndarray
    n_unseen_ahead: np.ndarray
    n_held_out: np.ndarray  # classes in the photo's fold

    @classmethod
    def of(cls, folds: Sequence[tuple[FittedFold, Tensor]], n_seen: int, unseen: Tensor) -> Self:
        """unseen: (n_unseen, n_number), the descriptions of the classes without photos."""
        parts = [_contests(*fold, n_seen, unseen) for fold in folds]
        arrays = (np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)[1:])
        return cls(Outcomes.join([part.outcomes for part in parts]), *arrays)


def _contests(fold: FittedFold, scored: Tensor, n_seen: int, unseen: Tensor) -> Contests:
    """fold: calibrated. scored: a mask over its test photos."""
    classifier = _with_rivals(fold.classifier, n_seen, unseen)
    restored = _with_held_out_photos(classifier, fold)
    labels = (fold := fold.only(scored)).labels
    embeddings, classes = fold.embeddings * classifier.scale, torch.arange(len(classifier.seen), device=labels.device)
    as_played, is_own = classifier.scores(embeddings), labels[:, None] == classes
    as_they_are = restored.scores(embeddings)
    gaps = (as_they_are - (own := as_played[is_own][:, None])).masked_fill_(is_own, -torch.inf)[:, restored.seen]
    unseen_gaps = (as_played - own).masked_fill_(is_own, -torch.inf)[:, ~classifier.seen]
    # Without two rows that lack photos, there would be no zero-shot choice but among the held-out classes.
    keeps_part = is_own | (~classifier.seen[labels, None] & (len(unseen) < 2))
    outcomes = Outcomes.of_scores(
        as_played.where(keeps_part, as_they_are), labels, classifier.seen.where(keeps_part, restored.seen)
    )
    n_held_out = torch.full_like(labels, int((~classifier.seen[:n_seen]).sum()))
    columns = (
        *(fold.rows, _at_ranks(gaps, n_seen), _at_ranks(unseen_gaps, len(classes))),
        *(gaps.isfinite().sum(1), unseen_gaps.isfinite().sum(1), (unseen_gaps >= 0).sum(1), n_held_out),
    )
    return Contests(outcomes, *(column.cpu().numpy() for column in columns))


def _with_rivals(classifier: Classifier, n_seen: int, unseen: Tensor) -> Classifier:
    return classifier if len(classifier.seen) == n_seen + len(unseen) else classifier.with_rivals(unseen)


def _with_held_out_photos(classifier: Classifier, fold: FittedFold) -> Classifier:
    seen, n_class = classifier.seen, len(classifier.seen)
    n_photos = classifier.n_photos.where(seen, fold.labels.bincount(minlength=n_class))
    means = classifier.means.where(seen[:, None], class_means(fold.embeddings, fold.labels, n_class))
    return classifier.changed(n_photos=n_photos, means=means)


def _at_ranks(gaps: Tensor, n_most: int) -> Tensor:
    """gaps: (n_photo, n_rival). Returns (n_photo, n_rank), for the `RANKS` below `n_most`."""
    falling = pad(gaps.sort(descending=True).values, (0, n_most - gaps.shape[1]), value=-torch.inf)
    return falling[:, torch.as_tensor(RANKS[n_most > RANKS], device=gaps.device)]
