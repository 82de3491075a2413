"""The small model: a linear head on the backbone alone, taught by the whole fit on a pile and the labelled photos."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, one_hot

from zsl.encoders.photos_only import PhotosOnly
from zsl.encoders.scaling import Whitening, identity_like, inverse_root
from zsl.prototypes import RelativeScorer, class_means
from zsl.registry import BACKBONE
from zsl.sampling import spread
from zsl.zero_shot.calibration import FittedFold
from zsl.zero_shot.classifier import Calibration, Classifier
from zsl.zero_shot.evidence import Evidence
from zsl.zero_shot.fitting import Fit
from zsl.zero_shot.guesses import LABEL_WEIGHT
from zsl.zero_shot.pile import MAX_PHOTOS, MAX_SCORES, Lesson
from zsl.zero_shot.pile_fitting import Taught
from zsl.zero_shot.spaces import BackboneSpace, Linear, Spread, Views, rows_of

# These were chosen on validation photos of dogs, signs and CUB.
SHRINKAGE, RIDGE = 0.5, 0.5
COSINE_SCALE, PHOTOS_FOR_HALF = 10, 4
N_PARTS = 5


@dataclass(frozen=True)
class SmallClassifier(Classifier):
    """Its scores are the `head`'s, whatever photos it is given later. `n_photos` counts the labelled photos alone."""

    head: Linear = field(kw_only=True)  # on the evidence's embedding

    def blend(self, n_photos: Tensor, means: Tensor, classes: Tensor | slice = slice(None)) -> tuple[Tensor, Tensor]:
        prototypes, bias = Linear(*(each[classes] for each in self.head)).as_prototypes()
        return prototypes * self.scale, bias * self.calibration.inverse_temperature

    @property
    def has_met_a_pile(self) -> bool:
        return True

    def variants(self, descriptions: Tensor, owners: list[int]) -> Self:
        return replace(super().variants(descriptions, owners), head=Linear(*(each[owners] for each in self.head)))


