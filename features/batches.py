"""Photo files as batches of pixels, decoded in this process or in several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from features.backbones import Network
from features.decode import BrokenPhoto, decode


class Batch(NamedTuple):
    faults: list[str | None]  # for each path, why it gives no picture
    pixels: Tensor | None  # (n_picture, 3, height, width); None if there is no picture, or they differ in size


@dataclass(frozen=True)
class Decoder(Dataset[Batch]):
    network: Network

    def __getitem__(self, paths: Sequence[Path]) -> Batch:
        faults: list[str | None] = []
        pictures = []
        for path in paths:
            try:
                pictures.append(self.network.prepare(decode(path, self.network.enough_side)))
                faults.append(None)
            except BrokenPhoto as error:
                faults.append(str(error))
        return Batch(faults, torch.stack(pictures) if len({each.shape for each in pictures}) == 1 else None)


class DecoderPool:
    """Processes that decode ahead of a card, which Python's threads cannot keep busy. They last between calls."""

    def __init__(self, decoder: Decoder, n_worker: int, pinned: bool) -> None:
        self.queue: list[Sequence[Path]] = []
        # Forked, because a spawned process would run the user's script again.
        self.loader = DataLoader(
            decoder,
            batch_size=None,
            sampler=self.queue,
            num_workers=n_worker,
            pin_memory=pinned,
            persistent_workers=True,
            multiprocessing_context="fork",
        )

    def __call__(self, batches: Sequence[Sequence[Path]]) -> Iterator[Batch]:
        self.queue[:] = batches
        return iter(self.loader)
