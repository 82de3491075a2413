"""Image models of the `transformers` library."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor, nn
from transformers import AutoImageProcessor, AutoModel
from transformers.utils import logging

from features.backbones import Backbone, Network, is_projected_clip_tower

# What makes a model give its makers' vector. ViT-MAE would hide three patches in four, chosen at random.
ARGUMENTS: dict[str, dict[str, Any]] = {"vit_mae": {"mask_ratio": 0.0}, "data2vec-vision": {"add_pooling_layer": True}}
# Weights that a checkpoint may lack. A classifier's has no pooler, and the library then fills one with random numbers.
OPTIONAL_WEIGHTS = ("pooler", "mask_token", "num_batches_tracked")

Pool = Callable[[nn.Module, Tensor], Tensor]  # a model and pixels (batch, 3, height, width) to (batch, dim)


@contextmanager
def quietly() -> Iterator[None]:
    """The library reports every weight that is left unused. Its settings are the user's, so they are put back."""
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if had_bars:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def load_processor(backbone: Backbone) -> Any:
    with quietly():
        return AutoImageProcessor.from_pretrained(backbone.folder, trust_remote_code=False)


def pixels_of(processor: Any, picture: Image.Image) -> Tensor:
    return processor(picture, return_tensors="pt")["pixel_values"][0]


def load(backbone: Backbone) -> Network:
    config, prepare = backbone.settings(), partial(pixels_of, load_processor(backbone))
    arguments = {} if backbone.plain_pooling else ARGUMENTS.get(config["model_type"], {})
    is_projected = is_projected_clip_tower(config) and not backbone.plain_pooling
    with quietly():
        model, report = (transformers.CLIPVisionModelWithProjection if is_projected else AutoModel).from_pretrained(
            backbone.folder,
            use_safetensors=True,
            trust_remote_code=False,
            dtype=torch.float32,
            output_loading_info=True,
            **arguments,
        )
    missing, pool = report["missing_keys"], None
    if is_projected:
        pool = _projected
    elif (
        hasattr(model, "text_model")
        and hasattr(model, "get_image_features")
        and not (missing or backbone.plain_pooling)
    ):
        pool = _in_shared_space
    elif hasattr(model, "vision_model"):
        model, missing = model.vision_model, [key for key in missing if key.startswith("vision_model.")]
    if lacking := [key for key in missing if not any(part in key for part in OPTIONAL_WEIGHTS)]:
        raise KeyError(min(lacking))
    use_pooler = not any("pooler" in key for key in missing)
    module = Pooled(model, pool or partial(_pooled, use_pooler=use_pooler, is_plain=backbone.plain_pooling))
    with torch.no_grad():  # A model that is no image encoder shows it here, and is refused.
        if module(prepare(Image.new("RGB", (64, 64)))[None]).ndim != 2:
            raise ValueError("It gives no single vector for a photo.")
    return Network(prepare, module)


class Pooled(nn.Module):
    def __init__(self, model: nn.Module, pool: Pool) -> None:
        super().__init__()
        self.model, self.pool = model, pool

    def forward(self, pixels: Tensor) -> Tensor:
        return self.pool(self.model, pixels)


def _projected(model: Any, pixels: Tensor) -> Tensor:
    return model(pixel_values=pixels).image_embeds


def _in_shared_space(model: Any, pixels: Tensor) -> Tensor:
    return model.get_image_features(pixel_values=pixels).pooler_output


def _pooled(model: Any, pixels: Tensor, use_pooler: bool, is_plain: bool) -> Tensor:
    """The model's pooled output; failing that its class token, or the mean of its feature map."""
    output = model(pixel_values=pixels)
    if use_pooler and output.get("pooler_output") is not None:
        return output.pooler_output.flatten(1)
    hidden, kind = output.last_hidden_state, None if is_plain else model.config.model_type
    if kind == "cvt" and output.get("cls_token_value") is not None:
        return output.cls_token_value[:, 0]
    if kind == "ijepa":
        return hidden.mean(1)
    if hidden.ndim == 4:
        return hidden.mean((2, 3))
    if is_plain or any("cls_token" in name or "class_embedding" in name for name, _ in model.named_parameters()):
        return hidden[:, 0]
    raise ValueError("It has neither a pooled output nor a class token.")
