"""A run's known photos in memory, with what review and search compute of them. Each part is made when first needed.

The photos may be more than a GPU holds. So all of it lies on the CPU, and the GPU is handed a batch at a time.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zsl.answering.loaded_run import LoadedRun
from zsl.data.decisions import KEY_PREFIX
from zsl.data.photo_set import Arrays, PhotoSet
from zsl.data.vectors import rows_per_chunk
from zsl.labelling.known import Known
from zsl.zero_shot.classifier import gather_rows
from zsl.zero_shot.spaces import Views, on_device, rows_of


class PhotoIndex:
    device = torch.device("cpu")  # of its own tensors

    def __init__(self, loaded: LoadedRun, worker: torch.device, part: tuple[Known, PhotoSet] | None = None) -> None:
        """With `part`, it holds only those of the run's photos."""
        self.loaded, self.names, self.classifier = loaded, loaded.names, loaded.classifier(self.device)
        self._worker, self._working = worker, loaded.classifier(worker)
        self.subjects = part[0] if part else Known(loaded.labelled)
        self.known = part[1] if part else self.subjects.shown()
        self.labels = torch.as_tensor(self.known.numbers(self.names), device=self.device)  # −1 for none

    def of_inbox_sample(self, size: int) -> "PhotoIndex":
        return PhotoIndex(self.loaded, self._worker, (self.subjects, self.subjects.inbox_sample(size)))

    def row_of(self, id: str) -> int | None:
        """A photo's row, or that of a frame's first box. The origin may stand before any id, needed or not."""
        origin, _, bare = id.partition(":")
        row = self._rows.get(bare)
        return self._rows.get(id, row if row is not None and self.known.origins[row] == origin else None)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {id: row for row, id in reversed(list(enumerate(self.known.ids)))}

    @cached_property
    def row_by_key(self) -> dict[str, int]:
        """A row of each subject, by its key as tables have it."""
        return {KEY_PREFIX + key: row for row, key in enumerate(self.known.keys)}

    def rows_from(self, *origins: str) -> Tensor:
        return torch.as_tensor(self.known.are(*origins), device=self.device).nonzero()[:, 0]

    @cached_property
    def views(self) -> Views:
        return on_device(self.known.take(), self.device)

    @cached_property
    def embeddings(self) -> Tensor:
        """(n_photo, dim), in the prototypes' space."""
        return self._in_batches(self._working.embed, self.views)

    @cached_property
    def points(self) -> Tensor:
        """(n_photo, dim), of unit length, to compare photos with photos."""
        return self._in_batches(self.as_points, self.views)

    def points_of(self, rows: Tensor) -> Tensor:
        """Some of `points`, without waiting for all."""
        return self._in_batches(self.as_points, rows_of(self.views, rows))

    def as_points(self, views: Views | Arrays) -> Tensor:
        return normalize(self._working.evidence.compare(on_device(views, self._worker)), dim=-1).cpu()

    @cached_property
    def leaders(self) -> list[Tensor]:
        """Each photo's likeliest class, and the log-sum-exp of all its scores and of all but that class's."""

        def lead(scores: Tensor) -> list[Tensor]:
            best = scores.argmax(1)
            return [best, scores.logsumexp(1), scores.scatter(1, best[:, None], -torch.inf).logsumexp(1)]

        return self.of_scores(lead, torch.arange(len(self.labels), device=self.device))

    def of_scores(self, compute: Callable[[Tensor], Sequence[Tensor]], rows: Tensor) -> list[Tensor]:
        """`compute` takes the scores (n_row, n_class) of some of these photos, and gives columns (n_row, ...)."""
        batches = (self.embeddings[batch].to(self._worker) for batch in self.classifier.batches(rows))
        return gather_rows((compute(self._working.scores(batch).cpu()) for batch in batches), len(rows))

    def _in_batches(self, compute: Callable[[Views], Tensor], views: Views) -> Tensor:
        size, n_row = rows_per_chunk(sum(self.known.widths.values())), len(next(iter(views.values())))
        parts = (rows_of(views, slice(start, start + size)) for start in range(0, max(1, n_row), size))
        return gather_rows(([compute(on_device(part, self._worker)).cpu()] for part in parts), n_row)[0]
