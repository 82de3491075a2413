"""The default backbone as a user would run it without zsl. Each function loads it, and returns an `Embed`."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from transformers import AutoModel

from zsl.options import PHOTO_BACKBONE

Embed = Callable[[Sequence[Path]], np.ndarray]  # returns (n_photo, dim)

BATCH = 8
PREPARE = transforms.Compose(
    [
        transforms.Resize(256, transforms.InterpolationMode.BICUBIC),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
)


class Photos(Dataset):
    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Tensor:
        return PREPARE(Image.open(self.paths[index]).convert("RGB"))


class ClassToken(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModel.from_pretrained(PHOTO_BACKBONE)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model(pixels).pooler_output


def _batches(paths: Sequence[Path]) -> DataLoader:
    return DataLoader(Photos(paths), BATCH, num_workers=os.cpu_count() or 1)


def transformers_loop(folder: Path) -> Embed:
    model = ClassToken().eval()
    return torch.inference_mode()(lambda paths: torch.cat([model(batch) for batch in _batches(paths)]).numpy())


def _exported(folder: Path) -> str:
    path = folder / "backbone.onnx"
    if not path.exists():
        torch.onnx.export(ClassToken().eval(), (torch.zeros(BATCH, 3, 224, 224),), path, verbose=False)
    return str(path)


def onnx_runtime(folder: Path) -> Embed:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # The decoders need the cores too.
    options.intra_op_num_threads = os.cpu_count() or 1
    session = onnxruntime.InferenceSession(_exported(folder), options, ["CPUExecutionProvider"])
    return lambda paths: np.concatenate([session.run(None, {"pixels": each.numpy()})[0] for each in _batches(paths)])


def openvino(folder: Path) -> Embed:
    import openvino

    model = openvino.Core().compile_model(_exported(folder), "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})

    def embed(paths: Sequence[Path]) -> np.ndarray:
        vectors, queue = {}, openvino.AsyncInferQueue(model)
        queue.set_callback(lambda request, number: vectors.update({number: request.get_output_tensor().data.copy()}))
        for number, batch in enumerate(_batches(paths)):
            queue.start_async([batch.numpy()], number)
        queue.wait_all()
        return np.concatenate([vectors[number] for number in sorted(vectors)])

    return embed


PEERS = {"`transformers` loop": transformers_loop, "ONNX Runtime": onnx_runtime, "OpenVINO": openvino}
