"""Prototypical Networks: a class is the mean of its examples."""

from torch import Tensor

from zsl.heads import Task
from zsl.prototypes import class_means, prototype_scores


def score(task: Task) -> Tensor:
    return prototype_scores(task.queries, class_means(task.support, task.support_labels, task.n_way))
