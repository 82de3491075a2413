"""Minimising a loss of a few numbers, by SciPy's L-BFGS. Any optimiser of torch's imports its compiler, for seconds."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor


def minimum_of(loss: Callable[[Tensor], Tensor], start: Tensor, steps: int, bound: float | None = None) -> Tensor:
    """Returns the shape of `start`, with no number further from zero than `bound`."""

    def with_gradient(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        point = start.new_tensor(numbers).reshape(start.shape).requires_grad_()
        (gradient,) = torch.autograd.grad(value := loss(point), point)
        return value.item(), gradient.flatten().double().cpu().numpy()

    first, bounds = start.flatten().cpu().numpy(), [(-bound, bound)] * start.numel() if bound else None
    options = {"maxiter": steps, "maxcor": steps, "ftol": 1e-5}
    found = minimize(with_gradient, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return start.new_tensor(found.x).reshape(start.shape)
