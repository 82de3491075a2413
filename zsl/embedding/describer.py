"""Turning what is said of classes into the vision-language model's vectors."""

from dataclasses import replace

import numpy as np

from features.cache import user_cache
from features.errors import ZslError
from zsl.data.catalogue import Catalogue
from zsl.data.class_texts import phrase
from zsl.data.everyday import EVERYDAY_TEXTS
from zsl.embedding.embedder import Embedder
from zsl.options import AUTO
from zsl.registry import FAST, VLM
from zsl.storage.text_vectors import remembered_vectors

MAX_PHRASES = 2000  # Each takes about a twentieth of a second on a CPU.


def described(
    catalogue: Catalogue, embedder: Embedder, prompt: str, device: str, among: Catalogue | None = None
) -> Catalogue:
    """With a vector for each text that lacks one, if there is such a model. The classes are to join those `among`."""
    if VLM not in embedder.models:
        return catalogue
    texts = (among.with_classes(among.classes | catalogue.classes) if among else catalogue).texts(prompt)
    unread = {
        (name, place): text
        for name, each in catalogue.classes.items()
        for place, text in enumerate(texts[name])
        if text and (each.text_vectors is None or np.isnan(each.text_vectors[place, 0]))
    }
    lacks_phrases = catalogue.phrases is None or np.isnan(catalogue.phrases).any()
    phrases = [phrase(each) or "?" for each in catalogue.attributes if lacks_phrases] * (
        len(catalogue.attributes) <= MAX_PHRASES
    )
    everyday = list(EVERYDAY_TEXTS) if catalogue.everyday is None else []
    found = unit_vectors(embedder, [*everyday, *unread.values(), *phrases], device)
    vectors, catalogue = (
        found[len(everyday) :],
        replace(catalogue, everyday=found[: len(everyday)]) if everyday else catalogue,
    )
    width = vectors.shape[1]
    none = np.full((3, width), np.nan, np.float32)
    classes = {
        name: replace(each, text_vectors=none) if each.text_vectors is None else each
        for name, each in catalogue.classes.items()
    }
    for (name, place), vector in zip(unread, vectors, strict=False):
        own = np.array(classes[name].text_vectors)
        own[place], classes[name] = vector, replace(classes[name], text_vectors=own)
    of_phrases = vectors[len(unread) :] if phrases else np.zeros((len(catalogue.attributes), width), np.float32)
    return replace(catalogue, classes=classes, phrases=of_phrases if lacks_phrases else catalogue.phrases)


def unit_vectors(embedder: Embedder, texts: list[str], device: str) -> np.ndarray:
    """Returns (n_text, n_vlm)."""

    def embed(new: list[str]) -> np.ndarray:
        from features.texts import embed_texts

        return embed_texts(embedder.backbone(VLM), new, device, precision)

    if not texts:
        return np.zeros((0, embedder.widths[VLM]), np.float32)
    precision = AUTO if embedder.text_precision == FAST else embedder.text_precision
    found = remembered_vectors(user_cache() / "texts", f"{embedder.models[VLM].key}-{precision}", texts, embed)
    if (width := embedder.widths.get(VLM, found.shape[1])) != found.shape[1]:
        raise ZslError(
            f'The column {VLM} has {width} numbers per photo, and "{embedder.models[VLM].name}" gives '
            f"{found.shape[1]}. Give `--vlm` the model that made the column, or use `--vlm none`."
        )
    return found / np.linalg.norm(found, axis=1, keepdims=True)
