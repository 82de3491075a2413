"""Drawing N-way K-shot episodes, many at a time, on the device."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

# Bounds the memory of a batch, whatever the number of episodes.
PHOTOS_PER_BATCH = 8192


@dataclass(frozen=True)
class Episodes:
    """Indices of classes and photos. Within an episode, class `classes[e, k]` has the label k."""

    classes: Tensor  # (n_episode, n_way)
    support: Tensor  # (n_episode, n_way * n_shot)
    support_labels: Tensor  # (n_way * n_shot,)
    queries: Tensor  # (n_episode, n_way * n_query)
    query_labels: Tensor  # (n_way * n_query,)


def draw_episodes(
    labels: Tensor, n_way: int, n_shot: int, n_query: int, n_episode: int, seed: int
) -> Iterator[Episodes]:
    """Yield batches of episodes over the classes that have enough photos. labels: (n_photo,)."""
    device = labels.device
    generator = torch.Generator(device).manual_seed(seed)
    counts = labels.bincount()
    photos, starts = labels.argsort(stable=True), counts.cumsum(0) - counts
    eligible = (counts >= n_shot + n_query).nonzero()[:, 0]
    ways = torch.arange(n_way, device=device)
    support_labels, query_labels = ways.repeat_interleave(n_shot), ways.repeat_interleave(n_query)
    per_batch = max(1, PHOTOS_PER_BATCH // (n_way * (n_shot + n_query)))
    for done in range(0, n_episode, per_batch):
        lots = torch.rand(min(per_batch, n_episode - done), len(eligible), generator=generator, device=device)
        classes = eligible[lots.topk(n_way).indices]
        drawn = photos[starts[classes, None] + _distinct_below(counts[classes], n_shot + n_query, generator)]
        support, queries = drawn[..., :n_shot].flatten(1), drawn[..., n_shot:].flatten(1)
        yield Episodes(classes, support, support_labels, queries, query_labels)


def _distinct_below(limits: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """`count` distinct numbers below each limit, in random order. limits: (...). Returns (..., count).

    Floyd's sampling, whose cost does not grow with the size of a class.
    """
    lots = torch.rand(2, *limits.shape, count, generator=generator, device=limits.device)
    highest = limits[..., None] - count + torch.arange(count, device=limits.device)
    chosen = (lots[0] * (highest + 1)).long().minimum(highest)
    for step in range(1, count):
        taken = (chosen[..., :step] == chosen[..., step, None]).any(-1)
        chosen[..., step] = highest[..., step].where(taken, chosen[..., step])
    return chosen.gather(-1, lots[1].argsort(-1))
