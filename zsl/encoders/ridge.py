"""Kernel ridge regression, with its leave-one-out error in closed form."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from zsl.encoders.scaling import identity_like
from zsl.prototypes import squared_euclidean
from zsl.sampling import spread

# The exact solution costs the cube of the classes. Beyond this many, the cost is in proportion to them.
MAX_ANCHORS = 1000
MIN_EIGENVALUE = 1e-4  # of the anchors' kernel; smaller ones are mostly rounding


def anchors_among(rows: Tensor) -> Tensor:
    """The classes that a prediction is a weighted sum over. rows: (n_class, ...). Returns (n_anchor, ...)."""
    return spread(rows, MAX_ANCHORS)


def kernel_ridge(points: Tensor, targets: Tensor, width: Tensor | float, ridges: Sequence[float]) -> Tensor:
    """The weights of `anchors_among(points)`, at the ridge with the least leave-one-out error.

    points: (n, n_attribute). targets: (n, dim). Returns (n_anchor, dim).
    """
    anchors = anchors_among(points)
    kernel = gaussian_kernel(anchors, anchors, width)
    if len(anchors) == len(points):
        ridge = _best(ridges, lambda ridge: left_out_errors(kernel, targets, ridge))
        return ridge_weights(kernel, targets, ridge)
    # Nyström's method: a linear regression over all classes, on as many uncorrelated columns as there are anchors.
    values, directions = torch.linalg.eigh(kernel.double())
    basis = (directions * values.rsqrt())[:, values > MIN_EIGENVALUE].to(kernel)
    columns = gaussian_kernel(points, anchors, width) @ basis
    variances, turn = (each.to(kernel) for each in torch.linalg.eigh((columns.T @ columns).double()))
    columns = columns @ turn
    loadings = columns.T @ targets

    def errors(ridge: float) -> Tensor:
        shrunk = columns / (variances + ridge)
        leverage = (shrunk * columns).sum(1, keepdim=True)
        return (targets - shrunk @ loadings) / (1 - leverage)

    return basis @ (turn @ (loadings / (variances + _best(ridges, errors))[:, None]))


def _best(ridges: Sequence[float], errors: Callable[[float], Tensor]) -> float:
    return ridges[0] if len(ridges) == 1 else min(ridges, key=lambda ridge: float(errors(ridge).square().sum()))


def gaussian_kernel(points: Tensor, anchors: Tensor, width: Tensor | float) -> Tensor:
    """points: (n, dim). anchors: (n_anchor, dim). Returns (n, n_anchor)."""
    return torch.exp(-width * squared_euclidean(points, anchors))


def ridge_weights(kernel: Tensor, targets: Tensor, ridge: Tensor | float) -> Tensor:
    """kernel: (n, n). targets: (n, dim). Returns (n, dim)."""
    return torch.linalg.solve(kernel + ridge * identity_like(kernel), targets)


def left_out_errors(kernel: Tensor, targets: Tensor, ridge: float) -> Tensor:
    """Each target less its prediction from all the others. kernel: (n, n). targets: (n, dim). Returns (n, dim)."""
    inverse = torch.linalg.inv(kernel + ridge * identity_like(kernel))
    return inverse @ targets / inverse.diagonal()[:, None]
