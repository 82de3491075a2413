"""Choosing the device, and the fastest precision that is accurate on it."""

import logging
import multiprocessing
import os
import re
import sys
import threading
import warnings
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch

from features.errors import ZslError
from features.host import make_cuda_repeatable

log = logging.getLogger("zsl")
_warn_once = cache(log.warning)

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
MAX_DECODERS = 16
_gpu_lock = threading.RLock()


def choose_device(name: str) -> torch.device:
    device = _best_device() if name == "auto" else _named_device(name)
    if device.type == "cuda":
        make_cuda_repeatable()
    return device


def device_lock(device: torch.device) -> AbstractContextManager[object]:
    """Hold this for all of a model's work on its device, loading included. MPS crashes when two threads use it."""
    if device.type == "cuda":
        make_cuda_repeatable()  # A model stays loaded from one call to the next.
    return nullcontext() if device.type == "cpu" else _gpu_lock


def _named_device(name: str) -> torch.device:
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9]\d?))?", name):
        raise ZslError(f'There is no device "{name}". Use auto, cpu, mps, cuda or cuda:N.')
    device = torch.device(name)
    if device.type == "cuda" and (fault := _cuda_fault(device.index or 0)):
        raise ZslError(f"{fault}, or use `--device cpu`.")
    if name != "cpu" and not (torch.backends.mps.is_available() if name == "mps" else _has_gpu(device.index or 0)):
        raise ZslError(f'PyTorch finds no "{name}" device on this machine. Use `--device cpu` or `--device auto`.')
    return device


def _best_device() -> torch.device:
    if fault := _cuda_fault(0):
        _warn_once(f"{fault}. Until then the CPU is used.")
    elif _has_gpu(0):
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def _has_gpu(index: int) -> bool:
    return torch.cuda.is_available() and index < torch.cuda.device_count()


def _cuda_fault(index: int) -> str | None:
    """Why a GPU that is there cannot be used, and the remedy. PyTorch itself only warns, and fails later."""
    ours, remedy = f"PyTorch {torch.__version__}", "install a PyTorch that is built for it (pytorch.org/get-started)"
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        # GPUs are counted through NVML, which works with any driver.
        if torch.cuda.device_count() and not torch.cuda.is_available():
            return f"The NVIDIA driver is too old for {ours}, or is not loaded. Update it or {remedy}"
        try:
            if _has_gpu(index):
                torch.ones(1, device=f"cuda:{index}").item()
        except RuntimeError as error:
            # Any other fault may pass, as a lack of memory does, and is reported where it stops the work.
            if "no kernel image" in str(error):
                return f"{ours} does not support the GPU {torch.cuda.get_device_name(index)}; {remedy}"
    return None


def compute_device(name: str) -> torch.device:
    """Where everything but the backbone runs. MPS has no float64 and lacks much of linear algebra."""
    device = choose_device(name)
    return torch.device("cpu") if device.type == "mps" else device


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    if name in PRECISIONS:
        return PRECISIONS[name]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    # Without the instructions, bf16 is emulated and three times slower than fp32.
    if device.type == "cpu" and cpu_has_bf16():
        return torch.bfloat16
    return torch.float32


def cpu_has_bf16() -> bool:
    return getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()


def cpu_has_amx() -> bool:
    return getattr(torch.cpu, "_is_amx_tile_supported", lambda: False)()


def is_out_of_memory(error: RuntimeError) -> bool:
    """MPS raises a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


def batch_size(device: torch.device) -> int:
    """On a CPU, small batches stay in the cache and beat large ones."""
    return {"cpu": 4, "cuda": 128}.get(device.type, 64)


def decoding_processes(device: torch.device) -> int:
    """How many processes decode for the device. None where forking is unsafe, or is denied, as to a Dask worker."""
    if device.type != "cuda" or sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 0
    return min(MAX_DECODERS, _n_cores() - 1)


def decoding_threads(device: torch.device) -> int:
    """On a CPU these run the model too. For a GPU they only decode, whatever limit torch's own threads have."""
    return torch.get_num_threads() if device.type == "cpu" else min(MAX_DECODERS, _n_cores())


def _n_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
