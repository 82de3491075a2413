"""DINOv2's class token, computed without `transformers`.

The default backbone is written out because importing `transformers` takes seconds, and because knowing
that only the class token is wanted saves most of the last block.
"""

from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from features.backbones import Backbone, Network
from features.backbones.files import PREPROCESSOR, WEIGHTS
from features.backbones.layers import Dense

# A large JPEG is decoded to no less than this many times the size that the model sees.
ENOUGH_DETAIL = 2
# The fast form sees the same crop at this share of the side. At 12 / 16 it loses over a point on validation folds.
FAST_SIDE = 13 / 16

Layer = TypeVar("Layer", bound=nn.Module)


def load(backbone: Backbone) -> Network:
    settings, weights = backbone.settings(PREPROCESSOR), load_file(backbone.folder / WEIGHTS)
    steps = ("do_resize", "do_center_crop", "do_rescale", "do_normalize")
    crops_as_meta_does = all(map(settings.get, steps)) and "shortest_edge" in settings["size"]
    if not (crops_as_meta_does and "encoder.layer.0.attention.attention.query.bias" in weights):
        from features.backbones import transformers

        if backbone.fast:
            raise ValueError("`--precision fast` needs DINOv2's own preprocessing and layers.")
        return transformers.load(backbone)  # a variant, such as a fine-tuned classifier
    config, short, crop = backbone.settings(), settings["size"]["shortest_edge"], settings["crop_size"]["height"]
    if backbone.fast:
        smaller = config["patch_size"] * round(FAST_SIDE * crop / config["patch_size"])
        short, crop = short * smaller // crop, smaller
    module = Dinov2(weights, config, crop, settings["image_mean"], settings["image_std"])
    return Network(
        partial(prepare, short=short, crop=crop, resample=settings["resample"]), module, ENOUGH_DETAIL * short
    )


def prepare(picture: Image.Image, short: int, crop: int, resample: int) -> Tensor:
    """Resize the short side and crop the centre. Returns bytes (3, crop, crop), which are quick to pass to a GPU."""
    width, height = (side * short // min(picture.size) for side in picture.size)
    # Rounded as in DINOv2's own evaluation; a crop that is one pixel off can move a vector to cosine 0.98.
    left, top = round((width - crop) / 2), round((height - crop) / 2)
    picture = picture.resize((width, height), resample).crop((left, top, left + crop, top + crop))
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1)


def _holding(layer: Layer, weights: dict[str, Tensor], name: str) -> Layer:
    layer.load_state_dict({part: weights[f"{name}.{part}"].float() for part in ("weight", "bias")}, assign=True)
    return layer


def _norm(weights: dict[str, Tensor], name: str, config: dict[str, Any]) -> nn.LayerNorm:
    return _holding(nn.LayerNorm(config["hidden_size"], config["layer_norm_eps"]), weights, name)


def _dense(weights: dict[str, Tensor], *names: str, gelu: bool = False, scale: str | None = None) -> Dense:
    """Several layers of one input become one."""
    weight, bias = (torch.cat([weights[f"{name}.{part}"] for name in names]).float() for part in ("weight", "bias"))
    return Dense(weight, bias, gelu, weights[f"{scale}.lambda1"].float() if scale else None)


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """All (batch, n_head, n_token, head_dim). On a CPU, attention is faster in fp32 than in bf16."""
    if query.device.type != "cpu":
        return functional.scaled_dot_product_attention(query, key, value)
    with torch.autocast("cpu", enabled=False):
        return functional.scaled_dot_product_attention(query.float(), key.float(), value.float())


class Block(nn.Module):
    def __init__(self, weights: dict[str, Tensor], name: str, config: dict[str, Any]) -> None:
        super().__init__()
        self.heads = config["num_attention_heads"]
        self.attention_norm = _norm(weights, f"{name}.norm1", config)
        self.query = _dense(weights, f"{name}.attention.attention.query")
        self.key_and_value = _dense(weights, f"{name}.attention.attention.key", f"{name}.attention.attention.value")
        self.output = _dense(weights, f"{name}.attention.output.dense", scale=f"{name}.layer_scale1")
        self.mlp_norm = _norm(weights, f"{name}.norm2", config)
        self.expand = _dense(weights, f"{name}.mlp.fc1", gelu=True)
        self.reduce = _dense(weights, f"{name}.mlp.fc2", scale=f"{name}.layer_scale2")

    def forward(self, tokens: Tensor, keep: int | None) -> Tensor:
        """tokens: (batch, n_token, dim). Returns the first `keep` of them, updated."""
        normed = self.attention_norm(tokens)
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(normed[:, :keep]), *self.key_and_value(normed).chunk(2, -1))
        )
        tokens = self.output(_attend(query, key, value).transpose(1, 2).flatten(2), tokens[:, :keep])
        return self.reduce(self.expand(self.mlp_norm(tokens)), tokens)


class Dinov2(nn.Module):
    def __init__(
        self, weights: dict[str, Tensor], config: dict[str, Any], size: int, mean: list[float], std: list[float]
    ) -> None:
        super().__init__()
        self.mean, self.std = (
            nn.Parameter(255 * torch.tensor(each, device="cpu")[:, None, None]) for each in (mean, std)
        )
        dim, patch = config["hidden_size"], config["patch_size"]
        patches = nn.Conv2d(3, dim, patch, stride=patch, device="meta")
        self.patches = _holding(patches, weights, "embeddings.patch_embeddings.projection")
        positions = weights["embeddings.position_embeddings"].float()
        side = round((positions.shape[1] - 1) ** 0.5)
        grid = positions[:, 1:].unflatten(1, (side, side)).permute(0, 3, 1, 2)
        self.positions = nn.Parameter(functional.interpolate(grid, size=size // patch, mode="bicubic"))
        self.class_token = nn.Parameter(weights["embeddings.cls_token"] + positions[:, :1])
        layers = range(config["num_hidden_layers"])
        self.blocks = nn.ModuleList(Block(weights, f"encoder.layer.{layer}", config) for layer in layers)
        self.norm = _norm(weights, "layernorm", config)

    def forward(self, pixels: Tensor) -> Tensor:
        """pixels: (batch, 3, size, size), from 0 to 255. Returns (batch, dim)."""
        # Rounding the pixels costs more accuracy than any later step, and saves no time.
        with torch.autocast(pixels.device.type, enabled=False):
            patches = (self.patches((pixels - self.mean) / self.std) + self.positions).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.class_token.expand(len(pixels), -1, -1), patches], dim=1)
        for block in self.blocks:
            tokens = block(tokens, keep=1 if block is self.blocks[-1] else None)
        return self.norm(tokens[:, 0])
