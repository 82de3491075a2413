"""Drawing N-way K-shot episodes, many at a time, on the device."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

# These bound the memory of a batch, whatever the number of episodes. A GPU needs large batches to be kept busy.
PHOTOS_PER_BATCH, PHOTOS_PER_BATCH_ON_GPU, KEYS_PER_BATCH = 8192, 2**18, 2**25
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
    max_photos = PHOTOS_PER_BATCH_ON_GPU if labels.is_cuda else PHOTOS_PER_BATCH
    per_batch = max(1, min(max_photos // (n_way * (n_shot + n_query)), KEYS_PER_BATCH // max(1, len(eligible))))
    for done in range(0, n_episode, per_batch):
        keys = torch.rand(min(per_batch, n_episode - done), len(eligible), generator=generator, device=device)
        classes = eligible[keys.topk(n_way).indices]
        drawn = photos[starts[classes, None] + _distinct_below(counts[classes], n_shot + n_query, generator)]
        support, queries = drawn[..., :n_shot].flatten(1), drawn[..., n_shot:].flatten(1)
        if noise:
            owners = classes[:, support_labels]
            wrong = _wrong_examples(photos, starts[owners], counts[owners], queries, noise_generator)
            # Where nearly every photo is a query, the episode's next class lends an example.
            wrong = wrong.where(wrong >= 0, support.roll(-n_shot, 1))
            support = wrong.where(torch.rand(support.shape, generator=noise_generator, device=device) < noise, support)
        yield Episodes(classes, support, support_labels, queries, query_labels)


def _wrong_examples(
    photos: Tensor, starts: Tensor, counts: Tensor, queries: Tensor, generator: torch.Generator
) -> Tensor:
    """For each example, a photo that is neither of its class nor a query of its episode, or −1 if none turns up.

    photos: (n_photo,), sorted by class. starts, counts: (n_episode, n_support), where each example's class lies among
    them. queries: (n_episode, n_query). Returns (n_episode, n_support).
    """
    keys = torch.rand(NOISE_TRIES, *starts.shape, generator=generator, device=photos.device, dtype=torch.float64)
    candidates = photos[(starts + counts + (keys * (len(photos) - counts)).long()) % len(photos)]
    # Not `isin`, which waits for the GPU. The last column stands for any place past the queries.
    taken = functional.pad(queries, (0, 1), value=len(photos)).sort().values.expand(NOISE_TRIES, -1, -1).contiguous()
    free = taken.gather(-1, torch.searchsorted(taken, candidates)) != candidates
    return candidates.where(free, -1).gather(0, free.byte().argmax(0, keepdim=True))[0]


def _distinct_below(limits: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """`count` distinct numbers below each limit, in random order. limits: (...). Returns (..., count).

    Floyd's sampling, whose cost does not grow with the size of a class.
    """
    keys = torch.rand(2, *limits.shape, count, generator=generator, device=limits.device)
    highest = limits[..., None].int() - count + torch.arange(count, device=limits.device, dtype=torch.int32)
    chosen = (keys[0] * (highest + 1)).int().minimum(highest)
    chosen = chosen.movedim(-1, 0).contiguous()  # so that each step works on whole rows
    for step, (drawn, spare) in enumerate(zip(chosen[1:], highest.movedim(-1, 0)[1:], strict=True), start=1):
        is_new = (chosen[:step] ^ drawn).amin(0).bool()  # much faster than == and `any`
        torch.where(is_new, drawn, spare, out=drawn)
    return chosen.movedim(0, -1).gather(-1, keys[1].argsort(-1))
