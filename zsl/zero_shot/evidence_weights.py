"""Learning what each kind of evidence counts for, by the prototype loss on folds of the seen classes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from zsl.prototypes import prototype_loss
from zsl.sampling import spread
from zsl.zero_shot.calibration import FittedFold
from zsl.zero_shot.fusion import START, FusedEncoder

# Both pulls are divided by the number of seen classes: toward `START`, and of a kind's two weights toward each other.
PULL, TIE = 0.3, 3.0
OFFSET_FREEDOM, BARRIER = 100, 100
MAX_PHOTOS, MAX_CLASSES = 2000, 600  # of each group, over all folds; and in a fold
STEPS = 60


class Problem(NamedTuple):
    """A fold's test photos of one group, the seen or the held-out classes."""

    evidence: Tensor  # (n_class, n_photo, n_kind)
    share: Tensor  # (n_class,), how far each class rests on photos
    labels: Tensor  # (n_photo,)

    def scores(self, weights: Tensor) -> Tensor:
        """weights: (2, n_kind). Returns (n_photo, n_class)."""
        by_class = weights[0].lerp(weights[1], self.share[:, None])
        return (self.evidence @ by_class[:, :, None])[..., 0].T


def learn_weights(folds: Sequence[FittedFold], n_seen: float) -> Tensor:
    """Returns (2, n_kind), as `FusedEncoder.weights`. Seen and held-out photos count for half each."""
    is_tested = [any((fold.classifier.seen[fold.labels] == seen).any() for fold in folds) for seen in (False, True)]
    pairs = [_problems(fold, MAX_PHOTOS // len(folds), is_tested) for fold in folds]
    groups = [[problem for problem in group if len(problem.labels)] for group in zip(*pairs, strict=True)]
    device = folds[0].labels.device
    start = torch.tensor([[weight or 0.0 for weight in each] for each in START.values()], device=device).T
    is_free = torch.tensor([[weight is not None for weight in each] for each in START.values()], device=device).T
    is_offset = torch.tensor([kind == "offset" for kind in START], device=device)
    change = torch.zeros_like(start, memory_format=torch.contiguous_format).requires_grad_()
    optimiser = torch.optim.LBFGS([change], max_iter=STEPS, tolerance_change=1e-5, line_search_fn="strong_wolfe")
    steps = is_free * torch.where(is_offset, OFFSET_FREEDOM**0.5, 1)

    def loss() -> Tensor:
        optimiser.zero_grad()
        weights = start + change * steps
        gaps = (weights[0] - weights[1]) * (is_free.all(0) & ~is_offset)
        total = (PULL * change.square().sum() + TIE * gaps.square().sum()) / n_seen
        # A few wrong labels must not teach that a class's own photos speak against it.
        total = total + BARRIER * (-weights[1, -2:].sum()).relu().square()
        for group in filter(None, groups):
            losses = [prototype_loss(problem.scores(weights), problem.labels) for problem in group]
            total = total + torch.stack(losses).mean() / sum(is_tested)
        total.backward()
        return total

    optimiser.step(loss)
    return (start + change * steps).detach()


def _problems(fold: FittedFold, max_photos: int, is_tested: list[bool]) -> list[Problem]:
    """Of the held-out classes, then of the seen ones.

    A group whose photos are never tested does not compete, since nothing would keep its scores from falling.
    """
    classifier, encoder = fold.classifier, fold.classifier.encoder
    assert isinstance(encoder, FusedEncoder)
    competes = torch.where(classifier.seen, is_tested[1], is_tested[0])
    classes = spread(competes.nonzero()[:, 0], MAX_CLASSES)
    terms = encoder.described_terms(classifier.attributes[classes])
    terms += encoder.photo_terms(classifier.means[classes], classifier.n_photos[classes])
    problems = []
    for seen in (False, True):
        is_chosen = torch.isin(fold.labels, classes) & (classifier.seen[fold.labels] == seen)
        rows = spread(is_chosen.nonzero()[:, 0], max_photos)
        views = fold.embeddings[rows] / encoder.lengths
        evidence = torch.stack([term.scores(views).T for term in terms], -1)
        problems.append(
            Problem(evidence, classifier.photo_share[classes], torch.searchsorted(classes, fold.labels[rows]))
        )
    return problems
