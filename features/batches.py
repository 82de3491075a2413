"""Photo files as batches of pixels, decoded in this process or in several."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate
from torch.utils.data._utils import signal_handling

from features.backbones import Network
from features.decode import BrokenPhoto, Picture, decode

log = logging.getLogger("zsl")


class Batch(NamedTuple):
    faults: list[str | None]  # for each path, why it gives no picture
    # For each network (n_picture, 3, height, width); None if there is no picture, or they differ in size.
    pixels: list[Tensor | None]


@dataclass(frozen=True)
class Decoder(Dataset[Batch]):
    """Decodes each photo once, however many networks are to see it."""

    networks: Sequence[Network]

    def __getitem__(self, paths: Sequence[Picture]) -> Batch:
        faults: list[str | None] = []
        prepared: list[list[Tensor]] = [[] for _ in self.networks]
        sides = [network.enough_side or 0 for network in self.networks]
        for path in paths:
            try:
                picture = decode(path, max(sides) if all(sides) else None)
            except BrokenPhoto as error:
                faults.append(str(error))
                continue
            faults.append(None)
            for network, pixels in zip(self.networks, prepared, strict=True):
                pixels.append(network.prepare(picture))
        return Batch(faults, list(map(_stacked, prepared)))


def _stacked(pictures: list[Tensor]) -> Tensor | None:
    # In a worker this stacks into shared memory. Left to the queue, a lack of that would lose the batch silently.
    return default_collate(pictures) if len({each.shape for each in pictures}) == 1 else None


class DecoderPool:
    """Processes that decode ahead of a GPU, which Python's threads cannot keep busy. They last between calls."""

    def __init__(self, decoder: Decoder, n_worker: int, device: torch.device) -> None:
        self.decoder, self.device = decoder, device
        self.queue: list[Sequence[Picture]] = []
        # Forked, because a spawned process would run the user's script again.
        self.loader: DataLoader[Batch] | None = DataLoader(
            decoder,
            batch_size=None,
            sampler=self.queue,
            num_workers=n_worker,
            pin_memory=device.type == "cuda",
            persistent_workers=True,
            multiprocessing_context="fork",
        )

    @property
    def works(self) -> bool:
        return self.loader is not None

    def __call__(self, batches: Sequence[Sequence[Picture]]) -> Iterator[Batch]:
        """One call at a time. If the processes fail, this one decodes what is left."""
        # The workers stay in the folder in which they were forked.
        self.queue[:] = [[each.absolute() if isinstance(each, Path) else each for each in batch] for batch in batches]
        n_done = 0
        try:
            with torch.cuda.device(self.device if self.device.type == "cuda" else -1):  # the GPU to pin memory for
                decoded: Iterator[Batch] = iter(() if self.loader is None else self.loader)
            _stop_interrupting(decoded)
            for batch in decoded:
                n_done += 1
                yield batch
        except (RuntimeError, OSError, EOFError) as error:
            self.loader = None
            reason = str(error).strip().rpartition("\n")[2]
            log.warning("The decoding processes failed (%s), so this is slower. Is memory or /dev/shm short?", reason)
        yield from map(self.decoder.__getitem__, batches[n_done:])


def _stop_interrupting(decoded: Any) -> None:
    """PyTorch answers a worker's death from a signal handler, whose error lands on whatever line is running.

    Without that, the loader itself raises one when it next waits for that worker.
    """
    if getattr(decoded, "_worker_pids_set", False):
        decoded._worker_pids_set = False
        signal_handling._remove_worker_pids(id(decoded))
