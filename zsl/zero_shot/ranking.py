"""Choosing each photo's answers from its scores."""

from typing import NamedTuple

import torch
from torch import Tensor

from zsl.zero_shot.classifier import top_probabilities

GROUP = 64  # classes whose best score is found in one cheap pass
SCORES_IN_CACHE = 2**18


class Answers(NamedTuple):
    """All photos' answers one after the other, each photo's likeliest first."""

    counts: Tensor  # (n_photo,)
    classes: Tensor  # (n_answer,)
    probabilities: Tensor  # (n_answer,)


def best_scores(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """As `scores.topk(k)`, which is slow among many classes. scores: (n_photo, n_class)."""
    n_group = scores.shape[1] // GROUP
    if n_group < 8 * k:
        return scores.topk(k)
    # The k best scores lie in the k best groups, or among the classes that are left over.
    groups = scores[:, : n_group * GROUP].unflatten(1, (n_group, GROUP)).amax(-1).topk(k).indices
    members = (groups[..., None] * GROUP + torch.arange(GROUP, device=scores.device)).flatten(1)
    rest = torch.arange(n_group * GROUP, scores.shape[1], device=scores.device).expand(len(scores), -1)
    places = torch.cat([members, rest], 1)
    best = scores.gather(1, places).topk(k)
    return best.values, places.gather(1, best.indices)


def likeliest(scores: Tensor, k: int) -> Answers:
    """scores: (n_photo, n_class), which this overwrites."""
    values, classes = best_scores(scores, k)
    size = max(1, SCORES_IN_CACHE // scores.shape[1]) if scores.is_cpu else len(scores)
    parts = zip(scores.split(size), values.split(size), strict=True)
    probabilities = torch.cat([top_probabilities(part, top, overwrite=True) for part, top in parts])
    return Answers(classes.new_full([len(scores)], k), classes.flatten(), probabilities.flatten())


def likeliest_groups(scores: Tensor, groups: Tensor, k: int) -> Answers:
    """With their classes' probabilities summed. scores: (n_photo, n_class). groups: (n_class,)."""
    names, _, sums = _by_group(scores.softmax(1), groups)
    values, places = sums.topk(k := min(k, len(names)))
    return Answers(places.new_full([len(scores)], k), names[places].flatten(), values.flatten())


def falling_back(scores: Tensor, classes: Tensor, groups: Tensor, k: int, sure: float) -> Answers:
    """The likeliest classes if the first reaches `sure`, and otherwise its group and then the likeliest others.

    scores: (n_photo, n_class). classes, groups: (n_class,), the numbers to answer with.
    """
    probabilities = scores.softmax(1)
    names, group_of, sums = _by_group(probabilities, groups)
    values, places = probabilities.topk(k := min(k, len(classes)))
    ranked = sums.scatter(1, group_of[places[:, :1]], torch.inf).topk(n_group := min(k, len(names))).indices
    is_sure = values[:, :1] >= sure
    is_answer = torch.cat([is_sure.expand(-1, k), ~is_sure.expand(-1, n_group)], 1)
    both = torch.cat([classes[places], names[ranked]], 1), torch.cat([values, sums.gather(1, ranked)], 1)
    return Answers(is_answer.sum(1), *(each[is_answer] for each in both))


def _by_group(probabilities: Tensor, groups: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct groups, each class's place among them, and the sums (n_photo, n_group)."""
    names, group_of = groups.unique(return_inverse=True)
    sums = probabilities.new_zeros(len(probabilities), len(names)).index_add_(1, group_of, probabilities)
    return names, group_of, sums.clamp_(max=1)


def likely_enough(scores: Tensor, thresholds: Tensor) -> Answers:
    """The likeliest class, and each that reaches its threshold. scores: (n_photo, n_class). thresholds: (n_class,)."""
    logs = scores.log_softmax(-1)
    is_kept = (logs >= thresholds).scatter_(1, scores.argmax(1, keepdim=True), True)
    counts = is_kept.sum(1)
    values, classes = logs.where(is_kept, -torch.inf).topk(int(counts.max()))
    is_answer = torch.arange(values.shape[1], device=scores.device) < counts[:, None]
    return Answers(counts, classes[is_answer], values[is_answer].exp())
