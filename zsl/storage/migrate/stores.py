"""Feature stores of decoding 1, which misread some deep grey pictures, and some TIFFs that lie on their side."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from features.errors import TransientError
from features.photos import find_photos
from features.store import Shard, Store


def upgrade_store(store: Store) -> None:
    """Drop the vectors of those photos, so that they are extracted again. Needs the store's lock."""
    try:
        if "decoding_version" in json.loads(store.manifest.read_bytes()):
            return
    except (OSError, ValueError, TypeError):
        return
    if not store.texts and not any(find_photos(store.root)):  # Its drive may not be mounted.
        return
    store.load()
    kept: list[Shard] = []
    for file in store.files():
        with suppress(TransientError):
            rows = store.rows([Shard(file, 0)])
            kept += store.write_rows(row for row in rows if store.texts or not _was_misread(store.root / row[0].id))
    store.skipped, store.settled = {}, {}  # What was broken then may be read now.
    store.replace_shards(dict.fromkeys(kept))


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
