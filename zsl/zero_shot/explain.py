"""Which columns of the sheet speak for one class against another."""

from collections.abc import Sequence

import torch
from torch import Tensor

from zsl.zero_shot.classifier import Classifier


def column_weights(
    classifier: Classifier, embeddings: Tensor, winner: int, rival: int, columns: Sequence[list[int]]
) -> Tensor:
    """How much of the winner's lead goes when the two classes swap their values in a column.

    embeddings: (n_photo, dim). columns: the places of each in a class's attributes. Returns (n_photo, n_column).
    """
    ours, theirs = classifier.attributes[winner], classifier.attributes[rival]
    swapped = torch.zeros(1 + len(columns), len(ours), dtype=torch.bool, device=ours.device)
    for row, places in enumerate(columns, start=1):
        swapped[row, places] = True
    variants = classifier.without_photos(torch.cat([theirs.where(swapped, ours), ours.where(swapped, theirs)]))
    as_winner, as_rival = variants.scores(embeddings).chunk(2, dim=1)
    leads = as_winner - as_rival
    return leads[:, :1] - leads[:, 1:]
