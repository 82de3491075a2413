"""A few of the faults of `python -m tests.faults`."""

import pytest

from tests.faults import Bench


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("faults"), seed=0)
    yield bench
    bench.close()


@pytest.mark.parametrize("fault", ["training", "full_disk", "truncated_shard", "worker"])
def test_the_next_run_ends_as_an_undisturbed_one(bench, fault):
    bench.strike(fault)
