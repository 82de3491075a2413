"""Arrays and a JSON object in one safetensors file, with a checksum of both."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from features.files import check_version, write_bytes


def write_bundle(path: Path, version: int, about: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    text = json.dumps({"format_version": version, **about}, default=vars).encode()
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    parts = {"entry": np.frombuffer(text, np.uint8), "checksum": np.frombuffer(_checksum(text, arrays), np.uint8)}
    write_bytes(path, save(arrays | parts, {"format_version": str(version)}))


def read_bundle(path: Path, newest: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Damage raises `ValueError`."""
    try:
        arrays = load(path.read_bytes())
        text, checksum = arrays.pop("entry").tobytes(), arrays.pop("checksum").tobytes()
    except (SafetensorError, KeyError) as error:
        raise ValueError("it cannot be opened") from error
    if checksum != _checksum(text, arrays):
        raise ValueError("its checksum differs")
    about = json.loads(text)
    check_version(path, about["format_version"], newest)
    return about, arrays


def _checksum(text: bytes, arrays: dict[str, np.ndarray]) -> bytes:
    content = hashlib.sha256(text)
    for name in sorted(arrays):
        content.update(str(arrays[name].shape).encode() + arrays[name].tobytes())
    return content.digest()
