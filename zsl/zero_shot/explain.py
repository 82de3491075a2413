"""What speaks for one class against another, in the model that answered."""

from collections.abc import Sequence

import torch
from torch import Tensor

from zsl.zero_shot.classifier import Classifier


def evidence_weights(
    classifier: Classifier, embeddings: Tensor, winner: int, rival: int, parts: Sequence[list[int]]
) -> Tensor:
    """How much of the winner's lead goes when the two classes swap a part of their descriptions, or their photos.

    embeddings: (n_photo, dim). parts: the places of each in a description. Returns (n_photo, n_part + 1).
    """
    ours, theirs = classifier.descriptions[winner], classifier.descriptions[rival]
    swapped = torch.zeros(len(parts) + 2, len(ours), dtype=torch.bool, device=ours.device)
    for row, places in enumerate(parts, start=1):
        swapped[row, places] = True
    owners = [winner] * (len(parts) + 1) + [rival] * (len(parts) + 2) + [winner]
    variants = classifier.variants(torch.cat([theirs.where(swapped, ours), ours.where(swapped, theirs)]), owners)
    as_winner, as_rival = variants.scores(embeddings).chunk(2, dim=1)
    leads = as_winner - as_rival
    return leads[:, :1] - leads[:, 1:]
