"""Storing dataclasses of tensors as safetensors, a format that cannot hold code."""

from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from features.files import write_bytes
from features.hardware import choose_device
from zsl.run import FORMAT_VERSION, Run

Stored = TypeVar("Stored")


def compute_device(name: str) -> torch.device:
    """Where everything but the backbone runs. MPS has no float64 and lacks much of linear algebra."""
    device = choose_device(name)
    return torch.device("cpu") if device.type == "mps" else device


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    copies = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }
    write_bytes(path, save(copies, {"format_version": str(FORMAT_VERSION)}))


def read_tensors(run: Run, name: str, device: torch.device) -> dict[str, Tensor]:
    return {key: tensor.to(device) for key, tensor in run.read(name, load_file).items()}


def flatten(value: Any, name: str = "") -> dict[str, Tensor]:
    """The tensors and floats in nested dataclasses, under dotted names."""
    if not is_dataclass(value):
        return {
            name[1:]: value if isinstance(value, Tensor) else torch.tensor(value, dtype=torch.float64, device="cpu")
        }
    parts = (flatten(getattr(value, each.name), f"{name}.{each.name}") for each in fields(value))
    return {key: tensor for part in parts for key, tensor in part.items()}


def unflatten(kind: type[Stored], tensors: dict[str, Tensor], name: str = "", **kinds: type) -> Stored:
    """The reverse of `flatten`. `kinds` gives the actual class of fields that are declared as a base class."""
    if not is_dataclass(kind):
        stored: Any = tensors[name[1:]]
        return stored.item() if kind is float else stored
    declared: dict[str, Any] = {each.name: each.type for each in fields(kind)} | kinds
    return kind(**{field: unflatten(each, tensors, f"{name}.{field}") for field, each in declared.items()})
