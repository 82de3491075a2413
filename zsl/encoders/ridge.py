"""Kernel ridge regression, with its leave-one-out error in closed form."""

import torch
from torch import Tensor

from zsl.encoders.scaling import identity_like
from zsl.prototypes import squared_euclidean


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
