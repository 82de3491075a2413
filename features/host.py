"""PyTorch's settings for the whole process, which zsl borrows from the host program for the length of a call."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


class _Borrowed:
    """Calls may overlap, in several threads. The last to end gives the settings back."""

    lock, n_call = threading.Lock(), 0
    giving_back: ExitStack | None = None


@contextmanager
def host_settings_restored() -> Iterator[None]:
    """A block or a decorated function, after which PyTorch's settings are as they were. It imports no torch."""
    with _Borrowed.lock:
        _Borrowed.n_call += 1
    try:
        yield
    finally:
        with _Borrowed.lock:
            _Borrowed.n_call -= 1
            if not _Borrowed.n_call and _Borrowed.giving_back:
                _Borrowed.giving_back.close()
                _Borrowed.giving_back = None


def make_cuda_repeatable() -> None:
    """It lasts until the call ends or, in a process of zsl's own, for good."""
    import torch

    with _Borrowed.lock:
        if _Borrowed.giving_back:
            return
        stack = _Borrowed.giving_back = ExitStack()
        cudnn: Any = torch.backends.cudnn
        memory: Any = torch.utils.deterministic
        # TF32 would round fp32 to 10 bits, and a convolution's kernel would be chosen by a race.
        for operation in (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn):
            stack.callback(_restore_precision, operation, operation.fp32_precision)
            operation.fp32_precision = "ieee"
        stack.callback(setattr, cudnn, "benchmark", cudnn.benchmark)
        cudnn.benchmark = False
        # `index_add` and many gradients would sum in the order in which the GPU's threads happen to arrive.
        if not torch.are_deterministic_algorithms_enabled():
            stack.callback(torch.set_deterministic_debug_mode, "default")
            stack.callback(setattr, memory, "fill_uninitialized_memory", memory.fill_uninitialized_memory)
            torch.set_deterministic_debug_mode("warn")
            memory.fill_uninitialized_memory = False


def _restore_precision(operation: Any, precision: str) -> None:
    """A precision that was inherited from a general setting is to follow that setting again."""
    operation.fp32_precision = "none"
    if operation.fp32_precision != precision:
        operation.fp32_precision = precision
