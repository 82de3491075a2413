"""Texts' vectors, kept so that the next training need not load the text model. The files may be deleted."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from features.files import write_bytes

FORMAT_VERSION = 1


def remembered_vectors(
    folder: Path, model_key: str, texts: Sequence[str], embed: Callable[[list[str]], np.ndarray]
) -> np.ndarray:
    """Returns (n_text, dim). `embed` is given the texts that are not remembered. There is at least one text."""
    path = folder / f"{model_key}.safetensors"
    try:
        stored = load_file(path)
        known = dict(zip(map(np.ndarray.tobytes, stored["digests"]), stored["vectors"], strict=True))
    except (FileNotFoundError, SafetensorError, KeyError, ValueError):
        known = {}
    digests = {text: hashlib.sha256(text.encode(errors="replace")).digest() for text in texts}
    if new := [text for text, digest in digests.items() if digest not in known]:
        known |= zip(map(digests.__getitem__, new), embed(new), strict=True)
        keys = np.frombuffer(b"".join(known), np.uint8).reshape(len(known), -1)
        content = {"digests": keys, "vectors": np.stack(list(known.values()))}
        write_bytes(path, save(content, {"format_version": str(FORMAT_VERSION)}))
    return np.stack([known[digests[text]] for text in texts])
