"""Whether a run that nobody watches may take the published one's place."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from features.files import DamagedError
from zsl.data.sufficiency import MIN_DESCRIBED
from zsl.encoders import Examples, encoder_named
from zsl.names import listing
from zsl.report.figures import percent
from zsl.stages.steps.fitting import Trained
from zsl.stages.steps.kinship import kinship, profile_of_run
from zsl.storage.examples import load_examples
from zsl.storage.ledger import Profile, mark_of
from zsl.storage.run import Record, Run
from zsl.storage.weights import load_trained
from zsl.zero_shot import metrics
from zsl.zero_shot.classifier import is_described
from zsl.zero_shot.fitting import fit
from zsl.zero_shot.outcomes import Outcomes

MAX_SHARE_LOST = 0.2
MIN_CLASSES_COMPARED = 2

Figures = dict[str, Any]


def reason_to_hold_back(
    published: Run, record: Record, profile: Profile, trained: Trained, n_photos: np.ndarray, margin: float
) -> str | None:
    """n_photos: (n_class,), of the new training. A run on other classes from other paths is no yardstick."""
    try:
        known = profile_of_run(published)
    except DamagedError:
        return f"it cannot be compared with run {published.id}, which is damaged"
    if not (kin := kinship(known, profile)).is_same and set(known.paths).isdisjoint(profile.paths):
        return None
    index, names = {name: k for k, name in enumerate(record.classes)}, published.record.classes
    heirs = np.array([index.get(kin.name(name), -1) for name in names])
    before = load_trained(published, torch.device("cpu")).n_photos.numpy()
    if lost := [name for name, heir in zip(names, heirs, strict=True) if heir < 0]:
        return f"it lacks the class{'es' * (len(lost) > 1)} {listing(lost)}"
    if lost := [name for name, heir, count in zip(names, heirs, before, strict=True) if count and not n_photos[heir]]:
        return f"it has no photos of {listing(lost)} any more"
    counts = np.bincount(heirs, before, len(n_photos))
    if (n_lost := int((counts - n_photos).clip(min=0).sum())) > MAX_SHARE_LOST * before.sum():
        return f"it has lost {n_lost:,} of {before.sum():,} training photos"

    figures = published.record.validation, record.validation
    if not np.array_equal(counts, n_photos):
        figures = _on_common_ground(published, record, trained, heirs, before)
    for figure, classes in (("zero_shot", "held-out"), ("seen", "seen")):
        old, new = (each.get(figure) for each in figures)
        if old is not None and new is not None and new < old - margin:
            return f"validation accuracy on {classes} classes fell from {percent(old)} to {percent(new)}"
    return None


def _on_common_ground(
    published: Run, record: Record, trained: Trained, heirs: np.ndarray, before: np.ndarray
) -> tuple[Figures, Figures]:
    """Both trainings are validated again on the classes that both have, and scored on the photos that both have.

    Each learns from its own photos, labels and sheet, without the vision-language model. `heirs` and `before` are
    (n_old_class,): each published class's number in the new run, and its count of photos.
    """
    plain = trained.without_vlm or trained
    features, labels = plain.sample
    old_features, old_labels = load_examples(published, features.device)
    old_features = old_features[:, : published.record.n_backbone_features]
    is_common = (before > 0) & (np.bincount(heirs)[heirs] == 1) & plain.classifier.seen.cpu().numpy()[heirs]
    if len(classes := np.flatnonzero(is_common)) < MIN_CLASSES_COMPARED:
        return {}, {}
    old_marks, marks = (np.array([mark_of(row) for row in each.cpu().numpy()]) for each in (old_features, features))
    in_new, in_old = np.isin(old_marks, marks), np.isin(marks, old_marks)
    if not in_old.any():  # Another backbone gives other features.
        in_new[:], in_old[:] = True, True
    # The published run kept a sample of its photos, so the new one's others are thinned out alike.
    rates = np.zeros(len(record.classes))
    rates[heirs] = np.bincount(old_labels.cpu().numpy(), minlength=len(before)) / before.clip(min=1)
    rows = in_old | (np.random.default_rng(0).random(len(labels)) < rates[labels.cpu().numpy()])
    chosen = torch.as_tensor(rows, device=labels.device)
    old = Examples(old_features, old_labels, load_trained(published, features.device, with_vlm=False).attributes)
    new = Examples(features[chosen], labels[chosen], plain.classifier.attributes)
    seed = record.settings["seed"]
    return (
        _validation(old, classes, in_new, published.record.encoder, seed),
        _validation(new, heirs[classes], in_old[rows], record.encoder, seed),
    )


def _validation(
    photos: Examples, classes: np.ndarray, is_scored: np.ndarray, encoder: str | None, seed: int
) -> Figures:
    """Of `classes` (n_way,), in that order, so that both runs get the same folds of classes. is_scored: (n_photo,)."""
    numbers: Tensor = torch.full((len(photos.attributes),), -1, device=photos.labels.device)
    numbers[classes] = torch.arange(len(classes), device=numbers.device)
    rows, attributes = numbers[photos.labels] >= 0, photos.attributes[classes]
    if len(numbers[photos.labels[rows]].unique()) < len(classes):
        return {}
    if is_described(attributes).sum() < MIN_DESCRIBED:
        encoder, attributes = None, attributes[:, :0]
    fitted = fit(
        Examples(photos.features[rows], numbers[photos.labels[rows]], attributes), encoder_named(encoder), seed
    )
    scored = is_scored[rows.cpu().numpy()][torch.cat([fold.rows for fold in fitted.folds]).cpu().numpy()]
    return metrics.validation(Outcomes(**{name: column[scored] for name, column in vars(fitted.outcomes).items()}))
