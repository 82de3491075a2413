"""A run's test photos. It keeps their features, so that it can be scored whatever becomes of the data."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor

from zsl.data.catalogue import Catalogue
from zsl.data.vectors import Vectors
from zsl.storage.run import WITHHELD, Run
from zsl.storage.tensors import write_tensors

NUMBERS_PER_FILE = 2**24


def write_withheld(run: Run, catalogue: Catalogue, vectors: Vectors) -> None:
    """The first file has all ids and labels, and the first features. Further files have the other features."""
    photos = np.flatnonzero(catalogue.withheld)
    parts = vectors.select(catalogue.rows[photos], NUMBERS_PER_FILE)
    places, first = next(parts, (photos, np.zeros((0, vectors.dim), np.float32)))
    stored = [places]
    for places, features in parts:
        stored.append(places)
        write_tensors(run.folder / _file(len(stored)), {"features": torch.from_numpy(features)})
    photos = photos[np.concatenate(stored)]
    ids = json.dumps([catalogue.ids[photo] for photo in photos]).encode()
    arrays = {
        "features": first,
        "labels": catalogue.labels[photos],
        "ids": np.frombuffer(ids, np.uint8).copy(),
        "n_files": np.array(len(stored)),
    }
    write_tensors(run.folder / WITHHELD, {name: torch.from_numpy(array) for name, array in arrays.items()})


class Withheld:
    def __init__(self, run: Run, device: torch.device) -> None:
        self.run, self.device = run, device
        self.labels = self._read(WITHHELD, "labels").to(device)  # (n_photo,)
        self.files = [WITHHELD, *map(_file, range(2, int(self._read(WITHHELD, "n_files", 1)) + 1))]

    def ids(self) -> list[str]:
        return json.loads(self._read(WITHHELD, "ids").numpy().tobytes())

    def parts(self, chosen: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """File by file, the features (n, n_feature) and labels (n,) of the photos in the mask `chosen` (n_photo,)."""
        start = 0
        for file in self.files:
            features = self._read(file, "features").to(self.device)
            rows = slice(start, start := start + len(features))
            yield features[chosen[rows]], self.labels[rows][chosen[rows]]

    def features(self, chosen: Tensor | None = None) -> Tensor:
        """Returns (n_chosen, n_feature)."""
        chosen = torch.ones_like(self.labels, dtype=torch.bool) if chosen is None else chosen
        return torch.cat([features for features, _ in self.parts(chosen)])

    def _read(self, file: str, name: str, default: int | None = None) -> Tensor:
        def read(path: Path) -> Tensor:
            with torch.device("cpu"), safe_open(path, "pt") as tensors:
                names = tensors.keys()
                return (
                    torch.tensor(default, device="cpu") if default and name not in names else tensors.get_tensor(name)
                )

        return self.run.read(file, read)


def _file(number: int) -> str:
    return WITHHELD.replace(".", f"-{number}.")
