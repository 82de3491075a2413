"""Drawing N-way K-shot episodes, many at a time, on the device."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

# Bounds the memory of a batch, whatever the number of episodes.
PHOTOS_PER_BATCH = 8192
NOISE_STREAM, NOISE_TRIES = 0x9E3779B9, 8


@dataclass(frozen=True)
class Episodes:
    """Indices of classes and photos. Within an episode, class `classes[e, k]` has the label k."""

    classes: Tensor  # (n_episode, n_way)
    support: Tensor  # (n_episode, n_way * n_shot)
    support_labels: Tensor  # (n_way * n_shot,)
    queries: Tensor  # (n_episode, n_way * n_query)
    query_labels: Tensor  # (n_way * n_query,)


def draw_episodes(
    labels: Tensor, n_way: int, n_shot: int, n_query: int, n_episode: int, seed: int, noise: float = 0.0
) -> Iterator[Episodes]:
    """Yield batches of episodes over the classes that have enough photos. labels: (n_photo,).

    With probability `noise`, an example gives way to a photo of another class. The classes and the queries of a seed
    are the same at any noise.
    """
    device = labels.device
    generator = torch.Generator(device).manual_seed(seed)
    noise_generator = torch.Generator(device).manual_seed(seed ^ NOISE_STREAM)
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
        if noise:
            owners = classes[:, support_labels]
            wrong = _strangers(photos, starts[owners], counts[owners], queries, noise_generator)
            # Where nearly every photo is a query, the episode's next class lends an example.
            wrong = wrong.where(wrong >= 0, support.roll(-n_shot, 1))
            support = wrong.where(torch.rand(support.shape, generator=noise_generator, device=device) < noise, support)
        yield Episodes(classes, support, support_labels, queries, query_labels)


def _strangers(photos: Tensor, starts: Tensor, counts: Tensor, queries: Tensor, generator: torch.Generator) -> Tensor:
    """For each example, a photo that is neither of its class nor a query of its episode, or −1 if none turns up.

    photos: (n_photo,), sorted by class. starts, counts: (n_episode, n_support), where each example's class lies among
    them. queries: (n_episode, n_query). Returns (n_episode, n_support).
    """
    lots = torch.rand(NOISE_TRIES, *starts.shape, generator=generator, device=photos.device, dtype=torch.float64)
    candidates = photos[(starts + counts + (lots * (len(photos) - counts)).long()) % len(photos)]
    episode = len(photos) * torch.arange(len(queries), device=photos.device)[:, None]
    free = ~torch.isin(candidates + episode, queries + episode)
    return candidates.where(free, -1).gather(0, free.byte().argmax(0, keepdim=True))[0]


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
