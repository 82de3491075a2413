"""The labelled photos that a person can hold against an answer."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from zsl.answering.loaded_run import LoadedRun
from zsl.data.photo_set import PhotoSet
from zsl.prototypes import squared_euclidean
from zsl.registry import views_of_fit
from zsl.sampling import spread
from zsl.zero_shot.spaces import on_device

MAX_PER_CLASS, PHOTOS_PER_STEP = 2000, 1024


class NearestPhotos:
    """A class's photos are read when it is first asked about."""

    def __init__(self, loaded: LoadedRun, device: torch.device) -> None:
        self._loaded, self._device = loaded, device
        self._photos: PhotoSet = loaded.labelled.fitted
        self._labels, self._of_class = self._photos.numbers(loaded.names), cache(self._read)

    def __call__(self, embeddings: Tensor, classes: Tensor) -> list[str | None]:
        """For each photo, the id of the nearest one of that class, or None if the class has none.

        embeddings: (n_photo, dim), in the prototypes' space. classes: (n_photo,).
        """
        found = np.full(len(classes), None, object)
        for number in classes.unique().tolist():
            ids, points = self._of_class(number)
            if points is None:
                continue
            for rows in (classes == number).nonzero()[:, 0].split(PHOTOS_PER_STEP):
                found[rows.cpu().numpy()] = ids[squared_euclidean(embeddings[rows], points).argmin(1).cpu().numpy()]
        return found.tolist()

    def _read(self, number: int) -> tuple[np.ndarray, Tensor | None]:
        rows = spread(torch.from_numpy(np.flatnonzero(self._labels == number)), MAX_PER_CLASS).numpy()
        if not len(rows):
            return self._photos.ids[rows], None
        stored = self._photos.take(rows)
        views = {name: stored[view] for name, view in views_of_fit(self._loaded.fit, stored).items()}
        return self._photos.ids[rows], self._loaded.classifier(self._device).embed(on_device(views, self._device))
