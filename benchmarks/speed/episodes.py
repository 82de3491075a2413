"""Few-shot episodes on stored features, sampling included, beside easyfsl's Prototypical Networks."""

import random
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from benchmarks.speed.measure import Table, seconds
from zsl.episodes import draw_episodes
from zsl.few_shot.pool import Pool
from zsl.few_shot.scoring import score_episodes
from zsl.heads import head_named

N_EPISODE, N_WAY, N_SHOT, N_QUERY = 10_000, 5, 5, 15
N_CLASS, PHOTOS_PER_CLASS, DIM, BLUR = 50, 60, 384, 5  # as CUB's test classes, but harder to tell apart
N_ROUNDS = 2


def drawn_pool(device: str = "cpu") -> Pool:
    chance, labels = torch.Generator().manual_seed(0), torch.arange(N_CLASS).repeat_interleave(PHOTOS_PER_CLASS)
    centres, noise = (torch.randn(count, DIM, generator=chance) for count in (N_CLASS, len(labels)))
    embeddings = torch.nn.functional.normalize(centres[labels] + BLUR * noise, dim=-1)
    return Pool(embeddings.to(device), labels.to(device), list(map(str, range(N_CLASS))), partial(head_named, dim=DIM))


def ours(pool: Pool, n_episode: int = N_EPISODE) -> float:
    return score_episodes(pool, "prototype", N_WAY, N_SHOT, N_QUERY, n_episode, seed=0)["accuracy"]


def _plain_episodes(labels: Tensor) -> Iterator[list[int]]:
    """Each episode's photos, class by class. easyfsl's own sampler does not run on this torch."""
    chance, members = random.Random(0), [np.flatnonzero(labels == label).tolist() for label in range(N_CLASS)]
    for _ in range(N_EPISODE):
        yield [row for each in chance.sample(members, N_WAY) for row in chance.sample(each, N_SHOT + N_QUERY)]


def _our_episodes(labels: Tensor) -> Iterator[list[int]]:
    for batch in draw_episodes(labels, N_WAY, N_SHOT, N_QUERY, N_EPISODE, seed=0):
        parts = [each.unflatten(1, (N_WAY, -1)) for each in (batch.support, batch.queries)]
        yield from torch.cat(parts, -1).flatten(1).tolist()


def _with_loader(pool: Pool) -> float:
    """As easyfsl's own scripts do it: its data set, its collating and its `evaluate`."""
    from easyfsl.datasets import FeaturesDataset
    from easyfsl.methods import PrototypicalNetworks
    from easyfsl.samplers import TaskSampler
    from easyfsl.utils import evaluate

    sampler = TaskSampler.__new__(TaskSampler)
    sampler.n_way, sampler.n_shot, sampler.n_query = N_WAY, N_SHOT, N_QUERY
    photos = FeaturesDataset(pool.labels.tolist(), pool.embeddings, pool.names)
    loader = DataLoader(
        photos, batch_sampler=list(_plain_episodes(pool.labels)), collate_fn=sampler.episodic_collate_fn
    )
    return evaluate(PrototypicalNetworks(), loader, "cpu", use_tqdm=False)


@torch.no_grad()
def _with_indexing(pool: Pool, episodes: Iterable[list[int]]) -> float:
    """The least that can be put around easyfsl's model."""
    from easyfsl.methods import PrototypicalNetworks
    from easyfsl.utils import evaluate_on_one_task

    model, n_right = PrototypicalNetworks(), 0
    support_labels, query_labels = (torch.arange(N_WAY).repeat_interleave(count) for count in (N_SHOT, N_QUERY))
    for episode in episodes:
        rows = torch.tensor(episode).view(N_WAY, -1).split([N_SHOT, N_QUERY], 1)
        support, queries = (pool.embeddings[each.flatten()] for each in rows)
        n_right += evaluate_on_one_task(model, support, support_labels, queries, query_labels)[0]
    return n_right / (N_EPISODE * N_WAY * N_QUERY)


def table() -> Table:
    pool = drawn_pool()
    on_same_episodes = _with_indexing(pool, _our_episodes(pool.labels))
    works = {
        "zsl": (lambda: ours(pool), f"{ours(pool):.4%}"),
        "easyfsl, with its DataLoader and `evaluate`": (lambda: _with_loader(pool), ""),
        "easyfsl's model alone, in a bare loop": (
            lambda: _with_indexing(pool, _plain_episodes(pool.labels)),
            f"{on_same_episodes:.4%}",
        ),
    }
    times = np.min([[seconds(work) for work, _ in works.values()] for _ in range(N_ROUNDS)], axis=0)
    yield [f"{N_EPISODE:,} episodes", "seconds", "zsl is faster by", "accuracy on zsl's episodes"]
    for (name, (_, accuracy)), taken in zip(works.items(), times, strict=True):
        yield [name, f"{taken:.2f}", "" if name == "zsl" else f"{taken / times[0]:.1f}×", accuracy]
