"""The transformer that DINOv2 and both of SigLIP's towers are made of.

It is written out because importing `transformers` takes seconds, because its layers can then be fused, and because
the last block need only update the token that is read.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from features.backbones.layers import Dense
from features.hardware import cpu_has_amx

Size = tuple[int, int]  # height and width

ALL = slice(None)


@dataclass(frozen=True)
class Weights:
    """The part of a checkpoint whose names start with `prefix`, and its configuration."""

    tensors: dict[str, Tensor]
    config: dict[str, Any]
    prefix: str = ""

    def under(self, name: str) -> "Weights":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def __getitem__(self, name: str) -> Tensor:
        """A copy in fp32, which no longer depends on the file."""
        return self.tensors[self.prefix + name].to(torch.float32, copy=True)

    def norm(self, name: str) -> nn.LayerNorm:
        norm = nn.LayerNorm(self.config["hidden_size"], self.config["layer_norm_eps"], device="meta")
        norm.load_state_dict({part: self[f"{name}.{part}"] for part in ("weight", "bias")}, assign=True)
        return norm

    def dense(self, *names: str, gelu: bool = False, scale: str | None = None) -> Dense:
        """Several layers of one input become one. `scale` names factors for the outputs."""
        weight, bias = (
            torch.cat([self.tensors[f"{self.prefix}{name}.{part}"] for name in names]).float()
            for part in ("weight", "bias")
        )
        if scale:
            weight, bias = weight * self[scale][:, None], bias * self[scale]
        return Dense(weight, bias, gelu)


class Names(NamedTuple):
    """What a family's checkpoints call the parts of a block."""

    attention_norm: str
    query: str
    key: str
    value: str
    output: str
    mlp_norm: str
    attention_scale: str | None = None
    mlp_scale: str | None = None


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """All (batch, n_head, n_token, head_dim). On a CPU without AMX, attention is faster in fp32 than in bf16."""
    if query.dtype == torch.float32 or query.device.type != "cpu" or cpu_has_amx():
        return functional.scaled_dot_product_attention(query, key, value)
    with torch.autocast("cpu", enabled=False):
        return functional.scaled_dot_product_attention(query.float(), key.float(), value.float())


class Block(nn.Module):
    def __init__(self, weights: Weights, names: Names) -> None:
        super().__init__()
        self.heads = weights.config["num_attention_heads"]
        self.attention_norm = weights.norm(names.attention_norm)
        self.query_key_value = weights.dense(names.query, names.key, names.value)
        self.output = weights.dense(names.output, scale=names.attention_scale)
        self.mlp_norm = weights.norm(names.mlp_norm)
        self.expand = weights.dense("mlp.fc1", gelu=True)
        self.reduce = weights.dense("mlp.fc2", scale=names.mlp_scale)

    def forward(self, tokens: Tensor, keep: slice = ALL) -> Tensor:
        """tokens: (batch, n_token, dim). Returns those in `keep`, updated."""
        return self.update(tokens[:, keep], self.attend(tokens, keep))

    def attend(self, tokens: Tensor, keep: slice = ALL) -> Tensor:
        """What the tokens in `keep` gather from all: (batch, n_kept, dim)."""
        projected = self.query_key_value(self.attention_norm(tokens))
        query, key, value = projected.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return attend(query[:, :, keep], key, value).transpose(1, 2).flatten(2)

    def update(self, tokens: Tensor, gathered: Tensor) -> Tensor:
        """Both (..., dim). Each token is updated by itself."""
        tokens = self.output(gathered, tokens)
        return self.reduce(self.expand(self.mlp_norm(tokens)), tokens)


class Transformer(nn.Module):
    def __init__(self, layers: Weights, names: Names, norm: nn.LayerNorm, keep: slice = ALL) -> None:
        super().__init__()
        numbers = range(layers.config["num_hidden_layers"])
        self.blocks = nn.ModuleList(Block(layers.under(str(number)), names) for number in numbers)
        self.norm, self.keep = norm, keep

    def forward(self, tokens: Tensor, first: int = 0) -> Tensor:
        """tokens: (batch, n_token, dim). Returns those in `keep`, after the blocks from `first` and the last norm."""
        for block in list(self.blocks)[first:]:
            tokens = block(tokens, self.keep if block is self.blocks[-1] else ALL)
        return self.norm(tokens)


class Patches(nn.Module):
    """Pixels to tokens. `positions` (1, n_position, dim) are for a square grid, and are resized to fit `size`."""

    def __init__(self, projection: Weights, positions: Tensor, size: Size, preprocessing: dict[str, Any]) -> None:
        super().__init__()
        self.mean, self.std = (
            nn.Parameter(255 * torch.tensor(preprocessing[name], device="cpu").reshape(-1, 1, 1))
            for name in ("image_mean", "image_std")
        )
        self.weight, self.bias = nn.Parameter(projection["weight"]), nn.Parameter(projection["bias"])
        self.patch = self.weight.shape[-1]
        grid = positions.unflatten(1, (round(positions.shape[1] ** 0.5), -1)).permute(0, 3, 1, 2)
        self.positions = nn.Parameter(
            functional.interpolate(grid, [side // self.patch for side in size], mode="bicubic")
        )

    def forward(self, pixels: Tensor) -> Tensor:
        """pixels: (batch, 3, height, width), from 0 to 255. Returns (batch, n_patch, dim)."""
        # Rounding the pixels costs more accuracy than any later step, and saves no time.
        with torch.autocast(pixels.device.type, enabled=False):
            patches = functional.conv2d((pixels - self.mean) / self.std, self.weight, self.bias, self.patch)
            return (patches + self.positions).flatten(2).transpose(1, 2)
