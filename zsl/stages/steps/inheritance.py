"""Carrying a catalogue's additions over into a new training."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from features.errors import ZslError
from zsl.data.sheets.attributes import Attribute, vectorise
from zsl.encoders import Photos
from zsl.names import listing, name_key
from zsl.options import HardwareOptions
from zsl.stages.steps.inputs import InputReader
from zsl.storage.additions import Addition, load_additions, without_repeats
from zsl.storage.run import Record, Run
from zsl.storage.workspace import Workspace
from zsl.zero_shot.classifier import Classifier

log = logging.getLogger("zsl")


def inherit(
    workspace: Workspace, record: Record, classifier: Classifier, photos_of: Callable[[list[int]], Photos]
) -> list[Addition]:
    """This catalogue's additions so far, less what has since become part of the training data.

    `photos_of` gives the training photos of some of the classifier's classes.
    """
    index = {name_key(name): position for position, name in enumerate(record.classes)}
    previous = _latest_of_catalogue(workspace, set(index))
    if previous is None:
        return []
    additions = load_additions(previous, classifier.means.device)
    attributes = [Attribute(**each) for each in record.attributes]
    features, labels = photos_of([index[key] for each in additions if (key := name_key(each.name)) in index])
    kept = []
    for addition in additions:
        addition = replace(addition, features=_features_for(record, previous, addition).to(features.device))
        if (position := index.get(name_key(addition.name))) is not None:
            addition = without_repeats(addition, features[labels == position])
            addition = replace(addition, description={}) if classifier.described[position] else addition
        if addition.description or len(addition.features):
            kept.append(addition)
        if addition.description and np.isnan(vectorise([addition.description], attributes)).all():
            log.warning(
                'The row added for "%s" has no column of this sheet, and is not used. Add it again.', addition.name
            )
    return kept


def _latest_of_catalogue(workspace: Workspace, classes: set[str]) -> Run | None:
    """The published run or, if that is of another catalogue, the newest one that shares half of its classes."""
    for run in filter(None, [workspace.published(), *reversed(workspace.runs())]):
        if not run.missing():
            if 2 * len(classes & set(map(name_key, run.record.classes))) >= len(run.record.classes):
                return run
            if run == workspace.published() and run.record.additions:
                names = listing(dict.fromkeys(each["name"] for each in run.record.additions))
                log.warning("This is another catalogue than that of run %s, so %s stays with that one.", run.id, names)
    return None


def _features_for(record: Record, previous: Run, addition: Addition) -> Tensor:
    """The addition's features as the new run's backbone gives them."""
    if not len(addition.features):
        return addition.features.new_zeros(0, record.n_features)
    before = previous.record
    keys = {record.backbone_key, before.backbone_key} - {None}
    same_name = all(record.settings[name] == before.settings[name] for name in ("backbone", "quality"))
    if (
        record.n_features == before.n_features
        and record.is_fast == before.is_fast
        and len(keys) < 2
        and (same_name or record.backbone_key == before.backbone_key)
    ):
        return addition.features
    paths = list(map(Path, addition.files))
    if not paths or not all(map(Path.is_file, paths)):
        gone = next((str(path) for path in paths if not path.is_file()), "they came as a table")
        raise ZslError(
            f'The photos added to "{addition.name}" are needed again for this backbone, and are not at hand '
            f"({gone}). Put them back, or `zsl promote` a run from before they were added."
        )
    hardware = HardwareOptions.pick(record.settings)
    return torch.from_numpy(InputReader(record).embed({str(path): path for path in paths}, hardware).whole())
