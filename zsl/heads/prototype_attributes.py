"""The attributes' point is the prior, and each example is evidence."""

from torch import Tensor

from features.errors import ZslError
from zsl.heads import Head, Task
from zsl.prototypes import prototype_scores


class PrototypeAttributesHead(Head):
    def forward(self, task: Task) -> Tensor:
        if task.blend is None:
            raise ZslError(
                "The head prototype+attributes is scored on described classes that training has not seen. "
                "Train with `--attributes` and `--split`."
            )
        return prototype_scores(task.queries, *task.blend(task.means, len(task.support_labels) // task.n_way))
