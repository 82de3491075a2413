"""A folder with one folder of photos per class, or with train/, val/ and test/ above those."""

from pathlib import Path

from zsl.data.folders import split_folders
from zsl.data.source import Source
from zsl.options import InMemory


def accepts(given: Path | InMemory) -> bool:
    return isinstance(given, Path) and given.is_dir()


def read_source(folder: Path, encoding: str | None = None) -> Source:
    return Source(folder, photos=folder, split_folders=split_folders(folder))
