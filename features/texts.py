"""Texts' vectors in the space of a vision-language model's photos."""

import string
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from features.backbones import Backbone
from features.backbones.files import TOKENIZER, TOKENIZER_CONFIG
from features.backbones.layers import choose_arithmetic, tuned
from features.hardware import choose_device, choose_precision
from features.progress import progress_bar
from features.store import batched

TEXTS_PER_BATCH = 16
SIGLIP_TOKENS, CLIP_TOKENS = 64, 77  # unless the configuration says otherwise
NO_PUNCTUATION = str.maketrans("", "", string.punctuation)

Tokenize = Callable[[list[str]], Tensor]  # returns (batch, n_token)


def embed_texts(vlm: Backbone, texts: Sequence[str], device: str) -> np.ndarray:
    """Returns (n_text, dim) in float32, not normalised. What does not fit the model's 64 or 77 tokens is cut off."""
    embed = _load(vlm, device)
    distinct = sorted(set(texts), key=lambda text: (len(text), text)) or [""]
    found = []
    with progress_bar(len(distinct), "Embedding", "texts") as bar:
        for batch in batched(distinct, TEXTS_PER_BATCH):
            found.append(embed(batch))
            bar.update(len(batch))
    rows = {text: row for row, text in enumerate(distinct)}
    return np.concatenate(found)[[rows[text] for text in texts]]


@lru_cache(maxsize=1)
def _load(vlm: Backbone, device_name: str) -> Callable[[list[str]], np.ndarray]:
    device = choose_device(device_name)
    # fp16 can overflow, and the GPUs that lack bf16 are quick enough in fp32 for a catalogue's texts.
    arithmetic = choose_arithmetic("fp32" if choose_precision("auto", device) == torch.float16 else "auto", device)
    in_bf16 = arithmetic.dtype == torch.bfloat16
    with vlm.loading("a text"):
        tokenize = _tokenizer(vlm)
    tower = tuned(vlm.load_text(), device, arithmetic)

    @torch.inference_mode()
    def embed(texts: list[str]) -> np.ndarray:
        # A tokenizer that belongs to another model shows only now.
        with vlm.loading("a text"), torch.autocast(device.type, torch.bfloat16, enabled=in_bf16):
            return tower(tokenize(texts).to(device)).float().cpu().numpy()

    return embed


def _tokenizer(vlm: Backbone) -> Tokenize:
    config = vlm.settings()
    is_clip = config["model_type"] == "clip"
    length = config.get("text_config", {}).get("max_position_embeddings", CLIP_TOKENS if is_clip else SIGLIP_TOKENS)
    if is_clip or not (vlm.folder / TOKENIZER).exists():
        return _transformers_tokenizer(vlm, length, is_clip)
    tokenizer, settings = Tokenizer.from_file(str(vlm.folder / TOKENIZER)), vlm.settings(TOKENIZER_CONFIG)
    pad = settings["pad_token"] if isinstance(settings["pad_token"], str) else settings["pad_token"]["content"]
    tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id(pad), pad_token=pad)
    tokenizer.enable_truncation(length)
    is_first_siglip = settings.get("tokenizer_class") == "SiglipTokenizer"

    def as_in_training(text: str) -> str:
        return " ".join(text.lower().translate(NO_PUNCTUATION).split()) if is_first_siglip else text.lower()

    return lambda texts: torch.tensor([tokenizer.encode(as_in_training(text)).ids for text in texts], device="cpu")


def _transformers_tokenizer(vlm: Backbone, length: int, is_clip: bool) -> Tokenize:
    from transformers import AutoTokenizer

    from features.backbones.transformers import quietly

    with quietly():
        tokenizer = AutoTokenizer.from_pretrained(vlm.folder, trust_remote_code=False, padding_side="right")
    # CLIP's tokens see only those before them, so its padding changes nothing.
    options = {"padding": "longest" if is_clip else "max_length", "truncation": True, "max_length": length}
    return lambda texts: tokenizer([text.lower() for text in texts], return_tensors="pt", **options)["input_ids"]