class Teaching(NamedTuple):
    """What a teacher says of some photos."""

    features: Tensor  # (n_photo, width), of the backbone
    scores: Tensor  # (n_photo, n_class), finite
    shares: Tensor  # (n_photo, n_class): its probabilities or, of a labelled photo, the label's weight

    @classmethod
    def of(cls, lesson: Lesson, labelled: Views, labels: Tensor) -> Self:
        """The pile's photos, and then some of the labelled ones. labels: (n_labelled,)."""
        teacher, features, scores = lesson.classifier, lesson.views[BACKBONE], lesson.scores
        shares = scores.softmax(1)
        if len(labels):
            most = min(MAX_PHOTOS, MAX_SCORES // len(teacher.known))
            rows = spread(torch.arange(len(labels), device=labels.device), most)
            views = rows_of(labelled, rows)
            features = torch.cat([features, views[BACKBONE]])
            scores = torch.cat([scores, RelativeScorer(*teacher.table)(teacher.embed(views))])
            shares = torch.cat([shares, LABEL_WEIGHT * one_hot(labels[rows], len(teacher.known))])
        centred = scores - scores[:, teacher.known].mean(1, keepdim=True)
        return cls(features, centred.where(teacher.known, 0), shares)

    def at(self, rows: Tensor) -> "Teaching":
        return Teaching(*(each[rows] for each in self))

    def learnt(self) -> tuple[Whitening, Linear]:
        """A ridge regression of the teacher's scores, plus the cosine to the mean of each class's photos.

        The regression learns of a class from every photo, and so can name a class that none of the photos shows.
        """
        counts, centre = self.shares.sum(0), self.features.mean(0)
        centred = self.features - centre
        sums = self.shares.T @ centred
        scatter = (centred.T * self.shares.sum(1)) @ centred - (sums.T / (counts + 1e-3)) @ sums
        scatter = scatter / scatter.diagonal().mean().clamp(min=1e-12)
        whitening = Whitening(centre, inverse_root(scatter.lerp(identity_like(scatter), SHRINKAGE)))
        points = whitening(self.features)
        middle, usual_scores = points.mean(0), self.scores.mean(0)
        gram = (points - middle).T @ (points - middle)
        regressed = torch.linalg.solve(gram + RIDGE * identity_like(gram), (points - middle).T @ self.scores).T
        directions, weights = (
            normalize(self.shares.T @ points, dim=-1),
            COSINE_SCALE * counts / (counts + PHOTOS_FOR_HALF),
        )
        usual_cosine = (points * directions[self.shares.argmax(1)]).sum(1).mean()
        bias = usual_scores - regressed @ middle - weights * usual_cosine
        return whitening, Linear(regressed + weights[:, None] * directions, bias)

    def pupil(self, teacher: Classifier, calibration: Calibration, features: Tensor, labels: Tensor) -> SmallClassifier:
        """features: (n_labelled, width), and labels: (n_labelled,), are those of the teacher's photos."""
        whitening, head = self.learnt()
        space = BackboneSpace(Spread.neutral(self.features), 1.0, PhotosOnly(whitening))
        evidence = Evidence({BACKBONE: space}, None, {}, self.features.new_zeros(2, 0))
        means = class_means(whitening(features), labels, len(teacher.known))
        return SmallClassifier(evidence, calibration, teacher.descriptions, teacher.n_photos, means, head=head)

    def held_out_scores(self, n_unlabelled: int) -> Tensor:
        """(n_unlabelled, n_class) the pupil's scores for the pile, each part by a pupil that was taught on the rest."""
        rows, scores = torch.arange(len(self.features), device=self.features.device), self.scores[:n_unlabelled].clone()
        for part in range(N_PARTS):
            is_out = (rows % N_PARTS == part) & (rows < n_unlabelled)
            whitening, head = self.at(~is_out).learnt()
            scores[is_out[:n_unlabelled]] = head.scores(whitening(self.features[is_out]))
        return scores


@dataclass(frozen=True)
class SmallFit(Fit):
    """Each of its folds is taught by that fold of the teacher."""

    teacher: Fit = field(kw_only=True)
    pile_scores: Tensor = field(kw_only=True)  # (n_photo, n_class), each by a model that had not seen the photo

    def refitted(self, rows: Tensor) -> Classifier:
        views, labels = self.teacher.sample
        lesson = self.teacher.lesson(rows)
        return _pupil(lesson, rows_of(views, rows), labels[rows], self.classifier.calibration)

    def cross_calibrated(self) -> list[tuple[FittedFold, Tensor]]:
        """Its temperature was set on the pile, so every test photo may be scored."""
        return [(fold, fold.labels >= 0) for fold in self.folds]


def teach_small(taught: Taught) -> SmallFit:
    teacher, lesson = taught.fit, taught.lesson
    (views, labels), known = teacher.sample, teacher.classifier.known
    teaching = Teaching.of(lesson, views, labels)
    scores = teaching.held_out_scores(len(lesson.added))
    factor = _imitating_factor(scores[:, known], teaching.shares[: len(scores), known])
    calibration = Calibration(inverse_temperature=factor)
    among_seen, folds = teacher.classifier.seen.cumsum(0) - 1, []
    for fold, own, rows in zip(teacher.folds, taught.of_folds, teacher.training_rows, strict=True):
        pupil = _pupil(own, rows_of(views, rows), among_seen[labels[rows]], calibration)
        embeddings = pupil.evidence.embed({BACKBONE: views[BACKBONE][fold.rows]})
        folds.append(replace(fold, classifier=pupil, embeddings=embeddings))
    return SmallFit(
        teaching.pupil(lesson.classifier, calibration, views.get(BACKBONE, teaching.features[:0]), labels),
        *(teacher.recipe, folds, teacher.start, teacher.sample, teacher.others, teacher.training_rows),
        teacher=teacher,
        pile_scores=(factor * scores).where(known, -torch.inf),
    )


def _pupil(lesson: Lesson, views: Views, labels: Tensor, calibration: Calibration) -> SmallClassifier:
    return Teaching.of(lesson, views, labels).pupil(lesson.classifier, calibration, views[BACKBONE], labels)


def _imitating_factor(scores: Tensor, probabilities: Tensor) -> float:
    """The factor on the scores whose softmax is nearest to the teacher's probabilities. Both: (n_photo, n_class)."""

    def loss(factor: float) -> float:
        return float(cross_entropy(factor * scores, probabilities))

    return float(minimize_scalar(loss, bounds=(0.05, 2), method="bounded", options={"xatol": 0.01}).x)
