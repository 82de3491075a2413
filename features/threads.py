"""Sharing out whole pieces of work among a CPU's cores, which beats sharing each operation."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

Piece = TypeVar("Piece")
Result = TypeVar("Result")


def in_threads(work: Callable[[Piece], Result], pieces: Iterable[Piece], n_thread: int) -> Iterator[Result]:
    """As `map`, in threads that divide torch's among them. Only a few pieces are taken ahead of their results."""
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(n_thread, initializer=_keep_to, initargs=(max(1, threads // n_thread),))
    begun: deque[Future[Result]] = deque()
    try:
        for piece in pieces:
            begun.append(pool.submit(work, piece))
            if len(begun) > 4 * n_thread:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _keep_to(threads: int) -> None:
    torch.get_num_threads()  # A thread's first call takes over the process's number, and would undo the next line.
    torch.set_num_threads(threads)
