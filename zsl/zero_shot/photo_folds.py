"""Each labelled photo's answer from a model that is like the published one, but was fitted without it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from zsl.sampling import deal
from zsl.zero_shot.classifier import gather_rows
from zsl.zero_shot.fitting import MIN_SEEN, Fit
from zsl.zero_shot.outcomes import Outcomes
from zsl.zero_shot.review import doubts
from zsl.zero_shot.spaces import Views, rows_of

# By the most photos that they are for. The more photos there are, the less a fold misses those that it spares.
N_FOLDS = {1000: 10, 10_000: 5, np.inf: 3}


class FoldAnswers(NamedTuple):
    """A photo whose class has no other group is answered as one of a class without photos."""

    rows: np.ndarray  # (n_answer,), which photos these are
    outcomes: Outcomes
    doubts: np.ndarray  # (n_answer,), the log odds of the best other class against the label


def answer_in_folds(fit: Fit, views: Views, labels: Tensor, groups: np.ndarray) -> FoldAnswers:
    """Each photo at most once, by a model that has none of its group. labels, groups: (n_photo,), of the sample."""
    n_fold = next(count for most, count in N_FOLDS.items() if len(labels) <= most)
    n_fold = min(n_fold, max(3, fit.recipe.encoder.max_folds))
    folds = deal(labels.cpu().numpy(), groups, n_fold, np.random.default_rng(fit.recipe.seed))
    nothing = Outcomes.of(fit.classifier, fit.classifier.means[:0], labels[:0])
    parts = [FoldAnswers(folds[:0], nothing, np.zeros(0, np.float32))]
    for fold in np.unique(folds):
        test, training = (
            torch.as_tensor(np.flatnonzero(each), device=labels.device) for each in (folds == fold, folds != fold)
        )
        if len(labels[training].unique()) < MIN_SEEN:
            continue
        classifier = fit.refitted(training)
        outcomes, found = [], []
        for rows in classifier.batches(test):
            scores = classifier.scores(classifier.embed(rows_of(views, rows)))
            outcomes.append(Outcomes.of_scores(scores, labels[rows], classifier.seen))
            found.append([doubts(scores, labels[rows])])
        parts.append(
            FoldAnswers(test.cpu().numpy(), Outcomes.join(outcomes), gather_rows(found, len(test))[0].cpu().numpy())
        )
    rows, outcomes, found = zip(*parts, strict=True)
    return FoldAnswers(np.concatenate(rows), Outcomes.join(outcomes), np.concatenate(found))
