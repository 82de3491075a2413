"""Image models of the `transformers` library."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from PIL import Image
from torch import Tensor, nn
from transformers import AutoImageProcessor, AutoModel
from transformers.utils import logging

from features.backbones import Backbone, Network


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
    processor = load_processor(backbone)
    with quietly():
        model, report = AutoModel.from_pretrained(
            backbone.folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
    # A classifier's checkpoint has no pooler, and the library then fills one with random numbers.
    pooler_is_trained = not any("pooler" in key for key in report["missing_keys"])
    return Network(partial(pixels_of, processor), Pooled(getattr(model, "vision_model", model), pooler_is_trained))


class Pooled(nn.Module):
    """The model's pooled output; failing that its class token, or the mean of its feature map."""

    def __init__(self, model: nn.Module, use_pooler: bool) -> None:
        super().__init__()
        self.model, self.use_pooler = model, use_pooler

    def forward(self, pixels: Tensor) -> Tensor:
        """pixels: (batch, 3, height, width). Returns (batch, dim)."""
        output = self.model(pixel_values=pixels)
        if self.use_pooler and output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        hidden = output.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))
