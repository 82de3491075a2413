"""Training a head on the frozen embeddings of the seen classes."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from features.errors import ZslError
from zsl.episodes import Episodes, draw_episodes
from zsl.few_shot.training_loop import Learner, Schedule, fit, seeded
from zsl.heads import Head, head_named

SCHEDULE = Schedule(steps=120, learning_rate=3e-4, check_every=24, patience=3)
VALIDATION_SHARE, VALIDATION_EPISODES = 0.2, 20
TRAINING_WAY, VALIDATION_WAY, N_SHOT, N_QUERY = 10, 20, 5, 5
MIN_CLASSES = 4


@dataclass(frozen=True)
class _Classes:
    """Some classes' photos, and the largest episodes, up to a limit, that most of those classes can fill."""

    rows: Tensor  # (n_photo,), into the embeddings
    labels: Tensor  # (n_photo,)
    max_way: int
    noise: float

    def episodes(self, n_episode: int, seed: int) -> list[Episodes]:
        sizes = self.labels.unique(return_counts=True)[1].sort(descending=True).values
        size = min(N_SHOT + N_QUERY, int(sizes[len(sizes) // 2]))
        n_way, n_shot = min(self.max_way, int((sizes >= size).sum())), min(N_SHOT, size - 1)
        return list(draw_episodes(self.labels, n_way, n_shot, size - n_shot, n_episode, seed, self.noise))


def train_head(name: str, embeddings: Tensor, labels: Tensor, seed: int, noise: float = 0.0) -> Head:
    """Train a head, holding out a fifth of the classes to decide when to stop. It comes back in eval mode.

    embeddings: (n_photo, dim), of about unit length. labels: (n_photo,). noise: the share of wrong examples to train
    with. A head that has no weights comes back at once.
    """
    with seeded(seed, embeddings.device):
        head = head_named(name, embeddings.shape[1]).to(embeddings).eval()
    if not list(head.parameters()):
        return head
    usable = (labels.bincount() >= 2).nonzero()[:, 0]
    if len(usable) < MIN_CLASSES:
        raise ZslError(
            f"The head {name} learns from seen classes, and needs {MIN_CLASSES} with two photos or more: two to "
            f"train on and two to validate on. There are {len(usable)}. Add photos, or use `--head prototype`."
        )
    usable = usable[torch.randperm(len(usable), generator=torch.Generator().manual_seed(seed), device="cpu")]
    n_held = max(2, round(VALIDATION_SHARE * len(usable)))
    held, kept = (torch.isin(labels, classes).nonzero()[:, 0] for classes in (usable[:n_held], usable[n_held:]))
    training, validation = (
        _Classes(kept, labels[kept], TRAINING_WAY, noise),
        _Classes(held, labels[held], VALIDATION_WAY, noise),
    )
    checks = validation.episodes(VALIDATION_EPISODES, seed)
    learner = Learner(nn.Identity(), head)
    fit(
        learner,
        embeddings[training.rows].detach(),
        lambda step_seed: training.episodes(1, step_seed)[0],
        lambda: learner.accuracies(embeddings[validation.rows], checks).mean().item(),
        SCHEDULE,
        seed,
    )
    return head
