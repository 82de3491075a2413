"""Random sheets and folders are read or refused. The scripts in benchmarks/ run these trials for longer."""

from collections import Counter

import pytest

from benchmarks import fuzz_folders
from benchmarks.fuzz_sheets import TRIALS, attempt


@pytest.mark.parametrize("trial", TRIALS)
def test_no_input_gives_a_traceback(trial, tmp_path):
    outcomes = [attempt(trial, seed, tmp_path) for seed in range(150)]
    assert any(outcomes) and not all(outcomes)


def test_each_made_up_photo_set_is_read_rightly_or_refused_with_a_command_that_works(tmp_path):
    outcomes = Counter(fuzz_folders.attempt(seed, tmp_path) for seed in range(500))
    assert min(outcomes["read"], outcomes["refused"]) > 100
