"""The photos of feature stores, with a view from each."""

from copy import copy
from pathlib import Path

import numpy as np
import pyarrow as pa

from features.photos import printable_id
from features.pictures import picture_of_vector
from features.store import StoreReader
from zsl.data.photo_set import PhotoSet
from zsl.data.vectors import Vectors

CONTENTS = pa.schema({"id": pa.string(), "digest": pa.string()})


def stored_contents(store: StoreReader) -> pa.Table:
    """The loaded store's `CONTENTS`. It makes no Python object for a photo, and reads no vector."""
    columns = (list(map(pa.array, store.columns(shard.file, "ids", "digests"))) for shard in store.shards)
    return pa.concat_tables([CONTENTS.empty_table(), *(pa.table(each, schema=CONTENTS) for each in columns)])


def photos_named(stores: dict[str, StoreReader], ids: pa.Array) -> PhotoSet:
    """As `stored_photos`, but only the shards that hold these are read in full."""
    holding, wanted = {view: copy(store) for view, store in stores.items()}, set(ids.cast(pa.binary()).to_pylist())
    for store in holding.values():
        shards, store.shards, lacking = list(store.shards), [], set(wanted)
        while shards and lacking:  # New photos are in the last ones.
            if found := lacking.intersection(store.columns((shard := shards.pop()).file, "ids")[0].tolist()):
                store.shards.insert(0, shard)
                lacking -= found
    photos = stored_photos(holding, None)
    return photos[np.array([id.encode() in wanted for id in photos.ids], bool)]


def stored_photos(stores: dict[str, StoreReader], root: Path | None) -> PhotoSet:
    """Those of the first loaded store whose content the others have too. Their files lie below `root`."""
    listed = {view: [(entry.id, entry.digest) for entry in store.listing()] for view, store in stores.items()}
    first, rows = next(iter(listed.values())), {}
    for view, photos in listed.items():
        rows[view] = {photo: row for row, photo in enumerate(photos)}
        if lacking := [photo for photo in first if photo not in rows[view]]:  # It may know them by other names.
            by_content = {key: row for row, (_, key) in enumerate(photos)}
            rows[view] |= {photo: by_content[photo[1]] for photo in lacking if photo[1] in by_content}
    shared = [photo for photo in dict.fromkeys(first) if all(photo in each for each in rows.values())]
    views = {
        view: Vectors(next(store.chunks()).shape[1], store.chunks).at(np.array([rows[view][each] for each in shared]))
        for view, store in (stores.items() if shared else ())
    }
    files = [printable_id(f"{root}/{id}") for id, _ in shared] if root else ""
    return PhotoSet.of([id for id, _ in shared], views, keys=[picture_of_vector(key) for _, key in shared], files=files)
