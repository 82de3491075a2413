"""What a reader makes of DATA."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from features.photos import find_photos, printable_id
from zsl.data.choices import NO_CHOICES, Choices
from zsl.data.crops import Box
from zsl.data.photo_set import PhotoSet
from zsl.data.sheets.sheet import Sheet
from zsl.options import InMemory


@dataclass(frozen=True)
class Texts:
    by_id: dict[str, str]
    labels: dict[str, str]  # by id; "" where there is none
    label_title: str = "label"


@dataclass(frozen=True)
class ExactSplit:
    """A split that comes with the data and names single photos."""

    train: list[str]
    test_seen: list[str]
    test_unseen: list[str]


@dataclass(frozen=True)
class Source:
    path: Path | InMemory
    photos: Path | None = None  # the image root; a source has this, `boxes`, `texts` or `features`
    texts: Texts | None = None
    features: PhotoSet | None = None
    sheet: Sheet | None = None
    split: ExactSplit | None = None
    boxes: dict[str, Box] | None = None  # by id: parts of photos, each of which counts as a photo
    labels: dict[str, str] | None = None  # by id, where a file and not the folders give them
    test_ids: frozenset[str] = frozenset()  # those that such a file keeps for testing
    split_folders: dict[str, bool] = field(default_factory=dict)  # those above the classes: whether it is for testing
    # A table's columns, by their titles' keys. Each gives its cells by id, and is read only if it is needed.
    columns: dict[str, Callable[[], dict[str, str]]] = field(default_factory=dict)
    is_cub: bool = False
    warnings: list[str] = field(default_factory=list)
    origin: str = ""  # where the labels came from, in words
    used: frozenset[Path] = frozenset()  # the files that this reading accounts for
    choices: Choices = NO_CHOICES  # those that it was read with

    @property
    def has_folder_labels(self) -> bool:
        return bool(self.photos) and self.labels is None

    @property
    def is_list(self) -> bool:
        """Whether DATA is a table that names its photos. Whatever else lies below their common folder is no part."""
        return bool(self.photos and isinstance(self.path, Path) and self.path.is_file())

    def photo_ids(self) -> list[str]:
        """Of the photos, boxes or texts, without opening one."""
        if self.is_list:
            return sorted(self.labels or ())
        if self.photos:
            return sorted(photo.id for photo in find_photos(self.photos) if printable_id(photo.id) == photo.id)
        return list(self.texts.by_id if self.texts else self.boxes or ())

    def listing(self) -> PhotoSet:
        """The photos with their labels, and with no views unless DATA has them."""
        if self.features:
            return self.features
        return PhotoSet.of(ids := self.photo_ids(), {}, labels=self.labels_of(ids))

    def labels_of(self, ids: list[str]) -> list[str]:
        if (given := self.texts.labels if self.texts else self.labels) is not None:
            return [given.get(id, "") for id in ids]
        if self.split_folders:
            parts = (id.partition("/") for id in ids)
            return [label_of(below) if top in self.split_folders else "" for top, _, below in parts]
        return list(map(label_of, ids))

    def is_test(self, id: str) -> bool:
        return id in self.test_ids or (bool(self.split_folders) and self.split_folders.get(id.partition("/")[0], False))

    def labelling(self) -> str:
        """Changes when the photos' classes or parts do, though the photos do not."""
        if self.labels is not None:
            return repr((sorted(self.labels.items()), sorted(self.test_ids)))
        if self.test_ids:
            return repr((self.split_folders, sorted(self.test_ids)))
        if self.split_folders:
            return repr(self.split_folders)
        return repr(self.sheet.descriptions) if self.sheet else repr(self.texts.labels) if self.texts else ""


def label_of(id: str) -> str:
    """A photo's class is the folder that it lies in, directly below the image root."""
    folder, slash, _ = id.partition("/")
    return sys.intern(folder) if slash else ""  # one string for all of a class's photos
