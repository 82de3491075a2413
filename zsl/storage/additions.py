"""Classes and photos that were added to a run without training.

A run keeps them as descriptions and backbone features, apart from its weights, so that they can be laid
over any later model.
"""

from dataclasses import asdict, dataclass, field, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zsl.data.class_texts import ClassText
from zsl.data.sheets.attributes import vectorise
from zsl.data.sheets.sheet import Description
from zsl.names import name_key
from zsl.storage.run import ADDED, Record, Run
from zsl.storage.tensors import read_tensors, write_tensors
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.evidence import backbone_part

SAME_PHOTO_COSINE = 0.9995


@dataclass(frozen=True)
class Addition:
    name: str
    description: Description
    features: Tensor  # (n_photo, n_feature); there may be no rows
    files: list[str]  # the photos, to extract again for another backbone; empty if they came as features
    text: ClassText | None = None  # if it came as a row of a sheet
    text_vectors: Tensor = field(default_factory=lambda: torch.zeros(0, device="cpu"))  # (3 n_vlm,)

    @property
    def is_row(self) -> bool:
        return bool(self.description or self.text)

    def without_vlm(self, n_vlm: int) -> "Addition":
        return replace(self, features=backbone_part(self.features, n_vlm), text_vectors=self.text_vectors[:0])


def load_additions(run: Run, device: torch.device) -> list[Addition]:
    tensors, nothing = read_tensors(run, ADDED, device), torch.zeros(0, device=device)
    return [
        Addition(
            each["name"],
            each["description"],
            tensors[str(index)],
            each["files"],
            ClassText(**each["text"]) if each.get("text") else None,
            tensors.get(f"{index}.texts", nothing),
        )
        for index, each in enumerate(run.record.additions)
    ]


def write_record(run: Run, record: Record, additions: list[Addition]) -> None:
    tensors: dict[str, Tensor] = {}
    listed = []
    for index, each in enumerate(additions):
        features = each.features.reshape(len(each.features), record.n_features)
        tensors |= {str(index): features, f"{index}.texts": each.text_vectors}
        text = each.text and asdict(each.text)
        listed.append({"name": each.name, "description": each.description, "files": each.files, "text": text})
    write_tensors(run.folder / ADDED, tensors)
    run.write_record(replace(record, additions=listed))


def apply_additions(run: Run, classifier: Classifier, additions: list[Addition]) -> tuple[list[str], Classifier]:
    names = list(run.record.classes)
    if not additions:
        return names, classifier
    index = {name_key(name): position for position, name in enumerate(names)}
    rows, labels = list(classifier.attributes), []
    described = classifier.attributes.new_tensor(vectorise((each.description for each in additions), run.attributes))
    for addition, attributes in zip(additions, described, strict=True):
        # A classifier that could learn nothing from the sheet has no attributes.
        row = torch.cat([attributes, addition.text_vectors])[: classifier.attributes.shape[1]]
        position = index.setdefault(name_key(addition.name), len(names))
        if position == len(names):
            names.append(addition.name)
            rows.append(row)
        elif addition.is_row:
            rows[position] = row
        labels += [position] * len(addition.features)
    features = torch.cat([addition.features for addition in additions])
    return names, classifier.extended(torch.stack(rows), features, classifier.n_photos.new_tensor(labels))


def without_repeats(addition: Addition, known: Tensor) -> Addition:
    """Leave out the photos that are among `known`, the features (n_photo, n_feature) of its class."""
    shared = ~torch.cat([addition.features, known]).isnan().any(0)  # Some may lack a model's features.
    cosines = normalize(addition.features[:, shared], dim=-1) @ normalize(known[:, shared], dim=-1).T
    new = ~(cosines > SAME_PHOTO_COSINE).any(-1)
    files = [file for file, keep in zip(addition.files, new.tolist(), strict=False) if keep]
    return replace(addition, features=addition.features[new], files=files)
