"""Whatever a sheet holds, it is read or refused with a ZslError. benchmarks/fuzz_sheets.py runs this for longer."""

import pytest

from benchmarks.fuzz_sheets import TRIALS, attempt


@pytest.mark.parametrize("trial", TRIALS)
def test_no_input_gives_a_traceback(trial, tmp_path):
    outcomes = [attempt(trial, seed, tmp_path) for seed in range(150)]
    assert any(outcomes) and not all(outcomes)
