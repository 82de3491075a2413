"""The Induction Network (Geng et al., 2019): dynamic routing makes a class's vector, and a tensor layer compares."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from zsl.heads import Task
from zsl.heads.parts import Scale, SquaredErrorHead, identity_layer, in_chunks

ROUTING_STEPS = 3
MAX_SLICES, MAX_WEIGHTS = 100, 2**20


def squash(vectors: Tensor) -> Tensor:
    """Keep the direction, and bring the length below one. vectors: (..., dim)."""
    length = vectors.norm(dim=-1, keepdim=True)
    return vectors * length / (1 + length.square())


def route(examples: Tensor) -> Tensor:
    """A mean that leans toward the examples which agree with it. examples: (..., n_shot, dim). Returns (..., dim)."""
    agreement = torch.zeros_like(examples[..., :1])
    for _ in range(ROUTING_STEPS):
        vector = squash((agreement.softmax(-2) * examples).sum(-2, keepdim=True))
        agreement = agreement + examples @ vector.mT
    return vector.squeeze(-2)


class InductionHead(SquaredErrorHead):
    """Vectors are scaled to unit length first.

    Each slice of the tensor layer is a dim × dim matrix, so by default wide vectors get fewer than the paper's 100.
    """

    def __init__(self, dim: int, n_slice: int | None = None, inverse_temperature: float = 20.0) -> None:
        super().__init__(dim)
        n_slice = n_slice or max(1, min(MAX_SLICES, MAX_WEIGHTS // dim**2))
        # Unit vectors leave the first squash nearly whole, and each slice starts near a dot product.
        self.transform = identity_layer(dim, gain=3.0)
        self.slices = nn.Parameter(torch.eye(dim)[:, None] + 0.1 * dim**-0.5 * torch.randn(dim, n_slice, dim))
        # One set of weights for all classes: a set per position could learn the answer from the position.
        self.output = nn.Linear(n_slice, 1)
        nn.init.constant_(self.output.weight, 1 / n_slice)
        nn.init.constant_(self.output.get_parameter("bias"), -0.15)
        self.sharpen = Scale(inverse_temperature)

    def forward(self, task: Task) -> Tensor:
        classes = route(squash(self.transform(normalize(task.by_class, dim=-1))))
        probes = torch.einsum("end,dsf->ensf", classes, self.slices)

        def relate(queries: Tensor) -> Tensor:
            return self.output(torch.einsum("ensf,eqf->eqns", probes, queries).relu())[..., 0]

        return self.sharpen(in_chunks(relate, normalize(task.queries, dim=-1), probes.shape[:3].numel()))
