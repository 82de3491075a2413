"""One pass over a store's photos, which tells cheaply which of its shards are right as they stand."""

import hashlib
import json
import logging
import tempfile
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from features.errors import TransientError
from features.photos import Photo
from features.store import Shard, Store, batched

log = logging.getLogger("zsl")

PHOTOS_PER_PAGE = 1024


class Unchanged(NamedTuple):
    shards: list[Shard]
    photos: np.ndarray  # (n_photo,), whether each of the listing is in one of them


class Listing:
    """The photos wait in a temporary file. Memory holds a hash of each, which is valid in this process alone."""

    def __init__(self, photos: Iterable[Photo]) -> None:
        self._file = tempfile.SpooledTemporaryFile(2**24)  # noqa: SIM115
        content, hashes = hashlib.sha256(), [np.empty(0, np.int64)]
        for page in batched(photos, PHOTOS_PER_PAGE):
            self._file.write(line := json.dumps([*zip(*page, strict=True)]).encode() + b"\n")
            content.update(line)
            hashes.append(np.fromiter(map(hash, page), np.int64))
        self.digest, self._hashes = content.hexdigest(), np.concatenate(hashes)
        self._rows: dict[Shard, np.ndarray] = {}

    def close(self) -> None:
        self._file.close()

    def unchanged_in(self, store: Store) -> Unchanged:
        """The shards each of whose rows is a listed photo, with the same stamp."""
        shards, is_stored = [], np.zeros(len(self._hashes), bool)
        # After a kill, shards may lie beside the manifest's, and hold the same photos.
        for shard in store.shards if set(store.files()) == {shard.file for shard in store.shards} else ():
            try:
                rows = self._rows_in(store, shard)
            except TransientError as damage:
                log.warning("%s", damage)
                continue
            if len(np.unique(rows[rows >= 0])) == len(rows) == shard.rows and not is_stored[rows].any():
                shards.append(shard)
                is_stored[rows] = True
        return Unchanged(shards, is_stored)

    def _rows_in(self, store: Store, shard: Shard) -> np.ndarray:
        """A shard's name follows from its entries, and two models' stores mostly have the same ones."""
        if shard in self._rows:
            store.columns(shard.file)  # Opening it shows whether it is whole.
        else:
            self._rows[shard] = self.rows_of(store.photos(shard.file))
        return self._rows[shard]

    def rows_of(self, photos: Iterable[tuple[str, str]]) -> np.ndarray:
        """Each one's place in the listing, or −1. photos: ids and stamps."""
        wanted = np.fromiter(map(hash, photos), np.int64)
        if not len(self._hashes):
            return np.full(len(wanted), -1)
        order, rising = self._sorted
        places = rising.searchsorted(wanted).clip(max=len(rising) - 1)
        return np.where(rising[places] == wanted, order[places], -1)

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        return (order := self._hashes.argsort()), self._hashes[order]

    def photos(self, chosen: np.ndarray) -> Iterator[Photo]:
        """chosen: a mask (n_photo,)."""
        self._file.seek(0)
        for number, line in enumerate(self._file):
            if (own := chosen[number * PHOTOS_PER_PAGE : (number + 1) * PHOTOS_PER_PAGE]).any():
                yield from compress(map(Photo, *json.loads(line)), own)
