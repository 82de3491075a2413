"""Which photos deserve a person's time: doubtful labels, near-duplicates, and the most instructive unlabelled ones."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor
from torch.nn.functional import normalize

from zsl.prototypes import class_means
from zsl.sampling import deal, places_in_class, spread
from zsl.zero_shot.classifier import Classifier, gather_rows

N_FOLDS = 10
# Of centred vectors. A photo that is saved again, shrunk or trimmed a little stays above this.
DUPLICATE_COSINE = 0.96
DUPLICATE_SHARE = 0.2  # of the usual distance between photos of a class, for classes whose photos are all alike
BLOCK = 1024  # A photo is compared with at least this many of its neighbours in a sorted order.
ALIKE = 0.35  # the mean of 1 − cosine between two groups of unknown photos, below which they are one
MAX_POOL, MAX_CHOSEN, N_NEIGHBOURS = 4096, 500, 24


class HeldOut(NamedTuple):
    """What the model makes of labelled photos when they are no part of its prototypes. Each is (n_photo,)."""

    best: Tensor  # the likeliest class
    probability: Tensor  # of that class
    doubt: Tensor  # the log odds of the best other class against the label


def held_out(classifier: Classifier, embeddings: Tensor, labels: Tensor, groups: np.ndarray | None = None) -> HeldOut:
    """embeddings: (n_photo, dim), from `classifier.embed`. labels, groups: (n_photo,)."""
    n_class, device = len(classifier.n_photos), labels.device
    of, generator = labels.cpu().numpy(), np.random.default_rng(0)
    # Without the label, the first fold would take a photo from every small class at once.
    dealt = places_in_class(of, generator) + of if groups is None else deal(of, groups, N_FOLDS, generator)
    folds = torch.as_tensor(dealt % N_FOLDS, device=device)
    counts = labels.bincount(minlength=n_class)
    # Photos that the model has and that are not among these lie, as far as is known, at their class's mean.
    n_absent = (classifier.n_photos - counts).clamp(min=0)
    sums = class_means(embeddings, labels, n_class) / classifier.scale * counts[:, None]
    sums += n_absent[:, None] * classifier.means

    def judge(fold: int) -> list[Tensor]:
        rows = (folds == fold).nonzero()[:, 0]
        own, of = embeddings[rows], labels[rows]
        n_out = of.bincount(minlength=n_class)
        n_left = counts + n_absent - n_out
        left = sums - class_means(own, of, n_class) / classifier.scale * n_out[:, None]
        without = classifier.changed(n_photos=n_left, means=left * (n_left > 0)[:, None] / n_left.clamp(min=1)[:, None])
        batches = zip(without.batches(own), without.batches(of), strict=True)
        return [rows, *gather_rows((_judged(without.scores(part), given) for part, given in batches), len(rows))]

    rows, *columns = gather_rows(map(judge, folds.unique().tolist()), len(labels))
    return HeldOut(*(column[rows.argsort()] for column in columns))


def _judged(scores: Tensor, labels: Tensor) -> HeldOut:
    probability, best = scores.softmax(1).max(1)
    # The only photo of a class that has no description cannot be checked.
    is_checked = scores.gather(1, labels[:, None])[:, 0].isfinite() & (scores.isfinite().sum(1) > 1)
    return HeldOut(best.where(is_checked, labels), probability.where(is_checked, torch.nan), doubts(scores, labels))


def doubts(scores: Tensor, labels: Tensor) -> Tensor:
    """The log odds (n_photo,) of the best other class against each label, or 0 if either cannot be the answer."""
    rival = scores.scatter(1, labels[:, None], -torch.inf).amax(1)
    return (rival - scores.gather(1, labels[:, None])[:, 0]).nan_to_num(0, 0, 0)


def centred(views: Iterable[Tensor]) -> Tensor:
    """Unit vectors in which each view (n_photo, width) counts alike, less what all photos share."""
    units = (normalize(features, dim=1) for features in views)
    return normalize(torch.cat([normalize(each - each.mean(0), dim=1) for each in units], 1), dim=1)


def duplicates(points: Tensor, labels: Tensor, groups: Tensor, rank: Tensor) -> tuple[Tensor, Tensor]:
    """For each photo, the likest near-duplicate of lower `rank`, or −1, and the cosine to it.

    points: (n_photo, dim), from `centred`. labels, groups, rank: (n_photo,). Copies must share their group, such as
    the class that the model predicts. Sorting by group and then along one direction puts copies close together.
    """
    threshold = max(DUPLICATE_COSINE, 1 - DUPLICATE_SHARE * _usual_distance(points, labels)) - 1e-5
    direction = torch.randn(points.shape[1], generator=torch.Generator().manual_seed(0), device="cpu")
    order = (points @ direction.to(points.device)).argsort()
    order = order[groups[order].argsort(stable=True)]
    twins, cosines = torch.full_like(labels, -1), points.new_zeros(len(points))
    for start in range(0, len(order), BLOCK):
        rows, near = order[start : start + BLOCK], order[max(0, start - BLOCK) : start + 2 * BLOCK]
        best = (points[rows] @ points[near].T).masked_fill_(rank[near] >= rank[rows, None], -1).max(1)
        twins[rows], cosines[rows] = near[best.indices].where(best.values >= threshold, -1), best.values
    return twins, cosines


def _usual_distance(points: Tensor, labels: Tensor) -> float:
    """The median of 1 − cosine over random pairs of one class's photos, or 1 if there are none."""
    order = torch.randperm(len(points), generator=torch.Generator().manual_seed(0), device="cpu").to(points.device)
    order = order[labels[order].argsort(stable=True)]
    pairs = spread(torch.stack([order[:-1], order[1:]], 1)[labels[order].diff() == 0], MAX_POOL)
    return 1 - float(points[pairs].prod(1).sum(1).median()) if len(pairs) else 1


