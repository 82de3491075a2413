"""Prototypical Networks: a class is the mean of its examples."""

from torch import Tensor

from zsl.heads import Head, Task
from zsl.prototypes import Distance, prototype_scores, squared_euclidean


class PrototypeHead(Head):
    def __init__(self, dim: int, distance: Distance = squared_euclidean) -> None:
        super().__init__(dim)
        self.distance = distance

    def forward(self, task: Task) -> Tensor:
        return prototype_scores(task.queries, task.means, distance=self.distance)
