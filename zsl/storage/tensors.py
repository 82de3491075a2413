"""Storing dataclasses of tensors as safetensors, a format that cannot hold code."""

from dataclasses import fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, get_args

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from features.files import write_bytes

FORMAT_VERSION = 1


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    copies = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }
    write_bytes(path, save(copies, {"format_version": str(FORMAT_VERSION)}))


def read_tensors(path: Path) -> dict[str, Tensor]:
    with torch.device("cpu"):  # safetensors 0.5 reads onto the default device.
        return load_file(path)


def flatten(value: Any, name: str) -> dict[str, Tensor]:
    """The tensors and floats in nested dataclasses and dictionaries, under dotted names."""
    if isinstance(value, dict):
        # An item with no tensors of its own leaves its place in the order.
        tensors = {f"{name}.{key}": torch.tensor(place, device="cpu") for place, key in enumerate(value)}
        parts = value
    elif is_dataclass(value):
        tensors, parts = {}, {each.name: getattr(value, each.name) for each in fields(value)}
    else:
        number = torch.tensor(value, dtype=torch.float64, device="cpu") if isinstance(value, float | int) else value
        return {} if value is None else {name: number}
    for key, part in parts.items():
        tensors |= flatten(part, f"{name}.{key}")
    return tensors


def unflatten(kind: Any, tensors: dict[str, Tensor], name: str, **kinds: Any) -> Any:
    """The reverse of `flatten`. `kinds` gives, by field, a class in place of its base, or a dictionary's classes.

    Under a dictionary's key, it may have other kinds for that item.
    """
    if isinstance(kind, UnionType):
        is_stored = any(key.startswith(f"{name}.") for key in tensors)
        return unflatten(get_args(kind)[0], tensors, name, **kinds) if is_stored else None
    if isinstance(kind, dict):
        keys = sorted(
            (key for key in kind if f"{name}.{key}" in tensors), key=lambda key: int(tensors[f"{name}.{key}"])
        )
        return {key: unflatten(kind[key], tensors, f"{name}.{key}", **kinds | kinds.get(key, {})) for key in keys}
    if not is_dataclass(kind):
        return tensors[name].item() if kind is float else tensors[name]
    declared = {each.name: kinds.get(each.name, each.type) for each in fields(kind)}
    return kind(**{field: unflatten(each, tensors, f"{name}.{field}", **kinds) for field, each in declared.items()})  # type: ignore[operator]
