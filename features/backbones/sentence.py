"""Text models of the `transformers` library, pooled by the mean over tokens."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

from features.backbones import Backbone
from features.backbones.transformers import quietly
from features.hardware import device_lock
from features.store import batched

MAX_TOKENS = 256
TEXTS_PER_BATCH = 32


class TextEmbedder:
    def __init__(self, backbone: Backbone, device: torch.device) -> None:
        with backbone.loading("a text"), quietly():
            self.tokenizer = AutoTokenizer.from_pretrained(backbone.folder, trust_remote_code=False)
            model = AutoModel.from_pretrained(
                backbone.folder, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
            )
        with device_lock(device):
            self.model, self.device = model.eval().to(device), device

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> list[np.ndarray]:
        """For each text, its unit vector (dim,)."""
        vectors: dict[str, np.ndarray] = {}
        # Texts of like length share a batch, so that little of it is padding.
        for batch in batched(sorted(set(texts), key=lambda text: (len(text), text)), TEXTS_PER_BATCH):
            tokens = self.tokenizer(batch, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
            with device_lock(self.device):
                hidden = self.model(**tokens.to(self.device)).last_hidden_state
                sums = (hidden * tokens["attention_mask"][..., None]).sum(1)
                vectors |= dict(zip(batch, normalize(sums, dim=-1).cpu().numpy(), strict=True))
        return [vectors[text] for text in texts]
