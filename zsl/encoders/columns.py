"""Weighing each column of a sheet by how well the photos show it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from zsl.encoders.ridge import anchors_among, gaussian_kernel, left_out_errors, ridge_weights
from zsl.encoders.scaling import identity_like, levels, ranges, relative_spans

# Below 1, "sometimes" against "never" counts for more than "always" against "mostly".
POWER = 0.65
WEIGHT_POWER, MIN_VISIBILITY = 1.25, 0.1
VISIBILITY_WIDTH, VISIBILITY_RIDGE = 0.25, 0.05
FILLING_RIDGE = 0.3


@dataclass(frozen=True)
class WeightedColumns:
    low: Tensor  # (n_attribute,)
    span: Tensor  # (n_attribute,), NaN for an attribute that does not vary
    centre: Tensor  # (n_attribute,)
    weights: Tensor  # (n_attribute,)
    anchors: Tensor  # (n_anchor, n_attribute), seen classes, weighted

    @classmethod
    def fit(cls, attributes: Tensor, directions: Tensor, trust: float) -> Self:
        """attributes: (n_seen, n_attribute). directions: (n_anchor, dim), the unit mean of each anchor's photos.

        trust: from 0 to 1, how far there are enough classes to learn weights from.
        """
        low, span = ranges(attributes)
        raised = _levels(attributes, low, span)
        centre = raised.nanmean(0)
        columns = (raised - centre).nan_to_num(0).float()
        weights = (_visibility(anchors_among(columns), directions) + MIN_VISIBILITY) ** (WEIGHT_POWER * trust)
        # Among few classes, a column that hardly varies is mostly noise, which stretching to 0…1 has blown up.
        weights = weights * relative_spans(attributes).float() ** (POWER * (1 - trust))
        weights = weights / (columns * weights).square().sum(1).mean().sqrt().clamp(min=1e-6)
        return cls(low, span, centre, weights, anchors_among(columns) * weights)

    def weighed(self, attributes: Tensor) -> Tensor:
        """attributes: (n_class, n_attribute). Returns the same shape, NaN where unknown."""
        return (_levels(attributes, self.low, self.span) - self.centre).float() * self.weights

    def __call__(self, attributes: Tensor) -> Tensor:
        """As `weighed`, with unknown cells guessed from known ones by ridge regression over the anchors."""
        rows = self.weighed(attributes)
        gaps = rows.isnan() & ~self.span.isnan()
        rows = rows.nan_to_num(0)
        for row in (gaps.any(1) & rows.any(1)).nonzero()[:, 0].tolist():
            rows[row, gaps[row]] = self._guess(rows[row], gaps[row])
        return rows

    def _guess(self, row: Tensor, gaps: Tensor) -> Tensor:
        """row, gaps: (n_attribute,). Returns (n_gap,). Two forms of one regression; the smaller system is quicker."""
        if len(row) < len(self.anchors):
            precision = self._precision[gaps]
            return -torch.linalg.solve(precision[:, gaps], precision @ row.double()).float()
        known, unknown = self.anchors[:, ~gaps], self.anchors[:, gaps]
        return unknown.T @ ridge_weights(known @ known.T, known @ row[~gaps], FILLING_RIDGE)

    @cached_property
    def _precision(self) -> Tensor:
        scatter = (self.anchors.T @ self.anchors).double()
        return torch.linalg.inv(scatter + FILLING_RIDGE * identity_like(scatter))


def _levels(attributes: Tensor, low: Tensor, span: Tensor) -> Tensor:
    return levels((attributes - low) / span, POWER, top=2)


def _visibility(columns: Tensor, directions: Tensor) -> Tensor:
    """(n_attribute,) the share of each column's variance that a class's photos predict, learnt from other classes."""
    errors = left_out_errors(gaussian_kernel(directions, directions, VISIBILITY_WIDTH) + 1, columns, VISIBILITY_RIDGE)
    return (1 - errors.square().sum(0) / columns.square().sum(0).clamp(min=1e-12)).clamp(min=0)
