"""Learning what each kind of evidence counts for, by the prototype loss on folds of the seen classes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from zsl.prototypes import prototype_loss
from zsl.registry import VLM
from zsl.sampling import spread
from zsl.zero_shot.calibration import FittedFold, best_inverse_temperature
from zsl.zero_shot.minimising import minimum_of
from zsl.zero_shot.terms import PhotoTerm, Term

# Both pulls are divided by the number of seen classes: toward the prior, and of a term's two weights toward each other.
PULL, TIE = 0.3, 3.0
PULL_OF_ONE_PHOTO = 0.7  # more, divided by the photos per class
GAIN = 0.7
PROVEN = 12  # a gain in log-likelihood; a dozen weights gain up to 5 from noise alone
BARRIER = 3
MAX_PHOTOS, MAX_CLASSES = 2000, 600  # of each group, over all folds; and in a fold
STEPS = 60


class Problem(NamedTuple):
    """Test photos of one group, the seen or the held-out classes, from folds with as many competing classes."""

    evidence: Tensor  # (n_photo, n_class, n_term)
    share: Tensor  # (n_photo, n_class), how far each class rests on photos in that photo's fold
    labels: Tensor  # (n_photo,)

    def scores(self, weights: Tensor) -> Tensor:
        """weights: (2, n_term). Returns (n_photo, n_class)."""
        without, with_photos = (weights @ self.evidence.flatten(end_dim=1).T).unflatten(1, self.share.shape)
        return without.lerp(with_photos, self.share)


def learn_weights(folds: Sequence[FittedFold], prior: Tensor, n_seen: float) -> Tensor:
    """Returns (2, n_term), as `prior` and `Evidence.weights`. Seen and held-out photos count for half each."""
    classifier = folds[0].classifier
    if not (terms := list(classifier.evidence.terms.values())):
        return prior
    pull = (PULL + PULL_OF_ONE_PHOTO / float(classifier.n_photos[classifier.seen].median())) / n_seen
    is_tested = [any((fold.is_seen == seen).any() for fold in folds) for seen in (False, True)]
    weights, groups = prior, _groups(folds, is_tested)
    if is_tested[0]:
        alone = _groups(folds, [True, False]) if is_tested[1] else groups
        weights = _minimise(alone, terms, prior, pull, n_seen)
        if not is_tested[1]:
            weights = prior.lerp(weights, _proof(alone[0], prior, weights, n_seen))
        rivalled = (groups if is_tested[1] else _groups(folds, [True, True]))[0]
        prior = prior.where(~of_photos(terms, prior), _photos_prior(rivalled, terms, prior, weights, n_seen))
    return (
        _minimise(groups, terms, prior, pull, n_seen) if is_tested[1] else prior.where(of_photos(terms, prior), weights)
    )


def of_photos(terms: Iterable[Term], like: Tensor) -> Tensor:
    """A mask (n_term,)."""
    return like.new_tensor([isinstance(term, PhotoTerm) for term in terms], dtype=torch.bool)


def _proof(held_out: list[Problem], prior: Tensor, weights: Tensor, n_seen: float) -> float:
    """From 0 to 1, how far one photo of each class has shown these weights to be better than the prior."""
    before, after = (
        best_inverse_temperature([(problem.scores(each), problem.labels) for problem in held_out])[1]
        for each in (prior, weights)
    )
    return min(max((before - after) * n_seen / PROVEN, 0), 1)


def _photos_prior(held_out: list[Problem], terms: list[Term], prior: Tensor, weights: Tensor, n_seen: float) -> Tensor:
    """What a class's own photos should count for. With one photo of each class, no fold can test that.

    They count more the more often the descriptions err, and the more other classes' photos improve on the names.
    """
    described = weights[0].expand(2, -1)
    errors = torch.cat([problem.scores(described).argmax(1) != problem.labels for problem in held_out]).float().mean()
    doubt = (errors * n_seen + 2) / (n_seen + 3)
    regressions = prior.new_tensor([getattr(term, "is_regression", False) and term.view == VLM for term in terms])
    follows = prior.new_tensor([getattr(term, "follows_gain", 0) for term in terms])
    return torch.stack([prior[0], prior[1] * doubt**2 + GAIN * (weights[0] @ regressions).relu() * follows])


def _minimise(groups: list[list[Problem]], terms: list[Term], prior: Tensor, pull: float, n_seen: float) -> Tensor:
    is_free = prior.new_tensor([[each is not None for each in term.prior] for term in terms]).T
    freedom, is_unsigned = prior.new_tensor([[term.freedom, not term.is_signed] for term in terms]).T
    steps, is_tied = is_free * freedom.sqrt(), is_free.prod(0) * (freedom == 1)

    def loss(change: Tensor) -> Tensor:
        weights = prior + change * steps
        gaps = (weights[0] - weights[1]) * is_tied
        total = pull * change.square().sum() + TIE * gaps.square().sum() / n_seen
        # Noise or a few wrong labels must not teach that a class's own photos or texts speak against it.
        total = total + BARRIER * ((-weights).relu().square() * is_unsigned).sum()
        for group in (tested := list(filter(None, groups))):
            losses = [len(each.labels) * prototype_loss(each.scores(weights), each.labels) for each in group]
            total = total + sum(losses) / sum(len(each.labels) for each in group) / len(tested)
        return total

    return prior + minimum_of(loss, torch.zeros_like(prior), STEPS) * steps


def _groups(folds: Sequence[FittedFold], competes: list[bool]) -> list[list[Problem]]:
    """Of the held-out classes, then of the seen ones. Folds are joined, as many small products are slow."""
    pairs = [_problems(fold, MAX_PHOTOS // len(folds), competes) for fold in folds]
    groups = []
    for problems in zip(*pairs, strict=True):
        by_width = defaultdict(list)
        for problem in filter(lambda each: len(each.labels), problems):
            by_width[problem.share.shape[1]].append(problem)
        groups.append([Problem(*map(torch.cat, zip(*alike, strict=True))) for alike in by_width.values()])
    return groups


def _problems(fold: FittedFold, max_photos: int, competes: list[bool]) -> list[Problem]:
    """`competes`: whether the held-out classes do, and the seen ones.

    A group whose photos are not tested must not, since nothing would keep its scores from falling.
    """
    classifier = fold.classifier
    classes = spread(torch.where(classifier.seen, competes[1], competes[0]).nonzero()[:, 0], MAX_CLASSES)
    terms = dict(classifier.evidence.described_scores(classifier.descriptions[classes]))
    terms |= classifier.evidence.photo_scores(classifier.means[classes], classifier.n_photos[classes])
    vectors, bias = (torch.stack(each, 1) for each in zip(*map(terms.get, sorted(terms)), strict=True))
    problems = []
    for seen in (False, True):
        is_chosen = torch.isin(fold.labels, classes) & (fold.is_seen == seen)
        rows = spread(is_chosen.nonzero()[:, 0], max_photos)
        evidence = (fold.embeddings[rows] @ vectors.flatten(end_dim=1).T).unflatten(1, bias.shape) + bias
        share = classifier.photo_share[classes].expand(len(rows), -1)
        problems.append(Problem(evidence, share, torch.searchsorted(classes, fold.labels[rows])))
    return problems
