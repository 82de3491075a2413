"""Which attributes speak for the winner against the runner-up."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from zsl.classifier import Classifier
from zsl.data.attributes import Attribute, columns_of, wording

MOST_REASONS = 4


def explain(
    classifier: Classifier, attributes: list[Attribute], names: list[str], embeddings: Tensor, pairs: Tensor
) -> list[str]:
    """One text per photo, with a reason on each line. embeddings: (n_photo, dim). pairs: (n_photo, 2).

    A column's weight is how much of the winner's lead goes when the two classes swap their values in it.
    """
    photos = defaultdict(list)
    for row, pair in enumerate(pairs.tolist()):
        photos[tuple(pair)].append(row)
    texts = [""] * len(pairs)
    columns = columns_of(attributes)
    for (winner, rival), rows in photos.items():
        ours, theirs = classifier.attributes[winner], classifier.attributes[rival]
        values = ours.cpu().numpy(), theirs.cpu().numpy()
        differing = {title: at for title, at in columns.items() if np.abs(values[0][at] - values[1][at]).sum() > 0}
        swapped = np.zeros((1 + len(differing), len(attributes)), bool)
        for row, at in enumerate(differing.values(), start=1):
            swapped[row, at] = True
        mask = torch.as_tensor(swapped, device=ours.device)
        variants = classifier.without_photos(torch.cat([theirs.where(mask, ours), ours.where(mask, theirs)]))
        as_winner, as_rival = variants.scores(embeddings[rows]).chunk(2, dim=1)
        leads = as_winner - as_rival
        weights, order = (leads[:, :1] - leads[:, 1:]).sort(descending=True)
        reasons = [
            f"{title}: {wording(attributes, values[0], at)} ({names[rival]}: {wording(attributes, values[1], at)})"
            for title, at in differing.items()
        ]
        for row, best, helps in zip(rows, order[:, :MOST_REASONS].tolist(), (weights > 0).sum(1).tolist(), strict=True):
            lines = [reasons[index] for index in best[:helps]]
            texts[row] = "\n".join(lines) or f"No attribute speaks for it against {names[rival]}."
    return texts
