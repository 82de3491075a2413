"""Classes and photos that were added to a run without training.

A run keeps them as descriptions and backbone features, apart from its weights, so that they can be laid
over any later model.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zsl.data.sheets.attributes import vectorise
from zsl.data.sheets.sheet import Description
from zsl.names import name_key
from zsl.storage.run import ADDED, Record, Run
from zsl.storage.tensors import read_tensors, write_tensors
from zsl.zero_shot.classifier import Classifier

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
