"""Prototypical Networks: a class is the mean of its examples."""

from torch import Tensor

from zsl.heads import Head, Task
from zsl.prototypes import class_means, prototype_scores


class PrototypeHead(Head):
    def forward(self, task: Task) -> Tensor:
        return prototype_scores(task.queries, class_means(task.support, task.support_labels, task.n_way))
