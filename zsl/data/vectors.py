"""Photos' features, read a chunk at a time so that there may be more of them than memory holds."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

NUMBERS_PER_CHUNK = 2**21


@dataclass(frozen=True)
class Vectors:
    ids: list[str]
    labels: list[str]  # "" where there is none
    dim: int
    chunks: Callable[[], Iterator[np.ndarray]]  # each (n_row, dim), float32, in the order of the ids

    @classmethod
    def of(cls, ids: list[str], labels: list[str], features: np.ndarray) -> Self:
        """features: (n_photo, dim)."""
        cuts = range(0, len(features), rows_per_chunk(features.shape[1]))
        return cls(ids, labels, features.shape[1], lambda: iter(np.split(features, cuts[1:])))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        ids, labels = [id for part in parts for id in part.ids], [label for part in parts for label in part.labels]
        return cls(ids, labels, parts[0].dim, lambda: (chunk for part in parts for chunk in part.chunks()))

    def beside(self, other: Self) -> Self:
        """Each photo's features followed by its features in `other`, which has the same ids in any order."""

        def chunks() -> Iterator[np.ndarray]:
            rest = other.chunks() if other.ids == self.ids else other._reordered(self.ids)
            waiting = np.empty((0, other.dim), np.float32)
            for chunk in self.chunks():
                while len(waiting) < len(chunk):
                    waiting = np.concatenate([waiting, next(rest)])
                yield np.concatenate([chunk, waiting[: len(chunk)]], axis=1)
                waiting = waiting[len(chunk) :]

        return replace(self, dim=self.dim + other.dim, chunks=chunks)

    def _reordered(self, ids: list[str]) -> Iterator[np.ndarray]:
        """The chunks in the order of `ids`, by way of a temporary file."""
        row_of = {id: row for row, id in enumerate(self.ids)}
        with tempfile.TemporaryFile() as file:
            ordered = np.memmap(file, np.float32, "w+", shape=(len(ids), self.dim))
            for places, features in self.select(np.array([row_of[id] for id in ids])):
                ordered[places] = features
            for start in range(0, len(ids), rows_per_chunk(self.dim)):
                yield np.array(ordered[start : start + rows_per_chunk(self.dim)])

    def padded(self, dim: int) -> Self:
        """With NaN for the features that these photos lack."""
        widths = (0, 0), (0, dim - self.dim)
        return replace(
            self, dim=dim, chunks=lambda: (np.pad(each, widths, constant_values=np.nan) for each in self.chunks())
        )

    def whole(self) -> np.ndarray:
        """Returns (n_photo, dim)."""
        return self.take(np.arange(len(self.ids)))

    def take(self, rows: np.ndarray) -> np.ndarray:
        """rows: (n_row,), distinct. Returns (n_row, dim)."""
        taken = np.empty((len(rows), self.dim), np.float32)
        for places, features in self.select(rows):
            taken[places] = features
        return taken

    def select(self, rows: np.ndarray, numbers: int = NUMBERS_PER_CHUNK) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Read distinct `rows` in one pass, in parts of about `numbers` values.

        Yields places in `rows`, rising within a part, and their features (n_place, dim).
        """
        place_of = np.full(len(self.ids), -1)
        place_of[rows] = np.arange(len(rows))
        waiting: list[tuple[np.ndarray, np.ndarray]] = []
        start, n_left = 0, len(rows)
        for chunk in self.chunks() if n_left else ():
            places = place_of[start : start + len(chunk)]
            waiting.append((places[places >= 0], chunk[places >= 0]))
            start, n_left = start + len(chunk), n_left - len(waiting[-1][0])
            if not n_left or sum(features.size for _, features in waiting) >= numbers:
                places, features = map(np.concatenate, zip(*waiting, strict=True))
                waiting, order = [], places.argsort()
                yield places[order], features[order]
            if not n_left:
                return


def rows_per_chunk(dim: int) -> int:
    return max(1, NUMBERS_PER_CHUNK // dim)


def row_ids(n_row: int) -> list[str]:
    """For rows that come without ids: their numbers, padded so that they sort as the rows do."""
    return [str(row).zfill(len(str(n_row - 1))) for row in range(n_row)]
