"""Hybrid attention (Gao et al., 2019): prototypes that withstand wrongly labelled examples."""

from functools import partial

import torch
from torch import Tensor, nn

from zsl.heads import Head, Task
from zsl.heads.parts import Scale, identity_layer, in_chunks

WINDOW = 5  # the paper's K
MAX_WINDOWS = 4


class HattHead(Head):
    """Instance attention weighs a class's examples for each query, and feature attention weighs its dimensions.

    `gain` and `focus` are the first values of learned factors on the vectors and on their keys. The defaults suit
    vectors of unit length.
    """

    def __init__(
        self,
        dim: int,
        instance_attention: bool = True,
        feature_attention: bool = True,
        gain: float = 3.0,
        focus: float = 1.0,
    ) -> None:
        super().__init__(dim)
        self.amplify = Scale(gain)
        self.key = nn.Sequential(identity_layer(dim), Scale(focus)) if instance_attention else None
        self.feature_weights = FeatureAttention() if feature_attention else None

    def forward(self, task: Task) -> Tensor:
        support = self.amplify(task.by_class)
        weights = self.feature_weights(support)[:, None] if self.feature_weights else 1.0
        keys = self.key(support)[:, None] if self.key else support
        means = support.mean(2)[:, None]

        def scores(queries: Tensor) -> Tensor:
            prototypes = means
            if self.key:
                attention = (keys * self.key(queries)[:, :, None, None]).tanh_().sum(-1).softmax(-1)
                prototypes = torch.einsum("eqnk,enkd->eqnd", attention, support)
            return -(weights * (prototypes - queries[:, :, None]).square()).sum(-1)

        return in_chunks(scores, self.amplify(task.queries), (support if self.key else means).numel())


class FeatureAttention(nn.Module):
    """Three convolutions down a class's examples, read as a picture.

    The paper's kernels fit one number of shots. These fit five: the examples are repeated to fill whole windows of
    five, and the weights of up to four windows are averaged.
    """

    def __init__(self) -> None:
        super().__init__()
        last = nn.Conv2d(64, 1, (WINDOW, 1), stride=(WINDOW, 1))
        # Every weight starts at one: a plain distance, and no dead ReLU.
        nn.init.zeros_(last.weight)
        nn.init.ones_(last.get_parameter("bias"))
        self.layers = nn.Sequential(
            nn.Conv2d(1, 32, (WINDOW, 1), padding=(WINDOW // 2, 0)),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 64, (WINDOW, 1), padding=(WINDOW // 2, 0)),
            nn.ReLU(inplace=True),
            nn.Dropout2d(0.2),
            last,
            nn.ReLU(),
        )

    def forward(self, support: Tensor) -> Tensor:
        """support: (n_episode, n_way, n_shot, dim). Returns (n_episode, n_way, dim)."""
        n_episode, n_way, n_shot, dim = support.shape
        height = WINDOW * min(-(-n_shot // WINDOW), MAX_WINDOWS)
        pictures = support[:, :, torch.arange(height, device=support.device) % n_shot].reshape(-1, 1, height, dim)
        pictures = pictures.to(memory_format=torch.channels_last)
        return in_chunks(self.layers, pictures, 64 * height * dim, axis=0).mean(2).view(n_episode, n_way, dim)


instance_attention_only = partial(HattHead, feature_attention=False)
feature_attention_only = partial(HattHead, instance_attention=False)
