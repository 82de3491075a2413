"""Running a backbone over photo files."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from features.backbones import Backbone
from features.decode import BrokenPhoto, decode
from features.errors import ZslError
from features.hardware import batch_size, choose_device, choose_precision


class Embedder:
    """A loaded backbone.

    Each thread decodes a batch and runs the model on it, so decoding overlaps the model. On a CPU that also
    beats sharing each operation between threads; on a GPU the threads take turns at the card.
    """

    def __init__(self, backbone: Backbone, precision: str, device: str) -> None:
        self.name, self.mirrored = backbone.name, backbone.mirrored
        self.device = choose_device(device)
        self.dtype = choose_precision(precision, self.device)
        self.prepare, module = backbone.load()
        self.module = module.eval().requires_grad_(False).to(self.device)
        for layer in self.module.modules():
            # Autocast would convert these weights again for every batch.
            if type(layer) is nn.Linear:
                layer.to(self.dtype)
        self.turn = nullcontext() if self.device.type == "cpu" else threading.Lock()

    def __call__(self, paths: Sequence[Path]) -> list[np.ndarray | str]:
        """For each path, its vector (dim,) or the reason why it has none."""
        size, threads = batch_size(self.device), torch.get_num_threads()
        batches = [paths[start : start + size] for start in range(0, len(paths), size)]
        lanes = max(1, min(threads, len(batches)))
        pool = ThreadPoolExecutor(lanes, initializer=torch.set_num_threads, initargs=(threads // lanes,))
        try:
            return [outcome for batch in pool.map(self._batch, batches) for outcome in batch]
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)

    def _batch(self, paths: Sequence[Path]) -> list[np.ndarray | str]:
        prepared = [self._pixels(path) for path in paths]
        pixels = [item for item in prepared if isinstance(item, Tensor)]
        vectors = iter(self._forward(pixels) if pixels else ())
        return [item if isinstance(item, str) else next(vectors) for item in prepared]

    def _pixels(self, path: Path) -> Tensor | str:
        try:
            return self.prepare(decode(path))
        except BrokenPhoto as error:
            return str(error)

    def _forward(self, pixels: list[Tensor]) -> np.ndarray:
        """pixels: each (3, height, width). Returns (batch, dim)."""
        if len({picture.shape for picture in pixels}) > 1:
            raise ZslError(f'The backbone "{self.name}" does not bring photos to one size. Choose another.')
        batch = torch.stack(pixels).to(self.device, memory_format=torch.channels_last)
        autocast = torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)
        with self.turn, torch.inference_mode(), autocast:
            views = [batch, batch.flip(-1)] if self.mirrored else [batch]
            vectors = torch.stack([self.module(view).float() for view in views]).mean(0).cpu().numpy()
        if not np.isfinite(vectors).all():
            raise ZslError(f'The backbone "{self.name}" overflows in {self.dtype}. Use --precision fp32.')
        return vectors


@lru_cache(maxsize=1)  # One load per process, however many shards it is given.
def load_embedder(backbone: Backbone, precision: str, device: str) -> Callable[[Any], list[np.ndarray | str]]:
    """The result takes a list of paths or, for a text model, of texts."""
    if backbone.reads_text:
        from features.backbones.sentence import TextEmbedder

        return TextEmbedder(backbone, choose_device(device))
    return Embedder(backbone, precision, device)
