"""A folder with one folder of photos per class."""

from pathlib import Path

from zsl.data.source import Source
from zsl.options import InMemory


def accepts(given: Path | InMemory) -> bool:
    return isinstance(given, Path) and given.is_dir()


def read_source(folder: Path, encoding: str | None = None) -> Source:
    return Source(folder, photos=folder)
