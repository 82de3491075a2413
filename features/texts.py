"""Texts' vectors in the space of a vision-language model's photos."""

import string
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import cast

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from features.backbones import Backbone
from features.backbones.files import TOKENIZER, TOKENIZER_CONFIG
from features.backbones.layers import choose_arithmetic, tuned
from features.backbones.siglip import TextTower
from features.hardware import PRECISIONS, choose_device, choose_precision, device_lock
from features.store import batched
from features.threads import in_threads

TEXTS_PER_BATCH = 16
SIGLIP_TOKENS, CLIP_TOKENS = 64, 77  # unless the configuration says otherwise
NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_loading = threading.Lock()

Tokenize = Callable[[list[str]], Tensor]  # returns (batch, n_token)


def embed_texts(vlm: Backbone, texts: Sequence[str], device: str, precision: str = "auto") -> np.ndarray:
    """Returns (n_text, dim) in float32, not normalised. What does not fit the model's 64 or 77 tokens is cut off.

    Unless a precision is named, SigLIP takes short cuts on a CPU. No vector depends on the other texts.
    """
    chosen = choose_device(device)
    with _loading:
        embed = _load(vlm, chosen, precision)
    distinct = sorted(set(texts), key=lambda text: (len(text), text)) or [""]
    batches = list(batched(distinct, TEXTS_PER_BATCH))
    n_thread = min(torch.get_num_threads(), len(batches)) if chosen.type == "cpu" else 1
    found = in_threads(embed, batches, n_thread) if n_thread > 1 else map(embed, batches)
    rows = {text: row for row, text in enumerate(distinct)}
    return np.concatenate(list(found))[[rows[text] for text in texts]]


@lru_cache(maxsize=1)
def _load(vlm: Backbone, device: torch.device, precision: str) -> Callable[[list[str]], np.ndarray]:
    with vlm.loading("a text"):
        tokenize = _tokenizer(vlm)
    tower = vlm.load_text()
    is_quick = precision not in PRECISIONS and device.type == "cpu" and _may_be_quickened(tower)
    # fp16 can overflow, and the GPUs that lack bf16 are quick enough in fp32 for a catalogue's texts.
    precision = "fp32" if choose_precision(precision, device) == torch.float16 else precision
    arithmetic = choose_arithmetic(precision, device, may_use_int8=is_quick)
    in_bf16 = arithmetic.dtype == torch.bfloat16
    with device_lock(device):
        tuned(tower, device, arithmetic, kept=cast(TextTower, tower).quicken() if is_quick else [])

    @torch.inference_mode()
    def embed(texts: list[str]) -> np.ndarray:
        # A tokenizer that belongs to another model shows only now.
        with vlm.loading("a text"):
            with _loading:  # Those of `transformers` serve one thread at a time.
                tokens = tokenize(texts)
            with device_lock(device), torch.autocast(device.type, torch.bfloat16, enabled=in_bf16):
                return tower(tokens.to(device)).float().cpu().numpy()

    return embed


def _may_be_quickened(tower: nn.Module) -> bool:
    """A shallow tower is quick as it is."""
    return isinstance(tower, TextTower) and len(tower.transformer.blocks) > 2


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
