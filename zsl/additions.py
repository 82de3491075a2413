"""Classes and photos that were added to a run without training.

A run keeps them as descriptions and backbone features, apart from its weights, so that they can be laid
over any later model.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from features.errors import ZslError
from zsl.classifier import Classifier
from zsl.data.attributes import Attribute, vectorise
from zsl.data.names import listing, name_key
from zsl.data.sheet import Description
from zsl.encoders import Photos
from zsl.inputs import embed_files
from zsl.options import HardwareOptions
from zsl.run import ADDED, Record, Run
from zsl.tensors import read_tensors, write_tensors
from zsl.workspace import Workspace

log = logging.getLogger("zsl")

SAME_PHOTO_COSINE = 0.9995


@dataclass(frozen=True)
class Addition:
    name: str
    description: Description
    features: Tensor  # (n_photo, n_feature); there may be no rows
    files: list[str]  # the photos, to extract again for another backbone; empty if they came as features


def load_additions(run: Run, device: torch.device) -> list[Addition]:
    features = read_tensors(run, ADDED, device)
    return [Addition(**each, features=features[str(index)]) for index, each in enumerate(run.record.additions)]


def write_record(run: Run, record: Record, additions: list[Addition]) -> None:
    write_tensors(run.folder / ADDED, {str(index): each.features for index, each in enumerate(additions)})
    listed = [{"name": each.name, "description": each.description, "files": each.files} for each in additions]
    run.write_record(replace(record, additions=listed))


def apply_additions(run: Run, classifier: Classifier, additions: list[Addition]) -> tuple[list[str], Classifier]:
    names = list(run.record.classes)
    if not additions:
        return names, classifier
    index = {name_key(name): position for position, name in enumerate(names)}
    rows, labels = list(classifier.attributes), []
    described = classifier.attributes.new_tensor(vectorise((each.description for each in additions), run.attributes))
    for addition, row in zip(additions, described, strict=True):
        position = index.setdefault(name_key(addition.name), len(names))
        if position == len(names):
            names.append(addition.name)
            rows.append(row)
        elif addition.description:
            rows[position] = row
        labels += [position] * len(addition.features)
    features = torch.cat([addition.features for addition in additions])
    return names, classifier.extended(torch.stack(rows), features, classifier.n_photos.new_tensor(labels))


def without_repeats(addition: Addition, known: Tensor) -> Addition:
    """Leave out the photos that are among `known`, the features (n_photo, n_feature) of its class."""
    cosines = normalize(addition.features, dim=-1) @ normalize(known, dim=-1).T
    new = ~(cosines > SAME_PHOTO_COSINE).any(-1)
    files = [file for file, keep in zip(addition.files, new.tolist(), strict=False) if keep]
    return replace(addition, features=addition.features[new], files=files)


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
    return torch.from_numpy(embed_files(record, {str(path): path for path in paths}, hardware).whole())
