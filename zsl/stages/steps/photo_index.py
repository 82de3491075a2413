"""A run's known photos in memory, with what review and search compute of them. Each part is made when first needed."""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zsl.data.vectors import rows_per_chunk
from zsl.stages.steps.known_photos import KnownPhotos
from zsl.stages.steps.loaded_run import LoadedRun
from zsl.zero_shot.classifier import gather_rows


class PhotoIndex:
    def __init__(self, loaded: LoadedRun, known: KnownPhotos, device: torch.device) -> None:
        self.loaded, self.known, self.device = loaded, known, device
        self.names, self.classifier = loaded.current(device)
        number = {name: position for position, name in enumerate(self.names)}
        self.labels = torch.tensor([number.get(label, -1) for label in known.labels], device=device)  # −1 for none

    def rows_from(self, *origins: str) -> Tensor:
        rows = [row for row, origin in enumerate(self.known.origins) if origin in origins]
        return torch.tensor(rows, dtype=torch.long, device=self.device)

    @cached_property
    def features(self) -> Tensor:
        """(n_photo, n_feature)."""
        return torch.as_tensor(self.known.vectors.whole(), device=self.device)

    @cached_property
    def embeddings(self) -> Tensor:
        """(n_photo, dim), in the prototypes' space."""
        return self._of_features(self.classifier.embed)

    @cached_property
    def points(self) -> Tensor:
        """(n_photo, dim), of unit length, to compare photos with photos."""
        return self._of_features(self.as_points)

    def as_points(self, features: Tensor) -> Tensor:
        return normalize(self.classifier.encoder.compare(features), dim=-1)

    @cached_property
    def leaders(self) -> list[Tensor]:
        """Each photo's likeliest class, and the log-sum-exp of all its scores and of all but that class's."""

        def lead(scores: Tensor) -> list[Tensor]:
            best = scores.argmax(1)
            return [best, scores.logsumexp(1), scores.scatter(1, best[:, None], -torch.inf).logsumexp(1)]

        return self.of_scores(lead, torch.arange(len(self.labels), device=self.device))

    def of_scores(self, compute: Callable[[Tensor], Sequence[Tensor]], rows: Tensor) -> list[Tensor]:
        """`compute` takes the scores (n_row, n_class) of some of these photos, and gives columns (n_row, ...)."""
        batches = self.classifier.batches(rows)
        return gather_rows((compute(self.classifier.scores(self.embeddings[batch])) for batch in batches), len(rows))

    def _of_features(self, compute: Callable[[Tensor], Tensor]) -> Tensor:
        chunks = self.features.split(rows_per_chunk(self.features.shape[1]))
        return gather_rows(([compute(chunk)] for chunk in chunks), len(self.features))[0]
