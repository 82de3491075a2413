"""The photos of feature stores, with a view from each."""

from pathlib import Path

import numpy as np

from features.photos import printable_id
from features.store import StoreReader
from zsl.data.photo_set import PhotoSet
from zsl.data.vectors import Vectors


def stored_photos(stores: dict[str, StoreReader], root: Path | None) -> PhotoSet:
    """Those that all the loaded stores have, with the same content. Their files lie below `root`."""
    rows = {
        view: {(entry.id, entry.digest): row for row, entry in enumerate(store.listing())}
        for view, store in stores.items()
    }
    shared = [photo for photo in next(iter(rows.values())) if all(photo in each for each in rows.values())]
    views = {
        view: Vectors(next(store.chunks()).shape[1], store.chunks).at(np.array([rows[view][each] for each in shared]))
        for view, store in (stores.items() if shared else ())
    }
    files = [printable_id(f"{root}/{id}") for id, _ in shared] if root else ""
    return PhotoSet.of([id for id, _ in shared], views, keys=[key for _, key in shared], files=files)
