"""Letting a fit learn from a pile, as far as its folds trust that pile."""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from scipy.optimize import brentq
from torch import Tensor

from zsl.sampling import spread
from zsl.zero_shot.calibration import FittedFold, best_inverse_temperature
from zsl.zero_shot.fitting import Fit, rivals_among
from zsl.zero_shot.pile import MAX_PHOTOS, Lesson, Pile
from zsl.zero_shot.pile_space import PileSpace
from zsl.zero_shot.spaces import Views

TRUSTS = (1.0, 0.75, 0.5, 0.25, 0.0)
DOUBT = 1  # the log-likelihood that the folds must gain to drop an even pile, or to trust an uneven one


class Taught(NamedTuple):
    fit: Fit
    lesson: Lesson  # of the fit's classifier
    of_folds: list[Lesson]


def with_pile(plain: Fit, views: Views) -> Taught:
    """views: of the unlabelled photos."""
    (sample, labels), calibration = plain.sample, plain.classifier.calibration
    shared = [view for view in views if view in sample] if len(labels) else []
    space = PileSpace.fit(
        {view: torch.cat([views[view], spread(sample[view], MAX_PHOTOS)]) for view in shared} or views
    )
    pile = Pile(views, space, space(views))
    points = space(sample) if len(labels) else pile.points[:0]
    lesson = pile.teach(plain.classifier, points, labels)
    pile = replace(pile, evenness=lesson.guesses.evenness)
    # The pile has photos of the classes that have no labelled ones, so those classes compete in every fold.
    seen = plain.classifier.seen
    rivals, among_seen = rivals_among(plain.classifier.descriptions[plain.classifier.known & ~seen]), seen.cumsum(0) - 1
    lessons, folds = [], []
    for fold, rows in zip(plain.folds, plain.training_rows, strict=True):
        classifier = fold.calibrated(calibration)[0]
        classifier = classifier.with_rivals(rivals) if len(classifier.seen) == seen.sum() else classifier
        lessons.append(pile.teach(classifier, points[rows], among_seen[labels[rows]]))
        folds.append(replace(fold, embeddings=torch.cat([fold.embeddings, points[fold.rows]], 1)))
    trust, sharpness = _weighing(folds, lessons, lesson.guesses.evenness)
    sharpness = min(sharpness, _as_sure_as_before(lesson.weighed(trust)))
    lesson, *lessons = (each.weighed(trust, sharpness) for each in (lesson, *lessons))
    folds = [replace(fold, classifier=each.classifier) for fold, each in zip(folds, lessons, strict=True)]
    pile = replace(pile, trust=trust, sharpness=sharpness)
    return Taught(
        replace(plain, classifier=lesson.classifier, folds=folds, pile=pile, without_pile=plain), lesson, lessons
    )


def _weighing(folds: list[FittedFold], lessons: list[Lesson], evenness: float) -> tuple[float, float]:
    """The trust and the sharpness with the lowest loss on the folds' test photos. Both are 1 if there are none."""
    ends = [
        (*(_test_scores(fold, lesson.weighed(trust)) for trust in (0, 1)), fold.labels)
        for fold, lesson in zip(folds, lessons, strict=True)
        if len(fold.labels)
    ]
    if not ends:
        return 1.0, 1.0
    n_photo = len(torch.cat([fold.rows for fold in folds]).unique())
    found = {
        trust: best_inverse_temperature([(without.lerp(whole, trust), labels) for without, whole, labels in ends])
        for trust in TRUSTS
    }
    trust = min(TRUSTS, key=lambda each: n_photo * found[each][1] + DOUBT * abs(each - evenness))
    return trust, found[trust][0] / found[0][0]


def _test_scores(fold: FittedFold, lesson: Lesson) -> Tensor:
    return lesson.classifier.scores(fold.embeddings * lesson.classifier.scale)


def _as_sure_as_before(lesson: Lesson) -> float:
    """The sharpness at which the pile's answers are, on average, no surer than before.

    The folds alone would allow more: they may test no class that has photos, or photos that have twins in the pile.
    """

    def sureness(scores: Tensor) -> float:
        return float(scores.softmax(1).amax(1).mean())

    before, scores = sureness(lesson.first_scores), lesson.scores
    if sureness(scores) <= before or sureness(scores / math.e**2) >= before:
        return 1.0
    return math.exp(brentq(lambda log: sureness(math.exp(log) * scores) - before, -2, 0, xtol=1e-3))
