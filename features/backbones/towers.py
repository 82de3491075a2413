"""One tower of a CLIP or SigLIP model, run by `transformers`."""

from functools import partial
from typing import Any

import torch
import transformers
from PIL import Image, ImageOps
from torch import Tensor, nn

from features.backbones import Backbone, Network
from features.backbones.transformers import load_processor, pixels_of, quietly

CLASSES = {"clip": "CLIP{}ModelWithProjection", "siglip": "Siglip{}Model", "siglip2": "Siglip2{}Model"}


def load(backbone: Backbone) -> Network:
    processor, model = load_processor(backbone), _load_tower(backbone, "vision")
    if backbone.settings()["model_type"] == "siglip2":
        return Network(partial(patches_of, processor, backbone.mirrored), FlexibleTower(model), mirror_axis=1)
    return Network(partial(pixels_of, processor), Tower(model))


def load_text(backbone: Backbone) -> nn.Module:
    return Tower(_load_tower(backbone, "text"))


def _load_tower(backbone: Backbone, name: str) -> nn.Module:
    with quietly():
        whole = transformers.AutoConfig.from_pretrained(backbone.folder, trust_remote_code=False)
        config = getattr(whole, f"{name}_config")
        if whole.model_type == "clip":
            config.projection_dim = whole.projection_dim  # The towers' own values are often stale.
        model, report = getattr(transformers, CLASSES[whole.model_type].format(name.title())).from_pretrained(
            backbone.folder, config=config, use_safetensors=True, dtype=torch.float32, output_loading_info=True
        )
    if report["missing_keys"]:
        raise KeyError(min(report["missing_keys"]))
    return model


class Tower(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Tensor) -> Tensor:
        """inputs: pixels (batch, 3, height, width) or tokens (batch, n_token). Returns (batch, dim)."""
        output = self.model(inputs)
        return next(output[name] for name in ("image_embeds", "text_embeds", "pooler_output") if name in output)


def patches_of(processor: Any, mirrored: bool, picture: Image.Image) -> Tensor:
    """Returns (n_view, n_patch, patch_dim + 3): each patch, whether it is no padding, and the grid's two sides."""
    inputs = processor([picture, ImageOps.mirror(picture)] if mirrored else [picture], return_tensors="pt")
    patches, mask = inputs["pixel_values"], inputs["pixel_attention_mask"]
    return torch.cat([patches, mask[..., None], inputs["spatial_shapes"][:, None].expand(*mask.shape, 2)], dim=-1)


class FlexibleTower(Tower):
    """SigLIP 2's NaFlex, which cuts each photo into a grid of its own shape."""

    def forward(self, inputs: Tensor) -> Tensor:
        """inputs: a batch of `patches_of`, of which the first view is read. Returns (batch, dim)."""
        patches, mask, sides = inputs[:, 0, :, :-3], inputs[:, 0, :, -3], inputs[:, 0, 0, -2:]
        return self.model(patches, pixel_attention_mask=mask.long(), spatial_shapes=sides.long()).pooler_output
