"""The forms of DATA, and how to tell them apart."""

import sys
from dataclasses import dataclass
from pathlib import Path

from features.errors import ZslError
from zsl.data.sheet import Sheet
from zsl.data.vectors import Vectors


@dataclass(frozen=True)
class Texts:
    by_id: dict[str, str]
    labels: dict[str, str]  # by id; "" where there is none


@dataclass(frozen=True)
class ExactSplit:
    """A split that comes with the data and names single photos."""

    train: list[str]
    test_seen: list[str]
    test_unseen: list[str]


@dataclass(frozen=True)
class Source:
    path: Path
    photos: Path | None = None  # the image root; a source has this, `texts` or `vectors`
    texts: Texts | None = None
    vectors: Vectors | None = None
    sheet: Sheet | None = None
    split: ExactSplit | None = None

    def labels_of(self, ids: list[str]) -> list[str]:
        return [self.texts.labels[id] if self.texts else label_of(id) for id in ids]


def open_source(data: str) -> Source:
    from zsl.data import cub, grid, table, texts, xlsa

    if data == "cub" and not Path(data).exists():
        return cub.read(cub.download())
    path = Path(data).expanduser().resolve()
    if path.is_file():
        if path.suffix.lower() in grid.ENDINGS and not table.is_meant_as_feature_table(path):
            return Source(path, texts=texts.read(path, labelled=True))
        return Source(path, vectors=table.read(path, labelled=True))
    if not path.is_dir():
        raise ZslError(
            f"{path}: no such folder or file. DATA is a folder with one folder of photos per class, a CUB or "
            'xlsa17 folder, a Parquet feature table, a table of texts, or "cub".'
        )
    for folder in (path, path / cub.FOLDER):
        if (folder / cub.ATTRIBUTES).is_file():
            return cub.read(folder)
    if (path / xlsa.SPLITS).exists() or (path / xlsa.FEATURES).exists():
        return xlsa.read(path)
    return Source(path, photos=path)


def label_of(id: str) -> str:
    """A photo's class is the folder that it lies in, directly below the image root."""
    folder, slash, _ = id.partition("/")
    return sys.intern(folder) if slash else ""  # one string for all of a class's photos
