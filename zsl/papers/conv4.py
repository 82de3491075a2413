"""Conv-4, and the Relation Network's convolutional comparison."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsl.few_shot.training_loop import Learner
from zsl.heads import Task
from zsl.heads.parts import SquaredErrorHead, in_chunks
from zsl.papers.trials import head_for

WIDTH = 64


def _block(padding: int, pool: bool = True) -> nn.Sequential:
    # Pooling before the ReLU gives the same numbers for a quarter of the work.
    convolve = nn.Conv2d(WIDTH, WIDTH, 3, padding=padding, bias=False)
    return nn.Sequential(convolve, nn.BatchNorm2d(WIDTH), nn.MaxPool2d(2) if pool else nn.Identity(), nn.ReLU())


class FirstBlock(nn.Module):
    """A block like the others. Its tensors keep the names that released checkpoints have."""

    mean: Tensor
    variance: Tensor

    def __init__(self, channels: int, padding: int) -> None:
        super().__init__()
        self.padding = padding
        self.filters = nn.Conv2d(channels, WIDTH, 3).weight
        self.gain, self.bias = nn.Parameter(torch.ones(WIDTH)), nn.Parameter(torch.zeros(WIDTH))
        self.register_buffer("mean", torch.zeros(WIDTH))
        self.register_buffer("variance", torch.ones(WIDTH))

    def forward(self, images: Tensor) -> Tensor:
        """images: (n, channels, height, width). Returns (n, 64, about height / 2, about width / 2)."""
        maps = functional.conv2d(images, self.filters.to(memory_format=torch.channels_last), padding=self.padding)
        maps = functional.batch_norm(maps, self.mean, self.variance, self.gain, self.bias, self.training)
        return functional.max_pool2d(maps, 2).relu_()


class Conv4(nn.Module):
    """Four blocks of 64 filters. With `keep_maps`, the Relation Network's form: only the first two blocks pool."""

    def __init__(self, channels: int, keep_maps: bool = False) -> None:
        super().__init__()
        padding = 0 if keep_maps else 1
        self.blocks = nn.Sequential(
            FirstBlock(channels, padding), _block(padding), _block(1, not keep_maps), _block(1, not keep_maps)
        )

    def forward(self, images: Tensor) -> Tensor:
        """images: (n, channels, side, side), bytes. Returns (n, 64 × the side of the last maps, squared)."""
        return self.blocks((images / 255).to(memory_format=torch.channels_last)).flatten(1)


class MapRelationHead(SquaredErrorHead):
    """Two blocks and two layers over a class's maps joined to the query's.

    The paper sums a class's maps. Here they are averaged, so that one model serves any shot.
    """

    def __init__(self, side: int) -> None:
        super().__init__(WIDTH * side**2)
        self.side = side
        # The two halves of the first convolution, kept apart so that neither is computed once per pair.
        self.of_class, self.of_query = (nn.Conv2d(WIDTH, WIDTH, 3, padding=1, bias=False) for _ in range(2))
        output = nn.Linear(8, 1)
        # Nearly all pairs differ. Learning that first would drive the eight units below zero for good.
        nn.init.constant_(output.get_parameter("bias"), -3.0)
        self.compare = nn.Sequential(
            *_block(1)[1:], _block(1), nn.Flatten(), nn.Linear(WIDTH * (side // 4) ** 2, 8), nn.ReLU(), output
        )

    def forward(self, task: Task) -> Tensor:
        classes = self._convolved(self.of_class, task.by_class.mean(2))[:, None]

        def relate(queries: Tensor) -> Tensor:
            pairs = classes + self._convolved(self.of_query, queries)[:, :, None]
            return self.compare(pairs.flatten(end_dim=2).permute(0, 3, 1, 2)).view(pairs.shape[:3])

        # In training, batch norm must see all the pairs at once.
        return relate(task.queries) if self.training else in_chunks(relate, task.queries, classes.numel())

    def _convolved(self, convolution: nn.Module, vectors: Tensor) -> Tensor:
        """vectors: (n_episode, n, dim). Returns (n_episode, n, side, side, 64)."""
        maps = convolution(vectors.reshape(-1, WIDTH, self.side, self.side).to(memory_format=torch.channels_last))
        return maps.permute(0, 2, 3, 1).unflatten(0, vectors.shape[:2])


def image_learner(head_name: str, channels: int, side: int) -> Learner:
    """Conv-4 for square images, with a head."""
    relation = head_name == "relation"
    head = MapRelationHead(((side - 2) // 2 - 2) // 2) if relation else head_for(head_name, WIDTH * (side // 16) ** 2)
    return Learner(Conv4(channels, keep_maps=relation), head)
