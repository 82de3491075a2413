"""An answer's reasons, in words. They say what is known of the classes, not what the photo shows."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from zsl.data.sheets.attributes import Attribute, columns_of, wording
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.explain import evidence_weights
from zsl.zero_shot.wording import TEXTS

MAX_REASONS = 4
MIN_SHARE = 0.05  # of the strongest reason's weight
BY_PHOTOS, BY_BATCH = "its photos look more like this one", "the other photos of this batch point to it"
BY_PILE = "the unlabelled photos that seem to be its own look more like this one"


def explain(
    classifier: Classifier,
    attributes: list[Attribute],
    names: list[str],
    embeddings: Tensor,
    pairs: Tensor,
    of_batch: Tensor,
) -> list[str]:
    """One text per photo, with a reason on each line, the strongest first.

    embeddings: (n_photo, dim). pairs: (n_photo, 2). of_batch: (n_photo,), the lead that transduction added.
    """
    photos = defaultdict(list)
    for row, pair in enumerate(pairs.tolist()):
        photos[tuple(pair)].append(row)
    texts = [""] * len(pairs)
    for (winner, rival), rows in photos.items():
        parts = _differences(classifier.descriptions[[winner, rival]].cpu().numpy(), attributes, names[rival])
        weights = evidence_weights(classifier, embeddings[rows], winner, rival, list(parts.values()))
        weights = torch.cat([weights, 2 * of_batch[rows, None]], 1)  # A swap counts a lead twice.
        by_photos = BY_PHOTOS if classifier.seen[winner] else f"it looks unlike the photos of {names[rival]}"
        by_photos = BY_PILE if classifier.has_met_a_pile and not classifier.seen[winner] else by_photos
        reasons, best = [*parts, by_photos, BY_BATCH], weights.topk(min(MAX_REASONS, weights.shape[1]))
        counts = (best.values > (MIN_SHARE * best.values[:, :1]).clamp(min=1e-3)).sum(1)
        for row, order, count in zip(rows, best.indices.tolist(), counts.tolist(), strict=True):
            lines = [reasons[index] for index in order[:count]]
            texts[row] = "\n".join(lines) or f"No single fact speaks for it against {names[rival]}."
        if winner == rival:
            for row in rows:
                texts[row] = "It is the only candidate."
    return texts


def with_nearest(text: str, names: Sequence[str], ids: Sequence[str | None]) -> str:
    """With a line for the nearest labelled photo of the winner, and of the runner-up, where they have photos."""
    nearest = dict(zip(names, ids, strict=True))
    return "\n".join([text, *(f"nearest labelled photo of {name}: {id}" for name, id in nearest.items() if id)])


def _differences(pair: np.ndarray, attributes: list[Attribute], rival: str) -> dict[str, list[int]]:
    """The parts in which two descriptions (2, n_attribute + 3 n_vlm) differ: their words and their places."""
    ours, theirs = pair
    parts = {
        f"the sheet says {title}: {wording(attributes, ours, at)} ({rival}: {wording(attributes, theirs, at)})": at
        for title, at in (columns_of(attributes) if len(ours) else {}).items()
        if np.abs(ours[at] - theirs[at]).sum() > 0
    }
    if (n_vlm := (len(ours) - len(attributes)) // len(TEXTS)) > 0:
        prose = len(ours) - n_vlm
        parts["its name fits the photo better"] = list(range(len(attributes), prose))
        parts["its prose fits the photo better"] = list(range(prose, len(ours)))
    return parts
