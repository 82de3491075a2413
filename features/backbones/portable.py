"""A model in a form that a program without torch can feed: a `Framing`, and a module that takes its bytes."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from features.backbones import Backbone, Network
from features.backbones.framing import Framing
from features.errors import ZslError

# In levels of 255. torchvision and Pillow resize alike to within rounding.
MAX_MEAN_DIFFERENCE = 1.0


class PortableModel(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        network, self.keeps_ends = replace(backbone, keeps_ends=False).load(), backbone.keeps_ends
        self.module, self.mirrored = network.module.eval().requires_grad_(False), backbone.mirrored
        try:
            self.framing, mean, std = _steps_of(backbone, network)
            self.mean, self.std = (255 * torch.as_tensor(each, device="cpu").reshape(-1, 1, 1) for each in (mean, std))
            self._check(network)
        except (AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise ZslError(
                f'The {backbone.role.noun} "{backbone.name}" does more to a photo than resize, crop and scale it, '
                f"which ONNX cannot be told. Use `--format zsl`, or train with another {backbone.role.option}."
            ) from error

    def forward(self, pixels: Tensor) -> Tensor:
        """pixels: bytes (batch, height, width, 3). Returns (batch, dim)."""
        scaled = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
        return (self.module(scaled) + self.module(scaled.flip(-1))) / 2 if self.mirrored else self.module(scaled)

    def _check(self, network: Network) -> None:
        """Libraries have more steps than their settings show, so the two are compared, on noise."""
        short = max(self.framing.crop)
        for shape in ((short + 7, 3 * short // 2, 3), (2 * short + 5, short + 2, 3)):
            picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
            ours, theirs = self.framing(picture), network.prepare(picture) * self.std + self.mean
            if ours.shape != theirs.shape or (ours - theirs).abs().mean() > MAX_MEAN_DIFFERENCE:
                raise ValueError("The pixels differ.")


def _steps_of(backbone: Backbone, network: Network) -> tuple[Framing, Any, Any]:
    """With the mean and the deviation, from 0 to 1, by which the module expects its pixels to be scaled."""
    prepare: Any = network.prepare
    if isinstance(prepare, Framing):
        return prepare, 0.0, 1 / 255  # These modules scale the bytes themselves.
    if backbone.family == "timm":
        resize, crop, _, scale = prepare.transforms
        return _framing(resize.size, crop.size[::-1], resize.interpolation), scale.mean, scale.std
    if backbone.family == "torchvision":
        return _framing(prepare.resize_size[0], prepare.crop_size * 2, prepare.interpolation), prepare.mean, prepare.std
    return _steps_of_processor(prepare.args[0].to_dict())


def _framing(resize: Any, crop: Any, interpolation: Any) -> Framing:
    resample = Image.Resampling[interpolation.name]
    return Framing(resize if isinstance(resize, int) else (resize[1], resize[0]), (crop[0], crop[1]), resample)


def _steps_of_processor(settings: dict[str, Any]) -> tuple[Framing, Any, Any]:
    short = settings["size"].get("shortest_edge")
    resize = short or (settings["size"]["width"], settings["size"]["height"])
    crop = (
        (settings["crop_size"]["width"], settings["crop_size"]["height"]) if settings.get("do_center_crop") else resize
    )
    if short and settings.get("crop_pct"):  # ConvNeXt's, which ResNets use too
        resize, crop = int(short / settings["crop_pct"]) if short < 384 else (short, short), (short, short)
    mean, std = (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize") else (0.0, 1.0)
    return Framing(resize, crop, int(settings["resample"]), rounds_down=True), mean, std
