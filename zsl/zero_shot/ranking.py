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


def likely_enough(scores: Tensor, thresholds: Tensor) -> Answers:
    """The likeliest class, and each that reaches its threshold. scores: (n_photo, n_class). thresholds: (n_class,)."""
    logs = scores.log_softmax(-1)
    is_kept = (logs >= thresholds).scatter_(1, scores.argmax(1, keepdim=True), True)
    counts = is_kept.sum(1)
    values, classes = logs.where(is_kept, -torch.inf).topk(int(counts.max()))
    is_answer = torch.arange(values.shape[1], device=scores.device) < counts[:, None]
    return Answers(counts, classes[is_answer], values[is_answer].exp())
