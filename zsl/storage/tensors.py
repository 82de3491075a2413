"""Storing dataclasses of tensors as safetensors, a format that cannot hold code."""

from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from features.files import write_bytes
from zsl.storage.run import FORMAT_VERSION, Run

Stored = TypeVar("Stored")

# Fields that are stored under the name that they had when their format was released.
STORED_AS = {"inverse_temperature": "sharpness", "directions": "looks"}


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    copies = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }
    write_bytes(path, save(copies, {"format_version": str(FORMAT_VERSION)}))


def read_tensors(run: Run, name: str, device: torch.device) -> dict[str, Tensor]:
    with torch.device("cpu"):  # safetensors 0.5 reads onto the default device.
        tensors = run.read(name, load_file)
    return {key: tensor.to(device) for key, tensor in tensors.items()}


def stored_name(field: str) -> str:
    return STORED_AS.get(field, field)


def flatten(value: Any, name: str = "") -> dict[str, Tensor]:
    """The tensors and floats in nested dataclasses, under dotted names."""
    if not is_dataclass(value):
        return {
            name[1:]: value if isinstance(value, Tensor) else torch.tensor(value, dtype=torch.float64, device="cpu")
        }
    parts = (flatten(getattr(value, each.name), f"{name}.{stored_name(each.name)}") for each in fields(value))
    return {key: tensor for part in parts for key, tensor in part.items()}


def unflatten(kind: type[Stored], tensors: dict[str, Tensor], name: str = "", **kinds: type) -> Stored:
    """The reverse of `flatten`. `kinds` gives, by name, the class of fields that are declared as a base class."""
    if not is_dataclass(kind):
        stored: Any = tensors[name[1:]]
        return stored.item() if kind is float else stored
    declared: dict[str, Any] = {each.name: kinds.get(each.name, each.type) for each in fields(kind)}
    return kind(
        **{field: unflatten(each, tensors, f"{name}.{stored_name(field)}", **kinds) for field, each in declared.items()}
    )
