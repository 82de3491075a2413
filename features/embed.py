"""Running a backbone over photos."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from features.backbones import Backbone
from features.backbones.layers import pack
from features.batches import Batch, Decoder, DecoderPool
from features.decode import Picture
from features.errors import ZslError
from features.hardware import batch_size, choose_device, choose_precision, decoding_processes

Result = np.ndarray | str  # a photo's vector (dim,), or the reason why it has none
Computed = tuple[list[str | None], Tensor | None]  # a batch's faults, and its vectors (n_picture, dim) on the device


class Embedder:
    """A loaded backbone.

    On a CPU each thread decodes a batch and runs the model on it, which beats sharing each operation between
    threads. A CUDA GPU is fed by worker processes, and is waited for only once per call.
    """

    def __init__(self, backbone: Backbone, precision: str, device: str) -> None:
        self.name, self.mirrored = backbone.name, backbone.mirrored
        self.device = choose_device(device)
        self.dtype = choose_precision(precision, self.device)
        self.decoder = Decoder(backbone.load())
        try:
            self.module = self.decoder.network.module.eval().requires_grad_(False).to(self.device)
        except torch.OutOfMemoryError as error:
            raise self._no_room() from error
        if self.device.type == "cpu" and self.dtype == torch.float32:
            pack(self.module)
        for layer in self.module.modules():
            # Autocast would convert these weights again for every batch.
            if type(layer) is nn.Linear:
                layer.to(self.dtype)
        self.batch_size = self.max_batch = batch_size(self.device)
        n_worker = decoding_processes(self.device)
        self.pool = DecoderPool(self.decoder, n_worker, self.device) if n_worker else None
        self.turn = nullcontext() if self.device.type == "cpu" else threading.Lock()
        self.pool_turn = threading.Lock()

    def __call__(self, paths: Sequence[Picture]) -> list[Result]:
        batches = [paths[start : start + self.batch_size] for start in range(0, len(paths), self.batch_size)]
        if len(batches) < 2:  # A new thread would have to start a team of its own for the model's operations.
            return self._results(self._compute(self.decoder[batch]) for batch in batches)
        if self.pool and self.pool.works:
            with self.pool_turn:
                return self._results(map(self._compute, self.pool(batches)))
        threads = torch.get_num_threads()
        lanes = min(threads, len(batches))
        pool = ThreadPoolExecutor(lanes, initializer=torch.set_num_threads, initargs=(threads // lanes,))
        try:
            return self._results(pool.map(lambda batch: self._compute(self.decoder[batch]), batches))
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)

    def _compute(self, batch: Batch) -> Computed:
        if batch.pixels is None and None in batch.faults:
            raise ZslError(f'The backbone "{self.name}" does not bring photos to one size. Choose another.')
        with self.turn:
            while batch.pixels is not None:
                try:
                    return batch.faults, torch.cat([self._forward(each) for each in batch.pixels.split(self.max_batch)])
                except torch.OutOfMemoryError as error:
                    if self.max_batch == 1:
                        raise self._no_room() from error
                    self.max_batch //= 2
        return batch.faults, None

    def _no_room(self) -> ZslError:
        return ZslError(
            f'"{self.name}" does not fit into the free memory of {self.device}, even for one photo. '
            "Stop what else uses it, or use `--device cpu`."
        )

    @torch.inference_mode()
    def _forward(self, pixels: Tensor) -> Tensor:
        """pixels: (batch, 3, height, width). Returns (batch, dim)."""
        pixels = pixels.to(self.device, non_blocking=self.device.type == "cuda")
        pixels = pixels.contiguous(memory_format=torch.channels_last)
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            views = [pixels, pixels.flip(-1)] if self.mirrored else [pixels]
            return torch.stack([self.module(view).float() for view in views]).mean(0)

    def _results(self, computed: Iterable[Computed]) -> list[Result]:
        batches = list(computed)
        found = [vectors for _, vectors in batches if vectors is not None]
        vectors = torch.cat(found).cpu().numpy() if found else np.empty(0)
        if not np.isfinite(vectors).all():
            raise ZslError(f'The backbone "{self.name}" overflows in {self.dtype}. Use `--precision fp32`.')
        rows = iter(vectors)
        return [next(rows) if fault is None else fault for faults, _ in batches for fault in faults]


@lru_cache(maxsize=1)  # One load per process, however many shards it is given.
def load_embedder(backbone: Backbone, precision: str, device: str) -> Callable[[Any], list[Result]]:
    """The result takes a list of paths or, for a text model, of texts."""
    if backbone.reads_text:
        from features.backbones.sentence import TextEmbedder

        return TextEmbedder(backbone, choose_device(device))
    return Embedder(backbone, precision, device)
