"""An old run stored no anchors, so its familiarity is fitted when it is loaded, on the photos that it kept."""

import logging

import numpy as np
import torch

from features.errors import ZslError
from zsl.data.codes import are_codes
from zsl.data.everyday import EVERYDAY_TEXTS
from zsl.data.photo_set import split_views
from zsl.registry import BACKBONE
from zsl.storage.migrate.weights import ADDED
from zsl.storage.run import MEANS, ReadTexts, Run
from zsl.storage.tensors import read_tensors
from zsl.zero_shot.anchoring import Anchoring
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.cues import Texts
from zsl.zero_shot.familiarity import Familiarity
from zsl.zero_shot.spaces import on_device

log = logging.getLogger("zsl")


def familiarity_of(run: Run, added_names: list[str], classifier: Classifier, fit: str, read: ReadTexts) -> Familiarity:
    record, added, device = run.record, run.read(ADDED, read_tensors), classifier.means.device
    parts = [
        (added[str(number)], [record.classes.index(name)] * len(added[str(number)]))
        for number, name in enumerate(added_names)
    ]
    if record.has_photos:
        examples = run.read("examples.safetensors", read_tensors)
        parts.append((examples["features"], examples["labels"].tolist()))
    width = sum(record.widths.values())
    features = np.concatenate([np.zeros((0, width), np.float32), *(each.numpy() for each, labels in parts if labels)])
    labels, is_whole = np.array([label for _, own in parts for label in own], int), np.isfinite(features).all(1)
    views = on_device(split_views(features[is_whole], record.widths), device)
    anchoring = Anchoring.of(views, torch.as_tensor(labels[is_whole], device=device), np.full(is_whole.sum(), -1))
    if fit or not record.has_vlm:
        fits = run.read(MEANS, read_tensors).get(f"{fit}familiarity.unseen", torch.zeros(0))
        return (
            anchoring.in_views({BACKBONE: BACKBONE}).familiarity(None).with_attribute_fits(classifier, fits.to(device))
        )
    return anchoring.familiarity(_texts(run, device, read))


def _texts(run: Run, device: torch.device, read: ReadTexts) -> Texts | None:
    vectors = run.tensors()["descriptions"][:, len(run.record.attributes) :].float().unflatten(1, (3, -1)).to(device)
    if (by_prose := are_codes(run.record.classes)) and vectors[:, 2].isnan().float().mean() > 0.5:
        return None
    try:
        everyday = read(list(EVERYDAY_TEXTS), str(device))
    except (ZslError, OSError) as error:
        log.warning('Run %s judges "unknown" without the classes\' names. %s', run.id, error)
        return None
    return Texts.of(vectors, torch.as_tensor(everyday, device=device), by_prose)
