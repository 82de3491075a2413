"""The files that were handed to the start screen. The folder may hold a user's own too, so zsl lists what it writes."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from features.files import check_version, locked, numbered, replacing, write_bytes

FORMAT_VERSION = 1


class Uploads:
    def __init__(self, folder: Path) -> None:
        self.folder, self._list, self._lock = folder, folder / ".written.jsonl", folder / ".lock"

    def below(self, folder: Path) -> list[Path]:
        """The files in a part of the folder that zsl wrote."""
        written = []
        for line in self._list.read_bytes().splitlines() if self._list.exists() else ():
            with suppress(ValueError):  # A kill may have cut the line short.
                entry = json.loads(line)
                check_version(self._list, entry["format_version"], FORMAT_VERSION)
                written.append(self.folder / entry["file"])
        return [path for path in written if path.is_relative_to(folder) and path.is_file()]

    def write(self, wanted: Path, content: BinaryIO) -> None:
        """A name that is taken gets a number."""
        with locked(self._lock):
            path = next(each for each in numbered(wanted) if not os.path.lexists(each))
            with self._list.open("ab") as listing:
                listing.write(self._line(path))
            with replacing(path) as partial, partial.open("wb") as copy:
                shutil.copyfileobj(content, copy)

    def remove(self, part: Path | None = None) -> None:
        """Delete the files that zsl wrote in a part of the folder, by default all, and the folders left empty."""
        with locked(self._lock):
            for path in self.below(part or self.folder):
                path.unlink()
                with suppress(OSError):
                    for parent in path.relative_to(self.folder).parents[:-1]:
                        (self.folder / parent).rmdir()
            write_bytes(self._list, b"".join(map(self._line, self.below(self.folder))))

    def _line(self, path: Path) -> bytes:
        entry = {"format_version": FORMAT_VERSION, "file": path.relative_to(self.folder).as_posix()}
        return b"\n" + json.dumps(entry).encode()
