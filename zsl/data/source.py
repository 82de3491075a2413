"""What a reader makes of DATA."""

import sys
from dataclasses import dataclass
from pathlib import Path

from zsl.data.sheets.sheet import Sheet
from zsl.data.vectors import Vectors
from zsl.options import InMemory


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
    path: Path | InMemory
    photos: Path | None = None  # the image root; a source has this, `texts` or `vectors`
    texts: Texts | None = None
    vectors: Vectors | None = None
    sheet: Sheet | None = None
    split: ExactSplit | None = None

    def labels_of(self, ids: list[str]) -> list[str]:
        return [self.texts.labels[id] if self.texts else label_of(id) for id in ids]


def label_of(id: str) -> str:
    """A photo's class is the folder that it lies in, directly below the image root."""
    folder, slash, _ = id.partition("/")
    return sys.intern(folder) if slash else ""  # one string for all of a class's photos
