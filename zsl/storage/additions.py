"""What a run holds of its catalogue's additions: classes, photos and corrected labels, apart from its weights."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor

from features.photos import digest
from zsl.data.class_texts import ClassText
from zsl.data.sheets.attributes import vectorise
from zsl.data.sheets.sheet import Description
from zsl.encoders import Photos
from zsl.names import name_key
from zsl.storage.run import ADDED, Record, Run
from zsl.storage.tensors import read_tensors, write_tensors
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.evidence import backbone_part

REJECT = "reject"


@dataclass(frozen=True)
class Addition:
    name: str
    description: Description
    features: Tensor  # (n_photo, n_feature); there may be no rows
    files: list[str]  # where the photos came from; empty if they came as features
    text: ClassText | None = None  # if it came as a row of a sheet
    text_vectors: Tensor = field(default_factory=lambda: torch.zeros(0, device="cpu"))  # (3 n_vlm,)
    ids: list[str] = field(default_factory=list)  # of the photos; the first release kept neither these nor keys
    keys: list[str] = field(default_factory=list)  # of the photos in the record of additions

    @property
    def is_row(self) -> bool:
        return bool(self.description or self.text)

    def without_vlm(self, n_vlm: int) -> "Addition":
        return replace(self, features=backbone_part(self.features, n_vlm), text_vectors=self.text_vectors[:0])


@dataclass(frozen=True)
class Correction:
    """A training photo whose label was decided on. Where a label is None, the photo is left out."""

    id: str
    given: str  # its label in DATA
    fitted: str | None  # the label that the run's weights were fitted with
    label: str | None  # the one that counts
    key: str
    features: Tensor  # (n_feature,)


def standing_decisions(run: Run) -> dict[str, str]:
    """The label, or "reject", of each photo that was decided on, by its id among the photos that the run knows."""
    return {id: each["label"] or REJECT for id, each in run.record.decisions.items()}


def settled_photos(run: Run) -> Callable[[Path], bool]:
    """Whether a file was added or rejected. Another photo that has since taken its name was not."""
    known = {(id, each["key"]) for id, each in run.record.decisions.items() if "key" in each}
    known |= {pair for each in run.record.additions for pair in zip(each["files"], each.get("keys", ()), strict=False)}
    files = {file for file, _ in known}
    return lambda file: str(file) in files and (not file.is_file() or (str(file), digest(file)) in known)


def load_corrections(run: Run, device: torch.device) -> list[Correction]:
    if not run.record.corrections:
        return []
    features = read_tensors(run, ADDED, device)["corrections"]
    return [Correction(**each, features=row) for each, row in zip(run.record.corrections, features, strict=True)]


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
            each.get("ids", []),
            each.get("keys", []),
        )
        for index, each in enumerate(run.record.additions)
    ]


def write_record(run: Run, record: Record, additions: list[Addition], corrections: Sequence[Correction] = ()) -> None:
    tensors: dict[str, Tensor] = {}
    listed = []
    for index, each in enumerate(additions):
        features = each.features.reshape(len(each.features), record.n_features)
        tensors |= {str(index): features, f"{index}.texts": each.text_vectors}
        text = each.text and asdict(each.text)
        listed.append(
            {
                "name": each.name,
                "description": each.description,
                "files": each.files,
                "text": text,
                "ids": each.ids,
                "keys": each.keys,
            }
        )
    if corrections:
        tensors["corrections"] = torch.stack([each.features for each in corrections])
    changed = [{name: value for name, value in vars(each).items() if name != "features"} for each in corrections]
    write_tensors(run.folder / ADDED, tensors)
    run.write_record(replace(record, additions=listed, corrections=changed, checksums={}))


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


def moved_photos(corrections: list[Correction], names: list[str], like: Tensor) -> tuple[Photos, Photos]:
    """The photos to take out of the classes that they were fitted with, and those to put into others.

    `like` (..., n_feature) gives the device, and how many of the features count.
    """
    index, moved = {name_key(name): k for k, name in enumerate(names)}, [c for c in corrections if c.fitted != c.label]

    def photos(labels: list[str | None]) -> Photos:
        pairs = [(each.features[: like.shape[-1]], label) for each, label in zip(moved, labels, strict=True) if label]
        features = torch.stack([row for row, _ in pairs]) if pairs else like.new_zeros(0, like.shape[-1])
        return features, like.new_tensor([index[name_key(label)] for _, label in pairs], dtype=torch.long)

    return photos([each.fitted for each in moved]), photos([each.label for each in moved])


def apply_corrections(classifier: Classifier, taken_out: Photos, put_in: Photos) -> Classifier:
    if len(put_in[1]):
        classifier = classifier.extended(classifier.attributes, *put_in)
    if not len(taken_out[1]):
        return classifier
    gone = Classifier.of(classifier.encoder, classifier.calibration, *taken_out, classifier.attributes)
    counts = (classifier.n_photos - gone.n_photos).clamp(min=0)
    sums = classifier.means * classifier.n_photos[:, None] - gone.means * gone.n_photos[:, None]
    return replace(classifier, n_photos=counts, means=sums / counts.clamp(min=1)[:, None] * (counts > 0)[:, None])
