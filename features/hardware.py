"""Choosing the device, and the fastest precision that is accurate on it."""

import multiprocessing
import os
import re
import sys

import torch

from features.errors import ZslError

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
MAX_DECODING_PROCESSES = 16


def choose_device(name: str) -> torch.device:
    has_cuda, has_mps = torch.cuda.is_available(), torch.backends.mps.is_available()
    if name == "auto":
        return torch.device("cuda" if has_cuda else "mps" if has_mps else "cpu")
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9]\d?))?", name):
        raise ZslError(f'There is no device "{name}". Use auto, cpu, mps, cuda or cuda:N.')
    device = torch.device(name)
    present = {"cpu": True, "mps": has_mps, "cuda": (device.index or 0) < torch.cuda.device_count()}
    if not present[device.type]:
        raise ZslError(f'PyTorch finds no "{name}" device on this machine. Use `--device cpu` or `--device auto`.')
    return device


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
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


def batch_size(device: torch.device) -> int:
    """On a CPU, small batches stay in the cache and beat large ones."""
    return {"cpu": 4, "cuda": 128}.get(device.type, 64)


def decoding_processes(device: torch.device) -> int:
    """How many processes decode for the device. None where forking is unsafe, or is denied, as to a Dask worker."""
    if device.type != "cuda" or sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 0
    return min(MAX_DECODING_PROCESSES, len(os.sched_getaffinity(0)) - 1)
