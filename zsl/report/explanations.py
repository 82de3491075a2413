"""An answer's reasons, in the sheet's words."""

from collections import defaultdict

import numpy as np
from torch import Tensor

from zsl.data.sheets.attributes import Attribute, columns_of, wording
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.explain import column_weights

MAX_REASONS = 4


def explain(
    classifier: Classifier, attributes: list[Attribute], names: list[str], embeddings: Tensor, pairs: Tensor
) -> list[str]:
    """One text per photo, with a reason on each line. embeddings: (n_photo, dim). pairs: (n_photo, 2)."""
    photos = defaultdict(list)
    for row, pair in enumerate(pairs.tolist()):
        photos[tuple(pair)].append(row)
    texts = [""] * len(pairs)
    columns = columns_of(attributes)
    for (winner, rival), rows in photos.items():
        ours, theirs = classifier.attributes[[winner, rival]].cpu().numpy()
        differing = {title: at for title, at in columns.items() if np.abs(ours[at] - theirs[at]).sum() > 0}
        weights = column_weights(classifier, embeddings[rows], winner, rival, list(differing.values()))
        reasons = [
            f"{title}: {wording(attributes, ours, at)} ({names[rival]}: {wording(attributes, theirs, at)})"
            for title, at in differing.items()
        ]
        order = weights.argsort(descending=True)[:, :MAX_REASONS]
        for row, best, helps in zip(rows, order.tolist(), (weights > 0).sum(1).tolist(), strict=True):
            lines = [reasons[index] for index in best[:helps]]
            texts[row] = "\n".join(lines) or f"No attribute speaks for it against {names[rival]}."
    return texts
