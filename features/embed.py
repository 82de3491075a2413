"""Running a backbone, and a vision-language model beside it, over photos."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from features.backbones import Backbone, Network
from features.backbones.layers import choose_arithmetic, tuned
from features.batches import Batch, Decoder, DecoderPool
from features.decode import Picture
from features.errors import ZslError
from features.hardware import (
    batch_size,
    choose_device,
    decoding_processes,
    decoding_threads,
    device_lock,
    is_out_of_memory,
)
from features.progress import report_batch
from features.threads import in_threads

Results = list[np.ndarray] | str  # a photo's vector (dim,) of each model, or the reason why it has none
Computed = tuple[list[str | None], list[Tensor]]  # a batch's faults, and each model's vectors (n_picture, dim), if any


class LoadedModel:
    """One model on its device."""

    def __init__(self, backbone: Backbone, precision: str, device: torch.device) -> None:
        arithmetic = choose_arithmetic(precision, device, may_use_int8=backbone.fast and not backbone.shrunk)
        self.backbone, self.device, self.dtype = backbone, device, arithmetic.dtype
        self.network: Network = backbone.load()
        self.max_batch = batch_size(device)
        try:
            with device_lock(device):
                self.module = tuned(self.network.module, device, arithmetic)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise self._no_room() from error
            raise

    def __call__(self, pixels: Tensor | None) -> Tensor:
        """pixels: (batch, 3, height, width). Returns (batch, dim), on the device."""
        if pixels is None:
            raise self.error(f"does not bring photos to one size. Choose another with {self.backbone.role.option}.")
        while True:
            try:
                return torch.cat([self._forward(each) for each in pixels.split(self.max_batch)])
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if self.max_batch == 1:
                    raise self._no_room() from error
                self.max_batch //= 2

    @torch.inference_mode()
    def _forward(self, pixels: Tensor) -> Tensor:
        pixels = pixels.to(self.device, non_blocking=self.device.type == "cuda")
        pixels = pixels.contiguous(memory_format=torch.channels_last)
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            views = [pixels, pixels.flip(self.network.mirror_axis)] if self.backbone.mirrored else [pixels]
            return torch.stack([self.module(view).float() for view in views]).mean(0)

    def error(self, problem: str) -> ZslError:
        return ZslError(f'The {self.backbone.role.noun} "{self.backbone.name}" {problem}')

    def _no_room(self) -> ZslError:
        return self.error(
            f"does not fit into the free memory of {self.device}, even for one photo. "
            "Stop what else uses it, or use `--device cpu`."
        )


class PhotoModels:
    """A loaded backbone, with or without a vision-language model and its middle block.

    On a CPU each thread decodes a batch and runs the models on it, which beats sharing each operation between
    threads. A CUDA GPU is fed by worker processes, and is waited for only once per call.
    """

    def __init__(self, backbone: Backbone, precision: str, device: str, *others: Backbone) -> None:
        self.device, self.wanted = choose_device(device), (backbone, *others)
        # A model and its middle block take one pass.
        self.passes = [both if (both := replace(each, middle=True)) in self.wanted else each for each in self.wanted]
        self.models = [LoadedModel(each, precision, self.device) for each in dict.fromkeys(self.passes)]
        self.decoder = Decoder([model.network for model in self.models])
        self.batch_size = batch_size(self.device)
        n_worker = decoding_processes(self.device)
        self.pool = DecoderPool(self.decoder, n_worker, self.device) if n_worker else None
        self.pool_lock = threading.Lock()

    def __call__(self, paths: Sequence[Picture]) -> list[Results]:
        batches = [paths[start : start + self.batch_size] for start in range(0, len(paths), self.batch_size)]
        if len(batches) < 2:  # A new thread would have to start a team of its own for the model's operations.
            return self._results(self._compute(self.decoder[batch]) for batch in batches)
        if self.pool and self.pool.works:
            with self.pool_lock:
                return self._results(map(self._compute, self.pool(batches)))
        n_thread = min(decoding_threads(self.device), len(batches))
        return self._results(in_threads(lambda batch: self._compute(self.decoder[batch]), batches, n_thread))

    def _compute(self, batch: Batch) -> Computed:
        if None not in batch.faults:
            return batch.faults, []
        with device_lock(self.device):
            found = {model.backbone: model(pixels) for model, pixels in zip(self.models, batch.pixels, strict=True)}
            return batch.faults, [
                found[done].chunk(1 + done.middle, -1)[each.middle]
                for each, done in zip(self.wanted, self.passes, strict=True)
            ]

    def _results(self, computed: Iterable[Computed]) -> list[Results]:
        batches = []
        for batch in computed:
            batches.append(batch)
            report_batch(len(batch[0]))
        with device_lock(self.device):
            found = [torch.cat(each).cpu().numpy() for each in zip(*(each for _, each in batches if each), strict=True)]
        for done, vectors in zip(self.passes, found, strict=False):
            if not np.isfinite(vectors).all():
                model = next(each for each in self.models if each.backbone == done)
                raise model.error(f"overflows in {model.dtype}. Use `--precision fp32`.")
        rows = zip(*found, strict=True)
        return [list(next(rows)) if fault is None else fault for faults, _ in batches for fault in faults]


@lru_cache(maxsize=1)  # One load per process, however many shards it is given.
def load_models(backbone: Backbone, precision: str, device: str, *others: Backbone) -> Callable[[Any], list[Results]]:
    """The result takes a list of paths or pictures or, for a text model, of texts."""
    if not backbone.reads_text:
        return PhotoModels(backbone, precision, device, *others)
    from features.backbones.sentence import TextEmbedder

    embed = TextEmbedder(backbone, choose_device(device))
    return lambda texts: [[vector] for vector in embed(texts)]
