"""Learning what each kind of evidence counts for, by the prototype loss on folds of the seen classes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from zsl.prototypes import prototype_loss
from zsl.sampling import spread
from zsl.zero_shot.calibration import FittedFold
from zsl.zero_shot.terms import PhotoTerm

# Both pulls are divided by the number of seen classes: toward the prior, and of a term's two weights toward each other.
PULL, TIE = 0.3, 3.0
BARRIER = 100
MAX_PHOTOS, MAX_CLASSES = 2000, 600  # of each group, over all folds; and in a fold
STEPS = 60


class Problem(NamedTuple):
    """A fold's test photos of one group, the seen or the held-out classes."""

    evidence: Tensor  # (n_class, n_photo, n_term)
    share: Tensor  # (n_class,), how far each class rests on photos
    labels: Tensor  # (n_photo,)

    def scores(self, weights: Tensor) -> Tensor:
        """weights: (2, n_term). Returns (n_photo, n_class)."""
        by_class = weights[0].lerp(weights[1], self.share[:, None])
        return (self.evidence @ by_class[:, :, None])[..., 0].T


def learn_weights(folds: Sequence[FittedFold], prior: Tensor, n_seen: float) -> Tensor:
    """Returns (2, n_term), as `prior` and `Evidence.weights`. Seen and held-out photos count for half each."""
    if not (terms := folds[0].classifier.evidence.terms.values()):
        return prior
    is_tested = [any((fold.is_seen == seen).any() for fold in folds) for seen in (False, True)]
    pairs = [_problems(fold, MAX_PHOTOS // len(folds), is_tested) for fold in folds]
    groups = [[problem for problem in group if len(problem.labels)] for group in zip(*pairs, strict=True)]
    is_free = prior.new_tensor([[each is not None for each in term.prior] for term in terms]).T
    freedom = prior.new_tensor([term.freedom for term in terms])
    of_photos = prior.new_tensor([isinstance(term, PhotoTerm) for term in terms])
    steps, is_tied = is_free * freedom.sqrt(), is_free.prod(0) * (freedom == 1)
    change = torch.zeros_like(prior, memory_format=torch.contiguous_format).requires_grad_()
    optimiser = torch.optim.LBFGS([change], max_iter=STEPS, tolerance_change=1e-5, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        weights = prior + change * steps
        gaps = (weights[0] - weights[1]) * is_tied
        total = (PULL * change.square().sum() + TIE * gaps.square().sum()) / n_seen
        # A few wrong labels must not teach that a class's own photos speak against it.
        total = total + BARRIER * (-weights[1] @ of_photos).relu().square()
        for group in filter(None, groups):
            losses = [prototype_loss(problem.scores(weights), problem.labels) for problem in group]
            total = total + torch.stack(losses).mean() / sum(is_tested)
        total.backward()
        return total

    optimiser.step(loss)
    return (prior + change * steps).detach()


def _problems(fold: FittedFold, max_photos: int, is_tested: list[bool]) -> list[Problem]:
    """Of the held-out classes, then of the seen ones.

    A group whose photos are never tested does not compete, since nothing would keep its scores from falling.
    """
    classifier = fold.classifier
    competes = torch.where(classifier.seen, is_tested[1], is_tested[0])
    classes = spread(competes.nonzero()[:, 0], MAX_CLASSES)
    terms = dict(classifier.evidence.described_scores(classifier.descriptions[classes]))
    terms |= classifier.evidence.photo_scores(classifier.means[classes], classifier.n_photos[classes])
    problems = []
    for seen in (False, True):
        is_chosen = torch.isin(fold.labels, classes) & (fold.is_seen == seen)
        rows = spread(is_chosen.nonzero()[:, 0], max_photos)
        evidence = torch.stack([terms[number].scores(fold.embeddings[rows]).T for number in sorted(terms)], -1)
        problems.append(
            Problem(evidence, classifier.photo_share[classes], torch.searchsorted(classes, fold.labels[rows]))
        )
    return problems
