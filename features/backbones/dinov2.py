"""DINOv2's class token, computed without `transformers`."""

from typing import Any

import torch
from torch import Tensor, nn

from features.backbones import ENOUGH_DETAIL, Backbone, Network
from features.backbones.blocks import Names, Patches, Size, Transformer, Weights
from features.backbones.files import crop_size
from features.backbones.framing import Framing

SHRUNK_SIDE = 13 / 16  # of the usual crop's

NAMES = Names(
    attention_norm="norm1",
    query="attention.attention.query",
    key="attention.attention.key",
    value="attention.attention.value",
    output="attention.output.dense",
    mlp_norm="norm2",
    attention_scale="layer_scale1.lambda1",
    mlp_scale="layer_scale2.lambda1",
)


def load(backbone: Backbone) -> Network:
    settings, tensors = backbone.preprocessing(), backbone.weights()
    config = {"hidden_act": "gelu"} | backbone.settings()
    steps = ("do_resize", "do_center_crop", "do_rescale", "do_normalize")
    crops_as_meta_does = (
        all(map(settings.get, steps)) and isinstance(settings["size"], dict) and "shortest_edge" in settings["size"]
    )
    if not (crops_as_meta_does and f"encoder.layer.0.{NAMES.query}.bias" in tensors and config["hidden_act"] == "gelu"):
        from features.backbones import transformers

        if backbone.fast:
            raise ValueError("`--precision fast` needs DINOv2's own preprocessing and layers.")
        return transformers.load(backbone)  # a variant, such as a fine-tuned classifier
    short, crop = settings["size"]["shortest_edge"], crop_size(settings)
    crop = crop if backbone.oblong else (crop[0], crop[0])
    if backbone.shrunk:
        patch = int(config["patch_size"])
        height, width = (patch * round(SHRUNK_SIDE * side / patch) for side in crop)
        short, crop = short * height // crop[0], (height, width)
    module = Dinov2(Weights(tensors, config), crop, settings)
    return Network(Framing(short, crop[::-1], settings["resample"]), module, ENOUGH_DETAIL * short)


class Dinov2(nn.Module):
    def __init__(self, weights: Weights, size: Size, preprocessing: dict[str, Any]) -> None:
        super().__init__()
        positions = weights["embeddings.position_embeddings"]
        projection = weights.under("embeddings.patch_embeddings.projection")
        self.patches = Patches(projection, positions[:, 1:], size, preprocessing)
        self.class_token = nn.Parameter(weights["embeddings.cls_token"] + positions[:, :1])
        self.transformer = Transformer(weights.under("encoder.layer"), NAMES, weights.norm("layernorm"), slice(1))

    def forward(self, pixels: Tensor) -> Tensor:
        """pixels: (batch, 3, height, width), from 0 to 255. Returns (batch, dim)."""
        tokens = torch.cat([self.class_token.expand(pixels.shape[0], -1, -1), self.patches(pixels)], dim=1)
        return self.transformer(tokens)[:, 0]
