"""The towers of SigLIP, and of SigLIP 2 at a fixed size, computed without `transformers`."""

from typing import Any, cast

import torch
from torch import Tensor, nn

from features.backbones import ENOUGH_DETAIL, GELUS, Backbone, Network, is_plain_siglip
from features.backbones.blocks import Block, Names, Patches, Transformer, Weights
from features.backbones.framing import Framing

# A configuration leaves out what equals these.
DEFAULTS = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
}
RESTING_LENGTH = 20  # times that of a text's median token
MIDDLE_DEPTH = 2 / 3
NAMES = Names(
    attention_norm="layer_norm1",
    query="self_attn.q_proj",
    key="self_attn.k_proj",
    value="self_attn.v_proj",
    output="self_attn.out_proj",
    mlp_norm="layer_norm2",
)


def load(backbone: Backbone) -> Network:
    weights, settings = _tower(backbone, "vision"), backbone.preprocessing()
    side = weights.config.get("image_size", 224)
    if not is_plain_siglip(weights.config, settings):
        from features.backbones import towers

        return towers.load(backbone)
    module = (WithMiddle if backbone.middle else VisionTower)(weights, side, settings)
    return Network(Framing((side, side), (side, side), settings["resample"]), module, ENOUGH_DETAIL * side)


def load_text(backbone: Backbone) -> nn.Module:
    weights = _tower(backbone, "text")
    if weights.config["hidden_act"] not in GELUS:
        from features.backbones import towers

        return towers.load_text(backbone)
    return TextTower(weights)


def _tower(backbone: Backbone, name: str) -> Weights:
    config = DEFAULTS | backbone.settings().get(f"{name}_config", {})
    return Weights(backbone.weights(), config).under(f"{name}_model")


class AttentionPool(nn.Module):
    """One learnt query attends to all tokens.

    The query is fixed, so it is multiplied into the keys' weights, and tokens are averaged before they become
    values. No token passes through a full layer.
    """

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        heads = weights.config["num_attention_heads"]
        to_query, to_key, to_value = weights["attention.in_proj_weight"].unflatten(0, (3, heads, -1))
        query_bias, _, value_bias = weights["attention.in_proj_bias"].unflatten(0, (3, heads, -1))
        query = to_query @ weights["probe"].flatten() + query_bias
        self.probes = nn.Parameter(torch.einsum("hk,hkd->hd", query, to_key) / query.shape[1] ** 0.5)
        self.to_value, self.value_bias = nn.Parameter(to_value.clone()), nn.Parameter(value_bias.clone())
        self.output = weights.dense("attention.out_proj")
        self.mlp_norm = weights.norm("layernorm")
        self.expand, self.reduce = weights.dense("mlp.fc1", gelu=True), weights.dense("mlp.fc2")

    def forward(self, tokens: Tensor) -> Tensor:
        """tokens: (batch, n_token, dim). Returns (batch, dim)."""
        with torch.autocast(tokens.device.type, enabled=False):
            means = (self.probes @ tokens.transpose(1, 2)).softmax(-1) @ tokens
            values = torch.einsum("bhd,hkd->bhk", means, self.to_value) + self.value_bias
        pooled = self.output(values.flatten(1)).float()
        return self.reduce(self.expand(self.mlp_norm(pooled)), pooled)


class VisionTower(nn.Module):
    def __init__(self, weights: Weights, side: int, preprocessing: dict[str, Any]) -> None:
        super().__init__()
        positions = weights["embeddings.position_embedding.weight"][None]
        self.patches = Patches(weights.under("embeddings.patch_embedding"), positions, (side, side), preprocessing)
        self.transformer = Transformer(weights.under("encoder.layers"), NAMES, weights.norm("post_layernorm"))
        self.pool = AttentionPool(weights.under("head"))

    def forward(self, pixels: Tensor) -> Tensor:
        """pixels: (batch, 3, side, side), from 0 to 255. Returns (batch, dim)."""
        return self.pool(self.transformer(self.patches(pixels)))


class WithMiddle(VisionTower):
    """After its own vector, it gives the mean patch of a middle block, in which the picture's centre counts most."""

    def __init__(self, weights: Weights, side: int, preprocessing: dict[str, Any]) -> None:
        super().__init__(weights, side, preprocessing)
        _, dim, _, n_across = self.patches.positions.shape
        window = torch.sin((torch.arange(n_across, device="cpu") + 0.5) * torch.pi / n_across) ** 2
        self.shares = nn.Parameter(torch.outer(window, window).flatten()[:, None] / window.sum() ** 2)
        # A few tokens are far longer than the rest, and would drown them.
        self.same_length = nn.LayerNorm(dim, elementwise_affine=False)

    def forward(self, pixels: Tensor) -> Tensor:
        """Returns (batch, 2 dim)."""
        tokens, depth = self.patches(pixels), round(MIDDLE_DEPTH * len(self.transformer.blocks))
        for block in list(self.transformer.blocks)[:depth]:
            tokens = block(tokens)
        middle = (self.shares * self.same_length(tokens.float())).sum(1)
        return torch.cat([self.pool(self.transformer(tokens, depth)), middle], -1)


class TextTower(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        # Most of the model. It stays in its file, from which only the rows of the tokens in use are read.
        self.vocabulary = weights.tensors[f"{weights.prefix}embeddings.token_embedding.weight"]
        self.positions = nn.Parameter(weights["embeddings.position_embedding.weight"])
        norm = weights.norm("final_layer_norm")
        self.transformer = Transformer(weights.under("encoder.layers"), NAMES, norm, keep=slice(-1, None))
        self.head, self.is_sparing = weights.dense("head"), False

    def forward(self, tokens: Tensor) -> Tensor:
        """tokens: (batch, n_token). The model was trained to attend to the padding, and to pool its last token."""
        words = self.vocabulary[tokens.cpu()].to(self.positions)
        return self.head((self._sparing if self.is_sparing else self.transformer)(words + self.positions)[:, 0])

    def quicken(self) -> list[nn.Module]:
        """Spare the resting tokens from now on. Returns the layer that makes them, which 8 bits would spoil."""
        self.is_sparing = True
        return [cast(Block, self.transformer.blocks[0]).reduce]

    def _sparing(self, tokens: Tensor) -> Tensor:
        """The first block makes one token in six so long that the others hardly turn it. Those are left as they are."""
        first, *middle, last = cast(list[Block], self.transformer.blocks)
        lengths = (tokens := first(tokens)).norm(dim=-1)
        moves = lengths < RESTING_LENGTH * lengths.median(1, keepdim=True).values
        for block in middle:
            tokens[moves] = block.update(tokens[moves], block.attend(tokens)[moves])
        return self.transformer.norm(last(tokens, self.transformer.keep))
