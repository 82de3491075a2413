"""The SHA-256 of a model's file, without reading gigabytes for every command."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from features.cache import user_cache
from features.errors import ZslError
from features.files import write_bytes
from features.photos import digest, stamp

MIN_BYTES_REMEMBERED = 10**7
SHA256 = re.compile("[0-9a-f]{64}")


def remembered_digest(path: Path) -> str:
    if path.is_symlink() and (blob := path.readlink()).parent.name == "blobs" and SHA256.fullmatch(blob.name):
        return blob.name  # The hub's cache names a large file by its digest.
    if path.stat().st_size < MIN_BYTES_REMEMBERED:
        return digest(path)
    note, now = user_cache() / "digests" / hashlib.sha256(bytes(path.resolve())).hexdigest(), stamp(path)
    with suppress(OSError, ValueError):
        then, found = note.read_text().split()
        if then == now:
            return found
    found = digest(path)
    with suppress(ZslError, OSError):  # A cache that cannot be written only costs time.
        write_bytes(note, f"{now} {found}".encode())
    return found
