"""Photos with their views. Training, test, added, inbox and asked photos are all held so."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from zsl.data.vectors import Vectors, rows_per_chunk
from zsl.registry import CROP_OF, FRAME_OF

TRAINING, TEST, ADDED, INBOX = ORIGINS = ("training", "test", "added", "inbox")
# Of the metadata; no title's key has capitals. A box has its frame's id, and if a detector found it, its place as JSON.
FOLDER, TAKEN, IN_FRAME, BOX, EVENT = "Folder", "Taken", "Frame", "Box", "Event"
COLUMNS = ("ids", "labels", "keys", "origins", "files")

Arrays = dict[str, np.ndarray]  # by view, each (n_photo, width)


@dataclass(frozen=True)
class PhotoSet:
    """Each column is an array (n_photo,) of texts, with "" where nothing is known."""

    views: dict[str, Vectors]
    ids: np.ndarray  # The boxes of a frame all have its id.
    labels: np.ndarray
    keys: np.ndarray  # of the subjects. A photo that came as features has a digest of its first view.
    origins: np.ndarray
    files: np.ndarray
    metadata: dict[str, np.ndarray] = field(default_factory=dict)  # further columns, by title

    @staticmethod
    def of(ids: Sequence[str] | np.ndarray, views: Mapping[str, Vectors | np.ndarray], **columns: Any) -> "PhotoSet":
        blank = np.broadcast_to(np.array("", object), len(ids))
        vectors = {name: Vectors.of(each) if isinstance(each, np.ndarray) else each for name, each in views.items()}
        return PhotoSet(vectors, np.array(ids, object), blank, blank, blank, blank).having(**columns)

    @staticmethod
    def join(parts: Sequence["PhotoSet"]) -> "PhotoSet":
        """With the views that all photos have. If any has boxes, the other photos are their own frames."""
        parts = [part for part in parts if len(part)] or parts[:1]
        shared = [view for view in parts[0].views if view not in CROP_OF and all(view in part.views for part in parts)]
        frames = [
            frame for frame, crop in CROP_OF.items() if crop in shared and any(frame in part.views for part in parts)
        ]
        views = {
            name: Vectors.join([part.views.get(name) or part.views[CROP_OF[name]] for part in parts])
            for name in [*shared, *frames]
        }
        metadata = {
            title: np.concatenate([part.metadata.get(title, np.full(len(part), "", object)) for part in parts])
            for title in {title for part in parts for title in part.metadata}
        }
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in COLUMNS}
        return PhotoSet(views, **columns, metadata=metadata)

    def having(self, **columns: Any) -> "PhotoSet":
        """With other columns, each a text for all photos or one for each."""
        given: dict[str, Any] = {
            name: np.broadcast_to(np.array(each, object), len(self)) for name, each in columns.items()
        }
        return replace(self, **given)

    def knowing(self, metadata: Mapping[str, Sequence[str]]) -> "PhotoSet":
        """With those of these columns that say anything."""
        more = {title: np.array(cells, object) for title, cells in metadata.items() if any(cells)}
        return replace(self, metadata=self.metadata | more)

    def metadata_of(self, row: int) -> dict[str, str]:
        return {title: cells[row] for title, cells in self.metadata.items() if cells[row]}

    def relabelled(self, names: Mapping[str, str]) -> "PhotoSet":
        return self.having(labels=[names.get(label, label) for label in self.labels])

    def with_distinct_ids(self) -> "PhotoSet":
        """A later photo whose id is taken has its origin before that id, as in "inbox:Oak/1.jpg"."""
        owners, ids = dict[str, tuple[str, str]](), []
        for id, origin, key in zip(self.ids, self.origins, self.keys, strict=True):
            while owners.setdefault(id, photo := (origin, key.partition("#")[0])) != photo:
                id = f"{origin}:{id}"
            ids.append(id)
        return self.having(ids=ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, chosen: np.ndarray | slice) -> "PhotoSet":
        """chosen: a mask, rows or a slice."""
        rows = np.arange(len(self))[chosen]
        views = {name: vectors.at(rows) for name, vectors in self.views.items()}
        metadata = {title: cells[rows] for title, cells in self.metadata.items()}
        return PhotoSet(views, **{name: getattr(self, name)[rows] for name in COLUMNS}, metadata=metadata)

    @property
    def widths(self) -> dict[str, int]:
        return {name: vectors.width for name, vectors in self.views.items()}

    def in_views(self, names: Sequence[str]) -> "PhotoSet":
        return replace(self, views={name: self.views[name] for name in names})

    def of_models(self, views: Collection[str]) -> "PhotoSet":
        """With these views and any of their frames."""
        return self.in_views([*views, *(FRAME_OF[view] for view in views if FRAME_OF[view] in self.views)])

    def with_keys(self, keys: Sequence[str]) -> "PhotoSet":
        row_of = {key: row for row, key in enumerate(self.keys)}
        return self[np.array([row_of[key] for key in keys], int)]

    def are(self, *origins: str) -> np.ndarray:
        """A mask (n_photo,)."""
        return np.logical_or.reduce([np.zeros(len(self), bool), *(self.origins == origin for origin in origins)])

    def numbers(self, classes: Sequence[str]) -> np.ndarray:
        """Each label's place among the classes, or −1."""
        number = {name: place for place, name in enumerate(classes)}
        return np.array([number.get(label, -1) for label in self.labels], int)

    def take(self, rows: np.ndarray | None = None) -> Arrays:
        """In memory. rows: (n_row,), in any order; by default all."""
        return {name: each.take(np.arange(len(self)) if rows is None else rows) for name, each in self.views.items()}

    def batches(self, size: int | None = None) -> Iterator[tuple[slice, Arrays]]:
        size = size or rows_per_chunk(sum(self.widths.values()))
        for number, parts in enumerate(zip(*(each.batches(size) for each in self.views.values()), strict=True)):
            yield slice(number * size, (number + 1) * size), dict(zip(self.views, parts, strict=True))

    def keyed(self) -> "PhotoSet":
        """With a key for each photo that came as features."""
        if all(self.keys):
            return self
        rows = (row for chunk in next(iter(self.views.values())).chunks() for row in chunk)
        return self.having(keys=[key or key_of(row) for key, row in zip(self.keys, rows, strict=True)])


def split_views(features: np.ndarray, widths: dict[str, int]) -> Arrays:
    """features: (n_photo, the views side by side)."""
    features = features.reshape(len(features), sum(widths.values()))
    return dict(zip(widths, np.split(features, np.cumsum([*widths.values()]), axis=1), strict=False))


def key_of(features: np.ndarray) -> str:
    """features: (width,), float32."""
    return hashlib.blake2b(features.tobytes(), digest_size=8).hexdigest()


def row_ids(n_row: int) -> list[str]:
    """For rows that come without ids: their numbers, padded so that they sort as the rows do."""
    return [str(row).zfill(len(str(n_row - 1))) for row in range(n_row)]
