"""Telling photos of none of the classes from those of known ones. docs/evidence/unknown.md has the method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from zsl.options import UNKNOWN_RATE
from zsl.zero_shot.calibration import FittedFold
from zsl.zero_shot.classifier import Classifier, gather_rows, mask_out
from zsl.zero_shot.cues import Anchors, Texts
from zsl.zero_shot.minimising import minimum_of
from zsl.zero_shot.quantiles import SHARES, Quantiles
from zsl.zero_shot.spaces import Views, rows_of

# The quantiles of `Texts.leads` in SigLIP 2, which need no photo. They were set on five catalogues.
USUAL_LEAD = np.interp(np.log(SHARES), np.log([1e-4, UNKNOWN_RATE, 0.05, 0.5, 1]), [0.0, 0.024, 0.04, 0.06, 0.13])
PULL, MOST_FOR_RUNNER_UP, STEPS = 0.002, 0.6, 40
BOUND = 10  # on what is learnt. A line search may try a far step, and cannot come back from an overflow.
N_CONTENDERS = 8  # classes that may win or come second while the weights are learnt
SPREAD_OF_DISTANCE, SPREAD_OF_NAME = 0.3, 0.015  # usual ones: as a share of the distance, and as a cosine
UNRELATED = 0.05  # the cosine between photos of quite different things
MOST_LOST_BY_NAMES = 0.02
COSINES_PER_BATCH = 2**22


@dataclass(frozen=True)
class ByPhotos:
    """The test for classes that have photos: a weighted sum of the cues, less a part of the runner-up's."""

    weights: Tensor  # (n_cue,)
    runner_up: Tensor  # ()
    quantiles: Quantiles

    @classmethod
    def fit(cls, cues: Tensor, n_view: int, n_independent: int) -> Self:
        """cues: (n_photo, n_contender, n_cue), each photo's own class first. Without that, it plays an outsider."""
        spread = cues[:, 0].std(0).clamp(min=1e-3)

        def parts(learnt: Tensor) -> tuple[Tensor, Tensor]:
            return (learnt[2:] - 1).exp() / spread, MOST_FOR_RUNNER_UP * learnt[1].sigmoid()

        def loss(learnt: Tensor) -> Tensor:
            weights, runner_up = parts(learnt)
            known, outside = (_lead(each @ weights, runner_up) for each in (cues, cues[:, 1:]))
            middle = known.mean() + learnt[0]
            return softplus(middle - known).mean() + softplus(outside - middle).mean() + PULL * learnt.square().sum()

        start = cues.new_zeros(cues.shape[-1] + 2)
        weights, runner_up = parts(minimum_of(loss, start, STEPS, BOUND) if cues.shape[1] > 2 else start)
        usual = float(weights[:n_view] @ _usual_spread(cues[:, 0, :n_view]))
        return cls(weights, runner_up, Quantiles.of(_lead(cues @ weights, runner_up), n_independent, usual))

    def __call__(self, cues: list[Tensor], allowed: Tensor) -> Tensor:
        """cues: each (n_photo, n_class). allowed: (n_class,). Returns (n_photo,)."""
        sums = torch.stack([weight * cue for weight, cue in zip(self.weights.tolist(), cues, strict=True)]).sum(0)
        return self.quantiles(mask_out(sums, allowed).amax(1) - self.runner_up * sums.topk(2).values[:, 1])


def _usual_spread(cosines: Tensor) -> Tensor:
    """cosines: (n_photo, ...), to the nearest photo. Returns (...)."""
    return SPREAD_OF_DISTANCE * (1 - cosines.mean(0)).clamp(min=1e-3)


def _lead(sums: Tensor, runner_up: Tensor) -> Tensor:
    best = sums.topk(2).values
    return best[:, 0] - runner_up * best[:, 1]


@dataclass(frozen=True)
class Standards:
    """How known photos fare, each against the photos outside its group. A part is None if no photo could show it."""

    by_photos: ByPhotos | None = None
    text_fit: Quantiles | None = None  # of a photo to its class's name
    closeness: Quantiles | None = None  # of a photo to the nearest of any other class
    one_photo: Quantiles | None = None  # of a photo to a single other of its own class
    attribute_fit: Quantiles | None = None  # without texts: of a held-out class's photos to its prototype


