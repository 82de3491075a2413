"""The Relation Network (Sung et al., 2018) on vectors: a small network takes the place of the distance."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from zsl.heads import Task
from zsl.heads.parts import Scale, SquaredErrorHead, in_chunks

MAX_DIRECTIONS = 384


class RelationHead(SquaredErrorHead):
    """An MLP over a class's vector joined to the query's.

    The paper sums a class's examples. Here the sum is scaled to unit length, so that one head serves any shot.
    """

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        n_direction = min(4 * dim, MAX_DIRECTIONS)
        # The two halves of the first layer, kept apart so that neither is computed once per pair.
        self.of_class, self.of_query = nn.Linear(dim, 2 * n_direction), nn.Linear(dim, 2 * n_direction, bias=False)
        self.output = nn.Linear(2 * n_direction, 1)
        self.sharpen = Scale(20.0)
        # From random weights, an MLP learns the seen classes by heart before it learns to compare. So its units start
        # in pairs, relu(u·(c − q)) and relu(u·(q − c)), whose sum is a distance.
        directions = normalize(nn.init.orthogonal_(torch.empty(n_direction, dim)), dim=-1) * (dim / n_direction) ** 0.5
        with torch.no_grad():
            self.of_class.weight.copy_(torch.cat([directions, -directions]))
            self.of_query.weight.copy_(-self.of_class.weight)
            self.of_class.bias.zero_()
            self.output.weight.fill_(-(n_direction**-0.5))
            self.output.bias.fill_(0.85)

    def forward(self, task: Task) -> Tensor:
        classes = self.of_class(normalize(task.by_class.sum(2), dim=-1))[:, None]

        def relate(queries: Tensor) -> Tensor:
            hidden = classes + self.of_query(normalize(queries, dim=-1))[:, :, None]
            return self.output(hidden.relu_())[..., 0]

        return self.sharpen(in_chunks(relate, task.queries, classes.numel()))
