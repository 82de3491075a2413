"""Accuracy on N-way K-shot episodes."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding

from features.errors import ZslError
from zsl.episodes import Episodes, draw_episodes
from zsl.few_shot.pool import Pool
from zsl.heads import Task
from zsl.names import listing
from zsl.options import DEFAULT_QUERY, DEFAULT_SHOTS, EvaluateOptions
from zsl.registry import PLAIN, WITH_ATTRIBUTES

log = logging.getLogger("zsl")

DEFAULT_WAY, MAX_DEFAULT_WAY = 5, 100
CURVE_SHOTS, CURVE_EPISODES = (1, 2, 3, 5, 10, 20), 50


def few_shot_rows(pool: Pool, options: EvaluateOptions, is_asked: bool = True) -> list[dict[str, Any]]:
    """The rows asked for. What is left to the defaults is cut to fit a small catalogue, in silence unless asked."""
    sizes, rows = pool.sizes(), []
    for n_shot in options.shot or DEFAULT_SHOTS:
        n_query = options.query or default_query(sizes, n_shot)
        small = [name for name, size in sizes.items() if size < n_shot + n_query]
        n_class = len(sizes) - len(small)
        need = f"{n_shot}-shot episodes with {n_query} queries need {n_shot + n_query} photos per class"
        lacking = f" {listing(small)} {'has' if len(small) == 1 else 'have'} fewer." if small else ""
        if n_class < max(options.way or [2]):
            if options.way or options.shot or options.query:
                raise ZslError(
                    f"{max(options.way or [2])}-way {need}, and {n_class} of the {len(sizes)} classes to test on "
                    f"have that many.{lacking} Lower `--way`, `--shot` or `--query`, or add photos."
                )
            if is_asked:
                log.info(
                    "No %d-shot episodes: they need two classes to test on, with %d photos each.", n_shot, n_shot + 1
                )
            continue
        if small and is_asked:
            log.warning("%s.%s They are left out of those episodes.", need, lacking)
        for n_way in options.way or sorted({min(DEFAULT_WAY, n_class), min(MAX_DEFAULT_WAY, n_class)}):
            for head in options.head or [PLAIN]:
                rows.append(
                    score_episodes(pool, head, n_way, n_shot, n_query, options.episodes, options.seed, options.noise)
                )
    return sorted(rows, key=row_key)


def shots_curve(pool: Pool, seed: int) -> list[dict[str, Any]]:
    """Accuracy against shots for the report, over the same classes at every point."""
    sizes = sorted(pool.sizes().values(), reverse=True)
    typical = sizes[len(sizes) // 2] if sizes else 0
    shots = [n_shot for n_shot in CURVE_SHOTS if n_shot < typical]
    if not shots:
        return []
    n_query = min(5, typical - shots[-1])
    rows = (pool.labels.bincount() >= shots[-1] + n_query)[pool.labels]
    pool = pool.only(rows)
    n_way = min(MAX_DEFAULT_WAY, len(pool.sizes()))
    points = [(PLAIN, n_shot) for n_shot in shots] + [(WITH_ATTRIBUTES, n_shot) for n_shot in [0, *shots] if pool.prior]
    return [
        score_episodes(pool, head, n_way, k, n_query, CURVE_EPISODES, seed) for head, k in sorted(points) if n_way > 1
    ]


def default_query(sizes: dict[str, int], n_shot: int) -> int:
    """As many as most classes can spare."""
    ordered = sorted(sizes.values(), reverse=True)
    return max(1, min(DEFAULT_QUERY, ordered[len(ordered) * 3 // 4] - n_shot)) if ordered else 1


def row_key(row: dict[str, Any]) -> tuple[int, int, float, str]:
    return row["n_way"], row["n_shot"], row["noise"], row["head"]


@torch.no_grad()
def score_episodes(
    pool: Pool, head: str, n_way: int, n_shot: int, n_query: int, n_episode: int, seed: int, noise: float = 0.0
) -> dict[str, Any]:
    score = _scorer(pool, head)
    sums = pool.embeddings.new_zeros(2, dtype=torch.float64)  # of the episodes' accuracies, and of their squares
    for batch in draw_episodes(pool.labels, n_way, n_shot, n_query, n_episode, seed, noise):
        accuracies = (score(batch).max(-1).indices == batch.query_labels).double().mean(-1)
        sums += torch.stack([accuracies, accuracies.square()]).sum(-1)
    mean, mean_square = (sums / n_episode).tolist()
    return {
        "n_way": n_way,
        "n_shot": n_shot,
        "head": head,
        "accuracy": mean,
        "ci95": 1.96 * (max(0, mean_square - mean**2) / (n_episode - 1)) ** 0.5,
        "noise": noise,
        "n_classes": int((pool.labels.bincount() >= n_shot + n_query).sum()),
        "n_query": n_query,
        "episodes": n_episode,
        "seed": seed,
    }


def _scorer(pool: Pool, name: str) -> Callable[[Episodes], Tensor]:
    """From a batch of episodes to its scores (n_episode, n_query, n_way)."""
    head, prior = pool.head(name), pool.prior if name == WITH_ATTRIBUTES else None
    embeddings = prior.embeddings if prior else pool.embeddings

    def score(batch: Episodes) -> Tensor:
        support, queries = embedding(batch.support, embeddings), embedding(batch.queries, embeddings)
        task = Task(batch.classes.shape[1], support, batch.support_labels, queries)
        return head(replace(task, blend=partial(prior.table, batch.classes)) if prior else task)

    return score