def lookalikes(views: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """An order (n_photo,) in which photos that look alike are together, and in that order their groups, from 1.

    The largest group comes first, and in each the most typical photo. views: each (n_photo, width).
    """
    points = normalize(torch.cat([normalize(each, dim=1) for each in views], 1), dim=1)
    pool = spread(points, MAX_POOL // 2)
    distances = (1 - pool @ pool.T).clamp(min=0).double().cpu().numpy()
    found = (
        fcluster(linkage(squareform(distances, checks=False), "average"), ALIKE, "distance") if len(pool) > 1 else [1]
    )
    of_pool = torch.as_tensor(found, device=points.device).long() - 1
    groups = of_pool[torch.cat([(part @ pool.T).argmax(1) for part in points.split(BLOCK)])]
    groups = groups.bincount().argsort(descending=True, stable=True).argsort()[groups]
    order = (points * class_means(points, groups, len(pool))[groups]).sum(1).argsort(descending=True, stable=True)
    order = order[groups[order].argsort(stable=True)]
    return order, groups[order] + 1


def lack_of_knowledge(probabilities: Tensor, n_photos: Tensor) -> tuple[Tensor, Tensor]:
    """Each photo's uncertainty, and its need: high if it is uncertain and its likely classes have few photos.

    probabilities: (n_photo, n_class). n_photos: (n_class,). Returns two of (n_photo,).
    """
    uncertainty = 1 - probabilities.amax(1)
    return uncertainty, probabilities @ (1 / (n_photos + 1)) * (uncertainty + 0.3)


def most_instructive(points_of: Callable[[Tensor], Tensor], uncertainty: Tensor, need: Tensor) -> Tensor:
    """An order (n_photo,) in which to ask for labels. `points_of` gives `Evidence.compare` of some rows.

    The most uncertain photos alone are odd ones, and make poor prototypes. So each choice is the photo that best
    stands for needy photos which no earlier choice stands for: greedy facility location.
    """
    shuffled = torch.randperm(len(need), generator=torch.Generator().manual_seed(0), device="cpu")
    points = points_of(pool := shuffled[:MAX_POOL].sort().values.to(need.device))
    unit = normalize(points - points.mean(0), dim=-1)
    likeness, near = (unit @ unit.T).clamp_(min=0).square_().fill_diagonal_(0).topk(min(N_NEIGHBOURS, len(pool)))
    weights = need[pool][near] * (uncertainty[pool, None] + 0.1).sqrt()
    covered, chosen = torch.zeros_like(need[pool]), []
    for _ in range(MAX_CHOSEN):
        gain, best = ((likeness - covered[near]).clamp_(min=0) * weights).sum(1).max(0)
        if gain <= 0:
            break
        chosen.append(int(pool[best]))
        covered[near[best]] = covered[near[best]].maximum(likeness[best])
        covered[best] = 1
    priority = need.clone()
    priority[chosen] = need.max() + torch.arange(len(chosen), 0, -1, device=need.device)
    return priority.argsort(descending=True, stable=True)
