from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.speed.episodes import drawn_pool
from zsl.episodes import draw_episodes
from zsl.few_shot.scoring import score_episodes

# Each of these makes the host wait for a GPU.
WAITING = ("_local_scalar_dense", "nonzero", "bincount", "unique", "isin", "masked_select", "repeat_interleave.Tensor")


@pytest.fixture(scope="module")
def pool():
    return drawn_pool()


def test_the_mean_and_interval_are_those_of_a_loop_over_episodes(pool):
    each = []
    for batch in draw_episodes(pool.labels, 5, 5, 15, 200, seed=3):
        for support, queries in zip(pool.embeddings[batch.support], pool.embeddings[batch.queries], strict=True):
            answers = torch.cdist(queries, support.view(5, 5, -1).mean(1)).argmin(1)
            each.append((answers == batch.query_labels).double().mean())
    row = score_episodes(pool, "prototype", 5, 5, 15, 200, seed=3)
    assert 0.5 < row["accuracy"] == pytest.approx(np.mean(each), abs=2e-4)
    assert row["ci95"] == pytest.approx(1.96 * np.std(each, ddof=1) / 200**0.5, rel=1e-2)


class Watch(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits, self.largest = Counter(), 0

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        result = operator(*arguments, **keywords or {})
        self.waits.update(name for name in WAITING if name in str(operator))
        self.largest = max(self.largest, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


def test_more_episodes_take_no_more_waits_and_no_larger_tensor(pool):
    watches = {100: Watch(), 500: Watch()}
    for n_episode, watch in watches.items():
        with watch:
            score_episodes(pool, "prototype", 5, 5, 15, n_episode, seed=0, noise=0.2)
    assert watches[100].waits == watches[500].waits != {} and watches[100].largest == watches[500].largest


@pytest.mark.gpu
@pytest.mark.parametrize("noise", [0, 0.3])
def test_the_gpu_gives_the_accuracy_of_the_cpu(pool, noise):
    cpu, gpu = (score_episodes(each, "prototype", 5, 5, 15, 3000, 0, noise) for each in (pool, drawn_pool("cuda")))
    assert gpu["accuracy"] == pytest.approx(cpu["accuracy"], abs=3 * cpu["ci95"])
