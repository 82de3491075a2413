"""Photos' vectors, read a chunk at a time so that there may be more of them than memory holds."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

NUMBERS_PER_CHUNK = 2**21


@dataclass(frozen=True)
class Vectors:
    width: int
    chunks: Callable[[], Iterator[np.ndarray]]  # each (n_row, width), float32

    @staticmethod
    def of(features: np.ndarray) -> "Vectors":
        """features: (n_photo, width)."""
        return Vectors(features.shape[1], lambda: iter([features]))

    @staticmethod
    def join(parts: Sequence["Vectors"]) -> "Vectors":
        return Vectors(parts[0].width, lambda: (chunk for part in parts for chunk in part.chunks()))

    def batches(self, size: int) -> Iterator[np.ndarray]:
        """All but the last have `size` rows."""
        waiting: list[np.ndarray] = []
        for chunk in self.chunks():
            while len(chunk) >= (lacking := size - sum(map(len, waiting))):
                yield np.concatenate([*waiting, chunk[:lacking]]) if waiting else chunk[:lacking]
                waiting, chunk = [], chunk[lacking:]
            waiting += [chunk] if len(chunk) else []
        if waiting:
            yield np.concatenate(waiting)

    def take(self, rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """rows: (n_row,), in any order. Returns (n_row, width)."""
        taken = np.empty((len(rows), self.width), np.float32) if out is None else out
        order, start = rows.argsort(), 0
        for part in self._rising(rows[order]):
            taken[order[start : (start := start + len(part))]] = part
        return taken

    def at(self, rows: np.ndarray) -> "Vectors":
        """As `take`, but read when asked for. Another order goes by way of a temporary file."""

        def chunks() -> Iterator[np.ndarray]:
            if (np.diff(rows) >= 0).all():
                yield from self._rising(rows)
                return
            with tempfile.TemporaryFile() as file:
                ordered = self.take(rows, np.memmap(file, np.float32, "w+", shape=(len(rows), self.width)))
                yield from map(np.array, Vectors.of(ordered).batches(rows_per_chunk(self.width)))

        return Vectors(self.width, chunks)

    def _rising(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        start = 0
        for chunk in self.chunks() if len(rows) else ():
            first, last = rows.searchsorted([start, start + len(chunk)])
            yield chunk[rows[first:last] - start]
            if last == len(rows):
                return
            start += len(chunk)


def rows_per_chunk(width: int) -> int:
    return max(1, NUMBERS_PER_CHUNK // width)
