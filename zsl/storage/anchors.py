"""Familiarity as tensors.

The anchors' vectors belong to a fit, whose file the runs that keep it share. Each run has their present labels, and
anchors of its own for the photos that have come since.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from zsl.data.photo_set import PhotoSet
from zsl.registry import BACKBONE, CROP_OF, SMALL, VLM, outputs_among, views_of_fit
from zsl.sampling import even_sample
from zsl.storage.record import Record
from zsl.storage.tensors import unflatten
from zsl.zero_shot.cues import Anchors, Texts
from zsl.zero_shot.familiarity import Familiarity, Standards
from zsl.zero_shot.fitting import MIN_SEEN
from zsl.zero_shot.spaces import on_device

LABELS = "anchors.labels"
OF_SMALL = [f"{SMALL}anchors.{name}" for name in (BACKBONE, "guesses", "groups")]
MAX_LATER = 256


def fit_tensors(anchors: Anchors, keys: Iterable[str]) -> dict[str, Tensor]:
    views = {f"anchors.{view}": each for view, each in anchors.views.items()}
    return views | {"anchors.groups": anchors.groups, "anchors.keys": torch.from_numpy(_numbers_of(keys))}


def small_tensors(anchors: Anchors) -> dict[str, Tensor]:
    """The small model's own anchors. Most are unlabelled photos, filed under their guessed classes."""
    return dict(zip(OF_SMALL, (anchors.views[BACKBONE], anchors.labels, anchors.groups), strict=True))


def later_tensors(fitted: dict[str, Tensor], photos: PhotoSet, classes: list[str], new: set[str]) -> dict[str, Tensor]:
    """For a run that keeps this fit. `photos` are all that it has, and `new` the keys of those labelled since."""
    keys, labels, kept = _numbers_of(photos.keys), photos.numbers(classes), fitted["anchors.keys"].numpy()
    label_of = dict(zip(keys.tolist(), labels.tolist(), strict=True))
    rows = np.flatnonzero(np.array([key in new for key in photos.keys], bool) & ~np.isin(keys, kept))
    rows = rows[even_sample(labels[rows], MAX_LATER, 1, 0)]
    every = torch.tensor([*(label_of.get(key, -1) for key in kept.tolist()), *labels[rows]], device="cpu")
    later = (
        Anchors.of(on_device(outputs_among(photos.take(rows)), every.device), every, every).views if len(rows) else {}
    )
    return {LABELS: every} | {f"later.{view}": each for view, each in later.items()}


def familiarity_of(tensors: dict[str, Tensor], fit: str, record: Record) -> Familiarity:
    if fit == SMALL and OF_SMALL[0] in tensors:
        vectors, guesses, groups = map(tensors.__getitem__, OF_SMALL)
        own = Anchors({BACKBONE: vectors}, guesses, groups)
        return Familiarity(own, None, unflatten(Standards, tensors, f"{fit}standards"))
    stored = {
        name: view for name, view in outputs_among(views_of_fit(fit, record.widths)).items() if name not in CROP_OF
    }
    texts, anchors, standards = None, None, Standards()
    if "everyday" in tensors and VLM in stored:
        vectors = tensors["descriptions"][:, len(record.attributes) :].float().unflatten(1, (3, -1))
        texts = Texts.of(vectors, tensors["everyday"], bool(tensors["by_prose"]))
    if fit != SMALL and (labels := tensors.get(LABELS)) is not None and len(labels[labels >= 0].unique()) >= MIN_SEEN:
        views = {
            name: torch.cat([tensors[key] for key in (f"anchors.{view}", f"later.{view}") if key in tensors])
            for name, view in stored.items()
        }
        # A class's later photos count as one group, as nothing has tested whether they are more.
        groups = torch.cat([tensors["anchors.groups"], -1 - labels[len(tensors["anchors.groups"]) :]])
        anchors, standards = (
            Anchors(views, labels, groups),
            unflatten(Standards, tensors, f"{fit}standards"),
        )
    return Familiarity(anchors, texts, standards)


def _numbers_of(keys: Iterable[str]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.blake2b(key.encode(), digest_size=8).digest() for key in keys), "<i8").copy()
