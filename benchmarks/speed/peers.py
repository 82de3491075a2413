"""The two default models as a user would run them without zsl. Each peer loads one, and returns an `Embed`."""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from transformers import AutoModel

from features.backbones import Backbone
from features.hardware import cpu_has_bf16

Embed = Callable[[Sequence[Path]], np.ndarray]  # returns (n_photo, dim)

BATCH = 4
N_CORE = os.cpu_count() or 1
PREPARE = {
    "dinov2": [
        transforms.Resize(256, transforms.InterpolationMode.BICUBIC),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ],
    "siglip": [transforms.Resize((224, 224)), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)],
}


class Photos(Dataset):
    def __init__(self, family: str) -> None:
        self.prepare = transforms.Compose(PREPARE[family])

    def __getitem__(self, path: Path) -> Tensor:
        return self.prepare(Image.open(path).convert("RGB"))


class Pooled(nn.Module):
    def __init__(self, model: Backbone) -> None:
        super().__init__()
        whole = AutoModel.from_pretrained(model.folder)
        self.model = getattr(whole, "vision_model", whole)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model(pixels).pooler_output


@cache
def _loader(family: str) -> DataLoader:
    """Its workers last, or starting them would count against the peers."""
    return DataLoader(Photos(family), BATCH, sampler=[], num_workers=N_CORE, persistent_workers=True)


def _batches(model: Backbone, paths: Sequence[Path]) -> DataLoader:
    _loader(model.family).sampler[:] = paths
    return _loader(model.family)


def transformers_loop(model: Backbone, folder: Path, bf16: bool = False) -> Embed:
    module = Pooled(model).eval()

    @torch.inference_mode()
    @torch.autocast("cpu", torch.bfloat16, enabled=bf16)
    def embed(paths: Sequence[Path]) -> np.ndarray:
        return torch.cat([module(batch) for batch in _batches(model, paths)]).float().numpy()

    return embed


def exported(model: Backbone, folder: Path) -> str:
    path = folder / f"{model.family}.onnx"
    if not path.exists():
        torch.onnx.export(Pooled(model).eval(), (torch.zeros(BATCH, 3, 224, 224),), path, verbose=False)
    return str(path)


def onnx_runtime(model: Backbone, folder: Path) -> Embed:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # The decoders need the cores too.
    options.intra_op_num_threads = N_CORE
    session = onnxruntime.InferenceSession(exported(model, folder), options, ["CPUExecutionProvider"])
    return lambda paths: np.concatenate(
        [session.run(None, {"pixels": batch.numpy()})[0] for batch in _batches(model, paths)]
    )


def openvino(model: Backbone, folder: Path, precision: str = "f32") -> Embed:
    import openvino

    hints = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": precision}
    compiled = openvino.Core().compile_model(exported(model, folder), "CPU", hints)

    def embed(paths: Sequence[Path]) -> np.ndarray:
        vectors, queue = {}, openvino.AsyncInferQueue(compiled)
        queue.set_callback(lambda request, number: vectors.update({number: request.get_output_tensor().data.copy()}))
        for number, batch in enumerate(_batches(model, paths)):
            queue.start_async([batch.numpy()], number)
        queue.wait_all()
        return np.concatenate([vectors[number] for number in sorted(vectors)])

    return embed


PLAIN = "`transformers` loop, fp32"
PEERS = {PLAIN: transformers_loop, "ONNX Runtime, fp32": onnx_runtime, "OpenVINO, fp32": openvino}
if cpu_has_bf16():  # ONNX Runtime has no bf16 on x86.
    PEERS["`transformers` loop, bf16"] = partial(transformers_loop, bf16=True)
    PEERS["OpenVINO, bf16"] = partial(openvino, precision="bf16")
