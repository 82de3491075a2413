"""Bringing attributes and features to a common scale, learnt from seen classes alone."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, softsign

from zsl.encoders import Examples
from zsl.prototypes import class_means

# A class counts for no more than this many photos, so that 5,000 of one cannot drown 5 of another.
MAX_PHOTOS_COUNTED = 100
# This many graded columns, none far wider than the typical one, are taken to share a unit, such as percent.
COLUMNS_FOR_SHARED_UNIT, WIDEST_IN_SHARED_UNIT = 30, 20


@dataclass(frozen=True)
class AttributeScale:
    """Maps each attribute's range to 0…1, takes the square root, centres, and scales to unit length.

    Columns that share a unit are all scaled as the widest is. What is unknown is taken to be average.
    """

    low: Tensor  # (n_attribute,)
    span: Tensor  # (n_attribute,), NaN for an attribute that does not vary
    centre: Tensor  # (n_attribute,)

    @classmethod
    def fit(cls, attributes: Tensor) -> Self:
        low, span = ranges(attributes)
        span = span / relative_spans(attributes)
        return cls(low, span, _rooted(attributes, low, span).nanmean(0))

    def __call__(self, attributes: Tensor) -> Tensor:
        """attributes: (n_class, n_attribute). Returns the same shape."""
        return normalize((_rooted(attributes, self.low, self.span) - self.centre).nan_to_num(0).float(), dim=-1)


def ranges(attributes: Tensor) -> tuple[Tensor, Tensor]:
    """attributes: (n_class, n_attribute). Returns each column's lowest value, and its span or NaN if it has none."""
    low = attributes.nan_to_num(torch.inf).amin(0)
    span = attributes.nan_to_num(-torch.inf).amax(0) - low
    return low, span.where(span > 0, torch.nan)


def relative_spans(attributes: Tensor) -> Tensor:
    """(n_attribute,) each column's span against the widest one's if the columns share a unit, and otherwise 1."""
    low, span = ranges(attributes)
    graded = ((attributes > low) & (attributes - low < span)).any(0)
    spans = span[graded]
    if len(spans) < COLUMNS_FOR_SHARED_UNIT or spans.max() > WIDEST_IN_SHARED_UNIT * spans.median():
        return torch.ones_like(span)
    # A trait that only one class shows has two values, as a yes/no column has, but it is in the shared unit.
    is_yes_or_no = ~graded & (span == 1)
    return (span / spans.max()).clamp(0.01, 1).where(~is_yes_or_no, 1).nan_to_num(1)


def _rooted(attributes: Tensor, low: Tensor, span: Tensor) -> Tensor:
    return levels((attributes - low) / span, power=0.5, top=1)


def levels(shares: Tensor, power: float, top: float) -> Tensor:
    """A power of values from 0 to `top`. Those beyond the seen classes' range keep their order, within a bound."""
    inside = shares.clamp(0, top)
    return inside**power + softsign(shares - inside) / 2


@dataclass(frozen=True)
class Whitening:
    """Plays down the directions in which photos of one class differ, and scales to unit length."""

    centre: Tensor  # (n_feature,)
    matrix: Tensor  # (n_feature, n_feature)

    @classmethod
    def fit(cls, seen: Examples, shrinkage: float = 0.5) -> Self:
        if not seen.n_class:
            centre = seen.features.new_zeros(seen.features.shape[1])
            return cls(centre, identity_like(centre))
        means = class_means(seen.features, seen.labels, seen.n_class)
        covariance = within_class_covariance(seen.features - means[seen.labels], seen.labels)
        # With one photo per class there is no spread to learn from, and the identity is all that is left.
        variance = covariance.diagonal().mean()
        covariance = covariance / variance if variance > 1e-10 * means.square().mean() else covariance * 0
        return cls(means.mean(0), inverse_root(covariance.lerp(identity_like(covariance), shrinkage)))

    def __call__(self, features: Tensor) -> Tensor:
        """features: (n_photo, n_feature). Returns the same shape."""
        return normalize(self.linear(features), dim=-1)

    def linear(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.matrix


def within_class_covariance(residuals: Tensor, labels: Tensor) -> Tensor:
    """residuals: (n_photo, dim), each photo less its class's mean. Returns (dim, dim)."""
    weights = (MAX_PHOTOS_COUNTED / labels.bincount()).clamp(max=1)[labels]
    return (residuals.T * weights) @ residuals / weights.sum()


def inverse_root(covariance: Tensor) -> Tensor:
    variances, directions = torch.linalg.eigh(covariance)
    return (directions * variances.rsqrt()) @ directions.T


def identity_like(matrix: Tensor) -> Tensor:
    return torch.eye(len(matrix), dtype=matrix.dtype, device=matrix.device)
