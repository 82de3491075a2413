"""From a catalogue and its photos to classifiers, for runs and for the scikit-learn estimator."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch

from zsl.data.catalogue import Catalogue
from zsl.data.groups import Grouping, grouping_of
from zsl.data.photo_set import BOX, IN_FRAME, PhotoSet
from zsl.data.sufficiency import can_learn_attributes
from zsl.encoders import encoder_named
from zsl.registry import BACKBONE, CROP_OF, SMALL, UNBOXED, VLM, WHOLE, WITHOUT_VLM, views_of_fit
from zsl.sampling import apart, even_sample
from zsl.storage.anchors import small_tensors
from zsl.storage.tensors import flatten
from zsl.storage.weights import CASCADE
from zsl.zero_shot.anchoring import Anchoring
from zsl.zero_shot.cascade import Cascade
from zsl.zero_shot.cues import Texts
from zsl.zero_shot.evidence import Recipe
from zsl.zero_shot.familiarity import Familiarity
from zsl.zero_shot.fitting import MIN_SEEN, Fit, Photos, fit
from zsl.zero_shot.spaces import on_device, rows_of

log = logging.getLogger("zsl")

# The evidence is fitted on a sample of at most this size. The other photos stream past, into their classes' means.
MAX_NUMBERS_FITTED, NUMBERS_PER_PART = 50_000_000, 2**23


@dataclass(frozen=True)
class Trained:
    fits: dict[str, Fit]  # by their prefixes
    encoder: str | None
    sample: PhotoSet  # in the order of the folds' rows
    grouping: Grouping  # of the sample
    anchoring: Anchoring  # of the sample
    texts: Texts | None
    small_anchoring: Anchoring | None = None  # of the fit `SMALL`, whose anchors include the pile's photos
    cascade: Cascade | None = None
    unlabelled: dict[str, float] = field(default_factory=dict)  # what became of the pile, as in `Record`
    _judges: dict[str, Familiarity] = field(default_factory=dict)

    @property
    def whole(self) -> Fit:
        return self.fits[WHOLE]

    def familiarity(self, fit: str) -> Familiarity:
        if fit not in self._judges:
            views = views_of_fit(fit, self.sample.views)
            anchoring = (
                self.small_anchoring if fit == SMALL and self.small_anchoring else self.anchoring.in_views(views)
            )
            self._judges[fit] = anchoring.familiarity(self.texts if VLM in views else None)
        own = self.fits[fit]
        return self._judges[fit].with_attributes(own.classifier, [] if fit == SMALL else own.folds)

    def small_tensors(self) -> dict[str, torch.Tensor]:
        """What the run stores for the small model's "unknown", and for the cascade."""
        anchoring = self.small_anchoring
        anchors = small_tensors(anchoring.anchors) if anchoring and len(anchoring.kept) else {}
        return anchors | flatten(self.cascade, CASCADE)


def fit_catalogue(
    catalogue: Catalogue, photos: PhotoSet, encoder: str, seed: int, device: torch.device, group: str | None = None
) -> Trained:
    labels, is_sampled, by_id = photos.numbers(catalogue.names), np.zeros(len(photos), bool), photos.ids.argsort()
    is_sampled[by_id] = even_sample(labels[by_id], MAX_NUMBERS_FITTED // sum(photos.widths.values()), 2, seed)
    views = on_device(photos.take(rows := np.flatnonzero(is_sampled)), device)
    # Folds are dealt by position. In this order, neither the photos' ids nor their given order changes the model.
    order = np.lexsort((next(iter(views.values()))[:, ::2].sum(1, dtype=torch.float64).cpu().numpy(), labels[rows]))
    views, rows = rows_of(views, torch.as_tensor(order, device=device)), rows[order]
    grouping = grouping_of(photos, group)
    grouping = grouping._replace(numbers=grouping.numbers[rows])
    groups = apart(grouping.numbers) if grouping.by else None
    anchoring = Anchoring.of(views, torch.as_tensor(labels[rows], device=device), grouping.numbers)
    seen = np.bincount(labels, minlength=len(catalogue.names)) > 0
    log.info("Training on %d photos of %d classes", len(photos), seen.sum())

    def fitted(kind: str, descriptions: np.ndarray, recipe: Recipe) -> Fit:
        sample = {name: views[view] for name, view in views_of_fit(kind, views).items()}, anchoring.labels
        others = partial(stream, photos[~is_sampled], catalogue, kind, device)
        return fit(sample, torch.as_tensor(descriptions, device=device), recipe, others, groups)

    learns = BACKBONE in views and can_learn_attributes(catalogue, seen)
    descriptions = catalogue.values if learns else catalogue.values[:, :0]
    no_phrases, fits = torch.zeros(descriptions.shape[1], 0, device=device), {}
    recipe = Recipe(encoder_named(encoder if learns else None), seed, no_phrases)
    if VLM in views:
        if BACKBONE in views and seen.sum() >= MIN_SEEN:
            fits[WITHOUT_VLM] = fitted(WITHOUT_VLM, descriptions, recipe)
            recipe = fits[WITHOUT_VLM].recipe
        descriptions, phrases = catalogue.descriptions(), torch.as_tensor(catalogue.phrases, device=device)
        recipe = replace(recipe, phrases=phrases, names_are_codes=catalogue.names_are_codes)
    fits[WHOLE] = fitted(WHOLE, descriptions, recipe)
    # The frames of annotated boxes may show many classes, so a bare photo does better as a box of its own.
    if not CROP_OF.keys().isdisjoint(views) and (BOX in photos.metadata or IN_FRAME not in photos.metadata):
        fits[UNBOXED] = fitted(UNBOXED, descriptions, fits[WHOLE].recipe)
    return Trained(fits, encoder if learns else None, photos[rows], grouping, anchoring, texts_of(catalogue, device))


def texts_of(catalogue: Catalogue, device: torch.device) -> Texts | None:
    """None if the classes have no words: their names are codes, and most lack prose."""
    if catalogue.everyday is None:
        return None
    vectors, everyday = (torch.tensor(each, device=device) for each in (catalogue.text_vectors(), catalogue.everyday))
    by_prose = catalogue.names_are_codes
    return None if by_prose and vectors[:, 2].isnan().float().mean() > 0.5 else Texts.of(vectors, everyday, by_prose)


def stream(photos: PhotoSet, catalogue: Catalogue, fit: str, device: torch.device) -> Iterator[Photos]:
    photos = replace(photos, views={name: photos.views[view] for name, view in views_of_fit(fit, photos.views).items()})
    labels = torch.as_tensor(photos.numbers(catalogue.names), device=device)
    for rows, views in photos.batches(NUMBERS_PER_PART // sum(photos.widths.values())):
        yield on_device(views, device), labels[rows]