@dataclass(frozen=True)
class Familiarity:
    anchors: Anchors | None
    texts: Texts | None
    standards: Standards
    classifier: Classifier | None = None  # for `Standards.attribute_fit`

    def can_refuse(self, allowed: Tensor) -> bool:
        """Whether a photo that is unlike every kept one is refused by default."""
        if self.texts or not self.anchors:
            return bool(self.texts)
        needed = self.standards.one_photo if self._all_have_photos(allowed) else None
        return any(
            each(each.scores.new_full([1], UNRELATED)) <= UNKNOWN_RATE
            for each in filter(None, [needed or self.standards.closeness])
        )

    def _all_have_photos(self, allowed: Tensor) -> bool:
        return bool(self.anchors and allowed[self.anchors.classes].sum() == allowed.sum())

    def fitted(self, views: Views, labels: Tensor, groups: Tensor) -> Self:
        """With the standards that these photos set. labels, groups: (n_photo,), numbered as the anchors'."""
        if not self.anchors:
            return self
        own = torch.searchsorted(self.anchors.classes, labels)
        batches = (self._contenders(rows_of(views, rows), own[rows], groups[rows]) for rows in self._batches(len(own)))
        cues, closeness, single = gather_rows(batches, len(own))
        single = single[single.isfinite()]
        is_tested, is_close = cues.isfinite().all(2).all(1), closeness.isfinite()
        is_tested &= self.anchors.is_well_shown[own]
        if self.texts:  # Among few classes nearly anything is close, so that counts only where the names fall short.
            by_names = replace(self, anchors=None)(views, torch.ones_like(self.texts.names[:, 0], dtype=torch.bool))
            is_close &= (by_names <= UNKNOWN_RATE).float().mean() > MOST_LOST_BY_NAMES
        n_groups, n_classes = len(groups[is_tested].unique()), len(own.unique())
        close, n_apart = closeness[is_close], min(n_classes, len(groups.unique()))
        standards = Standards(
            ByPhotos.fit(cues[is_tested], len(views), n_groups) if n_groups > 1 else None,
            Quantiles.of(cues[:, 0, -1], n_classes, SPREAD_OF_NAME) if self.texts else None,
            Quantiles.of(close, n_apart, float(_usual_spread(close))) if len(close) > 1 else None,
            Quantiles.of(single, n_apart, float(_usual_spread(single))) if len(single) > 1 else None,
        )
        return replace(self, standards=standards)

    def with_attributes(self, classifier: Classifier, folds: Sequence[FittedFold]) -> Self:
        """Without texts, a class's attributes are all that says how its photos look."""
        fits = []
        for fold in [] if self.texts else folds:
            model, embeddings = fold.calibrated(classifier.calibration)
            fits.append(_goodness(model.scores(embeddings[~fold.is_seen]), ~model.seen, model.seen))
        return self.with_attribute_fits(classifier, torch.cat([classifier.means.new_zeros(0), *fits]))

    def with_attribute_fits(self, classifier: Classifier, fits: Tensor) -> Self:
        """fits: (n_photo,), of held-out classes' photos."""
        quantiles = Quantiles.of(fits, int(classifier.seen.sum()), 0) if len(fits) > 1 else None
        return replace(self, classifier=classifier, standards=replace(self.standards, attribute_fit=quantiles))

    def _batches(self, n_photo: int) -> list[slice]:
        width = max(
            len(self.anchors.labels) if self.anchors else 1,
            len(self.texts.names) if self.texts else 1,
            len(self.classifier.seen) if self.classifier else 1,
        )
        size = max(1, COSINES_PER_BATCH // width)
        return [slice(start, start + size) for start in range(0, max(1, n_photo), size)]

    def _contenders(self, views: Views, own: Tensor, groups: Tensor) -> tuple[Tensor, ...]:
        """The cues for `ByPhotos.fit`, and each photo's closeness were its class without photos, or with one."""
        assert self.anchors
        nearest = self.anchors.nearest(views, groups)
        others = [each.scatter(1, own[:, None], -torch.inf) for each in nearest]
        cues = torch.stack(
            [*nearest, self.texts.cosines(views)[:, self.anchors.classes]] if self.texts else nearest, -1
        )
        # A class that has no photo outside the group is as far as the furthest that has one.
        furthest = cues.nan_to_num(neginf=torch.inf).amin(1, keepdim=True)
        rivals = cues.where(cues.isfinite(), furthest)
        spread = (rivals.amax(1, keepdim=True) - furthest).clamp(min=1e-6)
        best = (rivals / spread).sum(-1).scatter(1, own[:, None], -torch.inf).topk(min(N_CONTENDERS, cues.shape[1]) - 1)
        rows = torch.arange(len(own), device=own.device)[:, None]
        single = _closeness([each.gather(1, own[:, None]) for each in self.anchors.firsts.nearest(views, groups)])
        return torch.cat([cues[rows, own[:, None]], rivals[rows, best.indices]], 1), _closeness(others), single

    def __call__(self, views: Views, allowed: Tensor, groups: Tensor | None = None) -> Tensor:
        """The share of known photos that fit worse than each of these. allowed: (n_class,). Returns (n_photo,).

        With `groups` (n_photo,), the anchors of a photo's own group are left out.
        """
        n_photo = len(next(iter(views.values())))
        parts = (
            [self.of_batch(rows_of(views, rows), allowed, None if groups is None else groups[rows])]
            for rows in self._batches(n_photo)
        )
        return gather_rows(parts, n_photo)[0]

    def of_batch(self, views: Views, allowed: Tensor, groups: Tensor | None = None) -> Tensor:
        """A photo is as familiar as the kinder of two tests finds: for classes with photos, and for those without."""
        nearest = self.anchors.nearest(views, groups) if self.anchors else []
        named = [self.texts.cosines(views)] if self.texts else []
        found, lacks_photos = [], allowed
        if self.anchors and (by_photos := self.standards.by_photos):
            classes = self.anchors.classes
            if allowed[classes].any():
                found.append(by_photos([*nearest, *(each[:, classes] for each in named)], allowed[classes]))
            lacks_photos = allowed.clone()
            lacks_photos[classes[self.anchors.is_well_shown]] = False
        if not lacks_photos.any():
            return found[0]
        text_fit, closeness = self.standards.text_fit, self.standards.closeness
        close = [closeness(_closeness(nearest))] if closeness else []
        if close and self.anchors and (one_photo := self.standards.one_photo) and self._all_have_photos(lacks_photos):
            close = [one_photo(_closeness([mask_out(each, lacks_photos[self.anchors.classes]) for each in nearest]))]
        # First, whether it belongs among such classes at all: it leads the everyday subjects, or lies near the photos.
        signs = [self._as_usual(views, mask_out(named[0], allowed)), *close] if named else close
        belongs = _highest(signs or [torch.ones_like(next(iter(views.values()))[:, 0])])
        if named and text_fit:
            fit = text_fit(mask_out(named[0], lacks_photos).amax(1))
        elif signs and (by_attributes := self.standards.attribute_fit) and (classifier := self.classifier):
            fit = by_attributes(_goodness(classifier.scores(classifier.embed(views)), lacks_photos, classifier.seen))
        else:
            return _highest([*found, belongs])
        # At the default rate the first sign suffices, since unseen classes may fit worse than the seen ones that set
        # the standard. Above it the fit ranks the photos, and `belongs` soon ceases to count.
        floor = signs[0].clamp(max=1.5 * UNKNOWN_RATE)
        return _highest([*found, fit.minimum(belongs.square() / UNKNOWN_RATE), floor])

    def _as_usual(self, views: Views, cosines: Tensor) -> Tensor:
        assert self.texts
        return Quantiles(cosines.new_tensor(USUAL_LEAD))(self.texts.leads(views, cosines).amax(1))


def _goodness(scores: Tensor, allowed: Tensor, seen: Tensor) -> Tensor:
    """The best allowed score, less half the best among the other seen classes. scores: (n_photo, n_class).

    A blurred photo of a known class is far from every class. An outsider is as near a rival as the winner.
    """
    best = mask_out(scores, allowed).amax(1)
    return best - mask_out(scores, seen & ~allowed if (seen & ~allowed).any() else seen).amax(1) / 2


def _highest(parts: list[Tensor]) -> Tensor:
    return torch.stack(parts).amax(0)


def _closeness(nearest: list[Tensor]) -> Tensor:
    return torch.stack([each.amax(1) for each in nearest]).mean(0)
