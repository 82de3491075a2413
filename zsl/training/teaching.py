"""Letting a catalogue's fits learn from a pile, and teaching the small model."""

import logging
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from zsl.data.photo_set import EVENT, PhotoSet
from zsl.options import UNKNOWN_RATE
from zsl.prototypes import RelativeScorer
from zsl.registry import BACKBONE, CROP_OF, FRAME, MIDDLE, SMALL, UNBOXED, VLM, WHOLE, WITHOUT_VLM, views_of_fit
from zsl.sampling import apart, spread
from zsl.training.fitting import Trained
from zsl.zero_shot.anchoring import MAX_ANCHORS, Anchoring
from zsl.zero_shot.cascade import Cascade
from zsl.zero_shot.fitting import Fit
from zsl.zero_shot.pile import MIN_PHOTOS, are_new, photos_wanted
from zsl.zero_shot.pile_fitting import Taught, with_pile
from zsl.zero_shot.small import teach_small
from zsl.zero_shot.spaces import Views, on_device, rows_of

log = logging.getLogger("zsl")

# With fewer unlabelled photos for each class, a fit that has learnt from the attributes is the better small model.
PHOTOS_TO_TEACH = 2


def taught_by(trained: Trained, pile: PhotoSet) -> Trained:
    """pile: in an order that is random, and depends on the photos alone. Its first photos are taken."""
    classifier = trained.whole.classifier
    pile = pile[: photos_wanted(len(classifier.known))]
    taught, report = dict[str, Taught](), dict[str, float]()
    for kind in (WHOLE, UNBOXED) if len(pile) >= MIN_PHOTOS and classifier.known.sum() > 1 else ():
        if kind in trained.fits and (views := _views_for(kind, trained, pile)):
            views, counts = _usable(trained, kind, views, pile)
            if counts["n_used"]:
                taught[kind] = with_pile(trained.fits[kind], views)
                guesses = taught[kind].lesson.guesses
                counts |= {"evenness": guesses.evenness, "trust": guesses.trust}
            report = report or counts
    if taught:
        log.info("Learning from %d unlabelled photos", report["n_used"])
    fits = trained.fits | {kind: each.fit for kind, each in taught.items()}
    return _with_small(replace(trained, fits=fits, unlabelled=report), taught.get(WHOLE))


def _views_for(kind: str, trained: Trained, pile: PhotoSet) -> Views | None:
    """The pile as this fit sees photos. Where a run has a fit for whole frames, only that one learns from those."""
    classifier, has_boxes = trained.fits[kind].classifier, FRAME in pile.views
    if kind == WHOLE and UNBOXED in trained.fits and not has_boxes:
        return None
    views = on_device(pile.take(), classifier.means.device)
    views = {name: views[view] for name, view in views_of_fit(kind if has_boxes else WHOLE, views).items()}
    if (guess := classifier.evidence.guess) and MIDDLE not in views:
        views[MIDDLE] = guess(views)
    return views


def _usable(trained: Trained, kind: str, views: Views, pile: PhotoSet) -> tuple[Views, dict[str, float]]:
    """Without the unknown photos and the repeated ones, whose numbers are returned too."""
    classifier, (labelled, labels) = trained.fits[kind].classifier, trained.fits[kind].sample
    crops = {view: each for view, each in views.items() if view not in CROP_OF}
    rows = (trained.familiarity(kind)(crops, classifier.known) > UNKNOWN_RATE).nonzero()[:, 0]
    counts: dict[str, float] = {"n_unknown": len(pile) - len(rows), "n_repeated": 0}
    if len(rows) >= MIN_PHOTOS:
        known, events = rows_of(views, rows), torch.as_tensor(_events(pile), device=rows.device)[rows]
        guessed = RelativeScorer(*classifier.table)(classifier.embed(known)).argmax(1)
        view = next(view for view in (BACKBONE, VLM) if view in views and (view in labelled or not len(labels)))
        is_new = are_new(known[view], guessed, events, labelled.get(view, known[view][:0]))
        rows, counts["n_repeated"] = rows[is_new], int((~is_new).sum())
    return rows_of(views, rows), counts | {"n_used": len(rows) * (len(rows) >= MIN_PHOTOS)}


def _events(pile: PhotoSet) -> np.ndarray:
    """(n_photo,) a number for each event, and one of its own for a photo that has none."""
    return apart(np.unique(["", *pile.metadata.get(EVENT, [""] * len(pile))], return_inverse=True)[1][1:] - 1)


def _with_small(trained: Trained, taught: Taught | None) -> Trained:
    plain = trained.fits.get(WITHOUT_VLM)
    if not (taught and (pile := taught.fit.pile) and {BACKBONE, VLM} <= pile.space.centrings.keys()):
        return replace(trained, cascade=_cascade_by_labels(plain)) if plain else trained
    teacher, probabilities = taught.fit.classifier, taught.lesson.scores.softmax(1)
    is_thin = len(probabilities) < PHOTOS_TO_TEACH * teacher.known.sum()
    if plain and is_thin and not teacher.seen.all() and plain.classifier.known.equal(teacher.known):
        scores = plain.classifier.scores(plain.classifier.embed({BACKBONE: pile.views[BACKBONE]}))
        return replace(trained, cascade=Cascade.fit(scores, probabilities))
    small = teach_small(taught)
    return replace(
        trained,
        fits=trained.fits | {SMALL: small},
        small_anchoring=_anchoring(trained.anchoring, pile.views[BACKBONE], probabilities.argmax(1)),
        cascade=Cascade.fit(small.pile_scores, probabilities),
    )


def _cascade_by_labels(plain: Fit) -> Cascade | None:
    """Without a pile, the labels of the folds' test photos stand in for the full model's answers."""
    scores, labels = [], []
    for fold in plain.folds:
        classifier, embeddings = fold.calibrated(plain.classifier.calibration)
        is_like_later = fold.is_seen | bool((plain.classifier.known & ~plain.classifier.seen).any())
        scores.append(classifier.scores(embeddings[is_like_later]))
        labels.append(fold.labels[is_like_later])
    if not sum(map(len, labels)):
        return None
    every = torch.cat(scores)
    return Cascade.fit(every, torch.zeros_like(every).scatter(1, torch.cat(labels)[:, None], 1))


def _anchoring(labelled: Anchoring, features: Tensor, guessed: Tensor) -> Anchoring:
    """The pile's photos beside some of the labelled ones. features: (n_photo, width). guessed: (n_photo,)."""
    own = (labelled.views.get(BACKBONE, features[:0]), labelled.labels, labelled.groups)
    vectors, labels, groups = (spread(each, MAX_ANCHORS) for each in own)
    every_group = np.r_[groups.cpu().numpy(), np.full(len(guessed), -1)]
    return Anchoring.of({BACKBONE: torch.cat([vectors, features])}, torch.cat([labels, guessed]), every_group)
