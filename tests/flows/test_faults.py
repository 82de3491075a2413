"""A few of the faults of `python -m tests.faults`."""

from contextlib import closing

import pytest

from tests.faults import Bench


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with closing(Bench(tmp_path_factory.mktemp("faults"), seed=0)) as bench:
        yield bench


@pytest.mark.parametrize("fault", ["training", "full_disk", "truncated_shard"])
def test_the_next_run_ends_as_an_undisturbed_one(bench, fault):
    bench.strike(fault)


def test_the_next_run_after_a_killed_worker_ends_as_an_undisturbed_one(served, tmp_path):
    with closing(Bench(tmp_path, seed=0, served=served)) as bench:
        bench.strike("worker")
