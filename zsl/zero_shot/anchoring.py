"""Choosing the photos that a run keeps to judge familiarity by, and those that set its standards."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from zsl.options import UNKNOWN_RATE
from zsl.registry import CROP_OF, outputs_among
from zsl.sampling import apart, places_in_class
from zsl.zero_shot.bursts import find_bursts
from zsl.zero_shot.cues import MOST_IMBALANCE, Anchors, Texts
from zsl.zero_shot.familiarity import Familiarity, Standards
from zsl.zero_shot.fitting import MIN_SEEN
from zsl.zero_shot.spaces import Views, rows_of

MAX_ANCHORS, MAX_TESTED = 4096, 4000


class Anchoring(NamedTuple):
    views: Views
    labels: Tensor  # (n_photo,), as are the groups
    groups: Tensor
    kept: Tensor  # the rows of the anchors
    tested: Tensor  # the rows that set the standards

    @staticmethod
    def of(views: Views, labels: Tensor, groups: np.ndarray) -> "Anchoring":
        """groups: (n_photo,), as in `Grouping`."""
        numbers, generator = labels.cpu().numpy(), np.random.default_rng(0)
        if (n_seen := len(np.unique(numbers))) < MIN_SEEN:
            return Anchoring(views, labels, labels, labels[:0], labels[:0])
        counts = np.bincount(numbers)
        usual, places = (
            max(2, int(np.quantile(counts[counts > 0], 0.5, method="lower"))),
            places_in_class(numbers, generator),
        )
        parts = (
            find_bursts(next(iter(views.values())), labels, apart(groups)),
            np.flatnonzero(places < max(1, min(MAX_ANCHORS // n_seen, MOST_IMBALANCE * usual))),
            generator.permutation(np.flatnonzero(places < usual))[:MAX_TESTED],
        )
        return Anchoring(views, labels, *(torch.as_tensor(part, device=labels.device) for part in parts))

    def in_views(self, views: dict[str, str]) -> "Anchoring":
        """views: from `views_of_fit`. A box is familiar by its crop, since a frame mostly shows the place."""
        return self._replace(
            views={name: self.views[view] for name, view in outputs_among(views).items() if name not in CROP_OF}
        )

    @property
    def anchors(self) -> Anchors:
        views, labels, groups = self._at(self.kept)
        return Anchors.of(outputs_among(views), labels, groups)

    def familiarity(self, texts: Texts | None) -> Familiarity:
        blank = Familiarity(None, texts, Standards())
        if not len(self.kept):
            return blank
        return replace(blank, anchors=self.anchors).fitted(*self._at(self.tested))

    def share_refused(self, familiarity: Familiarity, allowed: Tensor) -> float | None:
        """By default, of the tested photos, each without its group. allowed: (n_class,)."""
        views, _, groups = self._at(self.tested)
        return float((familiarity(views, allowed, groups) <= UNKNOWN_RATE).float().mean()) if len(groups) else None

    def _at(self, rows: Tensor) -> tuple[Views, Tensor, Tensor]:
        return rows_of(self.views, rows), self.labels[rows], self.groups[rows]
