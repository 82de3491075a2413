"""Feature stores of decoding 1, which misread some deep grey pictures, and some TIFFs that lie on their side."""

import json
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np

from features.errors import TransientError
from features.photos import find_photos
from features.reuse import framings_of
from features.store import Shard, Store


def upgrade_stores(store: Store) -> None:
    """It, whose lock is held, and the store from which it may borrow the vectors of ordinary photos."""
    _upgrade(store)
    if store.backbone.keeps_ends and (cropped := store.for_model(framings_of(store.backbone)[1])).folder.is_dir():
        with cropped.lock():
            _upgrade(cropped)


def predates(store: Store, middle: Store) -> bool:
    """Whether it was filled without the middle view, which would now cost a whole extraction."""
    return bool(store.files()) and not middle.folder.exists()


def _upgrade(store: Store) -> None:
    """Drop the vectors of those photos, so that they are extracted again. Needs the store's lock."""
    with suppress(OSError, ValueError, TypeError):
        if "decoding_version" in json.loads(store.manifest.read_bytes()):
            return
    outdated = [file for file in store.files() if _is_outdated(store.folder / file)]
    if not outdated or not (store.texts or any(find_photos(store.root))):  # Its drive may not be mounted.
        return
    for file in outdated:
        with suppress(TransientError):
            rows = store.rows([Shard(file, 0)])
            kept = store.write_rows(row for row in rows if store.texts or not _was_misread(store.root / row[0].id))
            if file not in (shard.file for shard in kept):
                (store.folder / file).unlink()
    store.manifest.unlink(missing_ok=True)  # It is made again from the shards. What it skipped may be read now.


def _is_outdated(path: Path) -> bool:
    with suppress(OSError), h5py.File(path, locking=False) as shard:
        return "decoding_version" not in shard.attrs
    return False


def _was_misread(path: Path) -> bool:
    """Mostly the file's header tells."""
    from PIL import Image
    from PIL.TiffImagePlugin import TiffImageFile

    from features.greys import is_deep, to_8_bits

    if path.suffix.lower() not in (".tif", ".tiff", ".png"):
        return False
    with suppress(Exception), Image.open(path, formats=["TIFF", "PNG", "JPEG"]) as image:
        if isinstance(image, TiffImageFile) and image.getexif().get(274, 1) >= 5:  # the orientation
            is_mapped = len(image.tile) == 1 and image.tile[0].codec_name == "raw"
            if is_mapped and image.mode not in ("RGB", "I", "F"):
                return True
        if not is_deep(image):
            return False
        before = (np.asarray(image) / (1 if image.mode == "F" else 65535) * 255).round().clip(0, 255)
        return not np.allclose(before, np.asarray(to_8_bits(image)), atol=1, rtol=0)
    return True  # There is no telling, so it is decoded again.
