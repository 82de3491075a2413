"""Finding a photo's vector by its content, whichever path, folder or command it was extracted for."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from features.backbones import Backbone
from features.errors import ZslError
from features.file_digests import DIGEST_LENGTH, digests_of, has_pairs
from features.store import DECODING_VERSION, Entry, Store, write_shard
from features.strips import may_be_strip

ASKED = ".asked"  # the folder for the vectors of photos that belong to no store's folder
MAX_ASKED_SHARDS = 40  # 50,000 to 100,000 photos

Found = tuple[dict[str, np.ndarray], bool]  # vectors by key, and whether some shard goes by the digests of files


def shards_of(parent: Path, model: Backbone) -> list[Path]:
    stores = [each for folder in (parent, parent / ASKED) for each in folder.glob(f"*-{model.store_key[:8]}-????????")]
    return [path for store in stores for pattern in ("*.h5", "*/*.h5") for path in store.glob(pattern)]


def framings_of(model: Backbone) -> tuple[Backbone, Backbone]:
    """The model, and the one that differs from it only for pictures far from square."""
    return model, replace(model, keeps_ends=not model.keeps_ends)


def stored_vectors(parent: Path, model: Backbone, files: Mapping[str, Path]) -> dict[str, np.ndarray]:
    """The vectors (dim,) that the stores in `parent` have of these files, both by their keys. It takes no lock.

    A key is as from `vector_key`. That of a part of a file goes on, after a space.
    """
    found, has_file_digests = _in_either_framing(parent, model, files)
    lacking = {key: file for key, file in files.items() if key not in found}
    if lacking and not model.reads_text and (has_file_digests or has_pairs(parent)):
        digests = digests_of(parent, {key.split()[0]: file for key, file in lacking.items()})
        keys = {" ".join([each, *key.split()[1:]]): key for key in lacking for each in digests[key.split()[0]]}
        earlier = _in_either_framing(parent, model, {digest: files[key] for digest, key in keys.items()})[0]
        found |= {keys[digest]: vector for digest, vector in earlier.items()}
    return found


def _in_either_framing(parent: Path, model: Backbone, files: Mapping[str, Path]) -> Found:
    found, has_file_digests = _stored(parent, model, list(files))
    others, have_others = _stored(parent, framings_of(model)[1], [each for each in files if each not in found])
    found |= {each: vector for each, vector in others.items() if not may_be_strip(files[each])}
    return found, has_file_digests or have_others


def _stored(parent: Path, model: Backbone, digests: Sequence[str]) -> Found:
    wanted, found, has_file_digests = {each.encode() for each in digests}, dict[str, np.ndarray](), False
    for path in shards_of(parent, model) if wanted else ():
        # A shard that is gone or damaged only costs an extraction.
        with suppress(OSError, KeyError, RuntimeError, ValueError), h5py.File(path, locking=False) as shard:
            stored = shard["digests"][:].tolist()
            has_file_digests |= shard["digests"].dtype.itemsize >= DIGEST_LENGTH
            if not wanted.isdisjoint(stored) and shard.attrs["decoding_version"] == DECODING_VERSION:
                rows = {each: row for row, each in enumerate(stored) if each in wanted}
                found |= zip(map(bytes.decode, rows), shard["features"][:][list(rows.values())], strict=True)
                wanted -= rows.keys()
    return found, has_file_digests


def keep_vectors(parent: Path, model: Backbone, digests: Sequence[str], vectors: np.ndarray) -> None:
    """vectors: (n_digest, dim). The oldest give way, and a workspace that cannot be written keeps none."""
    store = Store(parent / ASKED, Path(ASKED), model)
    with suppress(OSError, ZslError), store.lock():
        store.load()
        shard = write_shard(store.folder, [Entry(each, each, each) for each in digests], vectors)
        if shard not in store.shards:
            store.shards = [each for each in store.shards if (store.folder / each.file).exists()]
            store.add(shard)
        if len(store.shards) > MAX_ASKED_SHARDS:
            store.replace_shards(store.shards[-MAX_ASKED_SHARDS:])
