"""Texts' vectors, kept so that no text is given to a model twice. Any of the files may be deleted.

A file is never changed once it is written, so any number of processes may share the folder.
"""

import hashlib
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from features.errors import ZslError
from features.files import write_bytes
from features.progress import progress_bar
from features.store import batched

FORMAT_VERSION = "1"
TEXTS_PER_STEP = 128  # of the progress bar
TEXTS_PER_FILE = 1024  # the most that a kill can lose


def remembered_vectors(
    folder: Path, model_key: str, texts: Sequence[str], embed: Callable[[list[str]], np.ndarray]
) -> np.ndarray:
    """Returns (n_text, dim). `embed` is given the texts that are not remembered. There is at least one text."""
    digests = {text: hashlib.sha256(text.encode(errors="replace")).digest() for text in texts}
    wanted, known = set(digests.values()), dict[bytes, np.ndarray]()
    for path in sorted(folder.glob(f"{model_key}.*safetensors")):
        known |= _read(path, wanted)
    new = sorted((text for text, digest in digests.items() if digest not in known), key=len)
    with progress_bar(len(new), "Embedding", "texts") as bar:
        for part in batched(new, TEXTS_PER_FILE):
            found: dict[bytes, np.ndarray] = {}
            for step in batched(part, TEXTS_PER_STEP):
                found |= zip(map(digests.__getitem__, step), embed(step), strict=True)
                bar.update(len(step))
            _write(folder, model_key, found)
            known |= found
    return np.stack([known[digests[text]] for text in texts])


def _read(path: Path, wanted: Set[bytes]) -> dict[bytes, np.ndarray]:
    with suppress(OSError, SafetensorError, IndexError), safe_open(path, "numpy") as file:
        digests = map(np.ndarray.tobytes, file.get_tensor("digests"))
        rows = {digest: row for row, digest in enumerate(digests) if digest in wanted}
        if rows and (file.metadata() or {}).get("format_version") == FORMAT_VERSION:
            return dict(zip(rows, file.get_tensor("vectors")[list(rows.values())], strict=True))
    return {}


def _write(folder: Path, model_key: str, vectors: dict[bytes, np.ndarray]) -> None:
    digests = b"".join(vectors)
    content = {
        "digests": np.frombuffer(digests, np.uint8).reshape(len(vectors), -1),
        "vectors": np.stack(list(vectors.values())),
    }
    path = folder / f"{model_key}.{hashlib.sha256(digests).hexdigest()[:16]}.safetensors"
    with suppress(OSError, ZslError):  # A cache that cannot be written only costs time.
        write_bytes(path, save(content, {"format_version": FORMAT_VERSION}))
