"""What the learned heads share."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsl.heads import Head

# The size of the largest tensor that a head builds from pairs: small enough to stay near a CPU's cache.
NUMBERS_PER_CHUNK = 2**21


def in_chunks(function: Callable[[Tensor], Tensor], rows: Tensor, numbers_per_row: int, axis: int = 1) -> Tensor:
    """`function(rows)` in bounded memory, for a function that treats each slice along `axis` on its own."""
    chunks = rows.split(max(1, NUMBERS_PER_CHUNK // numbers_per_row), axis)
    return torch.cat([function(chunk) for chunk in chunks], axis)


def identity_layer(dim: int, gain: float = 1.0) -> nn.Linear:
    """A linear layer that starts as a scaling, so that good features are good from the first step."""
    layer = nn.Linear(dim, dim)
    with torch.no_grad():
        layer.weight.copy_(gain * torch.eye(dim))
        layer.bias.zero_()
    return layer


class Scale(nn.Module):
    """A learned positive factor. It moves faster than a weight, since it has further to go."""

    PACE = 30

    def __init__(self, initial: float) -> None:
        super().__init__()
        self.exponent = nn.Parameter(torch.tensor(initial).log() / self.PACE)

    def forward(self, values: Tensor) -> Tensor:
        return values * (self.PACE * self.exponent).exp()


class SquaredErrorHead(Head):
    """The sigmoid of a score is trained toward 1 for the true class, and 0 for the rest.

    Scores are given before the sigmoid, whose rounding would tie the best classes.
    """

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        targets = functional.one_hot(labels, scores.shape[-1]).to(scores.dtype)
        return functional.mse_loss(scores.sigmoid(), targets.expand_as(scores))

    def probabilities(self, scores: Tensor) -> Tensor:
        """The sigmoids, scaled to sum to one."""
        return functional.logsigmoid(scores).softmax(-1)
