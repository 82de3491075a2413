import time

import pytest
import torch

from features.threads import in_threads


def test_results_keep_their_order_and_few_pieces_are_taken_ahead():
    taken = []

    def work(number):
        time.sleep(0.002 * (number % 3 == 0))
        return number**2

    results = in_threads(work, (taken.append(number) or number for number in range(40)), 2)
    assert next(results) == 0 and len(taken) < 10
    assert list(results) == [number**2 for number in range(1, 40)]


def test_workers_divide_the_threads_and_give_them_back_after_a_fault():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        assert set(in_threads(lambda _: torch.get_num_threads(), range(8), 2)) == {2}
        with pytest.raises(ZeroDivisionError):
            list(in_threads(lambda number: 1 / number, [1, 0, 2], 2))
        assert torch.get_num_threads() == 4
    finally:
        torch.set_num_threads(before)
