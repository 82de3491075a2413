"""Finding the photos below a folder."""

import errno
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from features.errors import ZslError

ENDINGS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff"),
    *(".heic", ".heif", ".hif", ".avif", ".bmp", ".gif"),
)
# The bins, snapshots and thumbnails that macOS, Windows, Linux, Synology and QNAP keep among photos.
SYSTEM_FOLDERS = {
    *("__macosx", "$recycle.bin", "recycler", "system volume information", "lost+found"),
    *("#recycle", "#snapshot", "@eadir", "@recycle", "@recently-snapshot"),
}
# Part of every stamp. Raising it makes the stores work out each photo's key anew, and find its vector by that.
KEY_VERSION = 2


class Photo(NamedTuple):
    id: str  # the path below the image root, with "/"
    stamp: str  # changes whenever the file may have; cheap, unlike a key

    @property
    def mark(self) -> int:
        """A hash to add up, so that the order of a listing does not matter."""
        return int.from_bytes(hashlib.md5(os.fsencode(f"{self.id} {self.stamp}"), usedforsecurity=False).digest())


def find_photos(root: Path, endings: tuple[str, ...] = ENDINGS) -> Iterator[Photo]:
    """Yield the photos below `root` in no set order, following links."""
    return (Photo(id, stamp(entry)) for id, entry in _walk(str(root)) if id.lower().endswith(endings))


def find_other_files(root: Path) -> Iterator[str]:
    return (id for id, _ in _walk(str(root)) if not id.lower().endswith((*ENDINGS, "thumbs.db", "desktop.ini")))


def _walk(
    folder: str, prefix: str = "", ancestors: frozenset[str] = frozenset()
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    real = os.path.realpath(folder)
    if real in ancestors:
        return
    try:
        entries = os.scandir(folder)
    except OSError as error:
        # Carrying on would take every photo in there for deleted.
        raise ZslError(f"{folder} cannot be listed: {error.strerror}. Check the path and its rights.") from error
    with entries:
        for entry in entries:
            if is_hidden(entry.name):
                continue
            if _is_folder(entry):
                yield from _walk(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
            else:
                yield prefix + entry.name, entry


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_FOLDERS


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENOTDIR):  # a link that leads back to itself, or through a file
            return False
        raise ZslError(f"{entry.path} cannot be opened: {error.strerror}. Check the path and its rights.") from error


def stamp(entry: os.DirEntry[str] | Path) -> str:
    try:
        status = entry.stat()
    except OSError:
        return "unreadable"
    # The change time catches a copy that keeps size and date, and mended permissions.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{KEY_VERSION}"


def printable_id(id: str) -> str:
    """A file's name may be any bytes, but an id has to be text."""
    return id.encode(errors="backslashreplace").decode()


def text_digest(text: str) -> str:
    """A text stands in a store as a photo does, with this as both its stamp and its digest."""
    return hashlib.sha256(text.encode()).hexdigest()


def digest(path: Path) -> str:
    """The SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
