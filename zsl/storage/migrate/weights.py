"""An old run's tensors, under today's names."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from zsl.data.photo_set import split_views
from zsl.data.sheets.attributes import vectorise
from zsl.encoders.photos_only import PhotosOnly
from zsl.encoders.scaling import Whitening
from zsl.registry import BACKBONE, TERMS, VLM, WITHOUT_VLM
from zsl.storage.run import MEANS, Run
from zsl.storage.tensors import flatten, read_tensors
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.spaces import LENGTHS, Spread, on_device

ADDED, VALIDATION = "added.safetensors", "validation.safetensors"
FIELDS = {"sharpness": "inverse_temperature", "looks": "directions"}
REGRESSIONS = ("attributes_to_vlm", "texts_to_backbone", "everything_to_vlm")
PLAIN_PARTS = {"": f"spaces.{BACKBONE}.encoder."}
FUSED_PARTS = {
    "base.": f"spaces.{BACKBONE}.encoder.",
    "backbone_view.": f"spaces.{BACKBONE}.spread.",
    "whitening.": f"spaces.{VLM}.whitening.",
    "vlm_view.": f"spaces.{VLM}.spread.",
    "crowd_names": "terms.crowding.names",
    "crowd": "terms.crowding.means",
    "name_share": "terms.everything to vlm.name_share",
    **{name: f"terms.{name.replace('_', ' ')}" for name in REGRESSIONS},
    "": "",
}
UNTRAINED_LENGTHS = {BACKBONE: 12**0.5, VLM: 20**0.5}  # of the unit vectors of a run that was made without photos


def tensors_of(run: Run, stored: dict[str, Any], added_names: list[str]) -> dict[str, Tensor]:
    old, record = run.read(MEANS, read_tensors), run.record
    old |= run.read(VALIDATION, read_tensors) if run.has(VALIDATION) else {}
    old = {".".join(FIELDS.get(part, part) for part in key.split(".")): each for key, each in old.items()}
    new = {"descriptions": _descriptions(run, old["classifier.attributes"], stored["additions"], added_names)}
    for prefix in {WITHOUT_VLM * key.startswith(WITHOUT_VLM) for key in old}:
        own = {
            key.removeprefix(prefix).removeprefix("classifier."): each
            for key, each in old.items()
            if key.startswith(prefix)
        }
        parts = FUSED_PARTS if record.has_vlm and not prefix else PLAIN_PARTS
        found = {_renamed(key, parts): each for key, each in own.items() if not key.startswith(WITHOUT_VLM)}
        found["means"] = pad(found["means"], (0, 0, 0, len(record.classes) - len(found["means"])))
        found |= (
            _plain(found) if parts is PLAIN_PARTS else _fused(found) if record.has_photos else _untrained(found, run)
        )
        new |= {prefix + key: each for key, each in found.items() if "familiarity" not in key}
    return new


def _renamed(key: str, parts: dict[str, str]) -> str:
    if (name := key.removeprefix("encoder.")) == key:
        return key
    return next(f"evidence.{new}{name.removeprefix(old)}" for old, new in parts.items() if name.startswith(old))


def _plain(found: dict[str, Tensor]) -> dict[str, Tensor]:
    space = {"spread": Spread.neutral(found["means"]), "length": 1.0}
    return flatten({"spaces": {BACKBONE: space}, "weights": found["means"].new_zeros(2, 0)}, "evidence")


def _fused(found: dict[str, Tensor]) -> dict[str, Tensor]:
    terms: dict[str, dict[str, Tensor]] = {name: {} for name in list(TERMS)[:12]}
    terms["crowding"]["centre"] = found["evidence.texts.centres"][:2].mean(0)
    terms["attributes to vlm"]["name_share"] = terms["texts to backbone"]["name_share"] = found["means"].new_zeros(())
    return flatten(
        {"spaces": {view: {"length": LENGTHS[view]} for view in (BACKBONE, VLM)}, "terms": terms}, "evidence"
    )


def _untrained(found: dict[str, Tensor], run: Run) -> dict[str, Tensor]:
    spaces, weights = {}, found["evidence.weights"]
    for view, width in run.record.widths.items():
        same = Whitening(weights.new_zeros(width), torch.eye(width, device="cpu"))
        own = {"whitening": same} if view == VLM else {"encoder": PhotosOnly(same)}
        spaces[view] = {"spread": Spread.neutral(same.matrix), "length": UNTRAINED_LENGTHS[view], **own}
    weights = weights[[0, 0, 1, 2]] * weights.new_tensor([0.5, 0.5, 1, 1])  # The two names had one weight.
    evidence = {"spaces": spaces, "terms": dict.fromkeys(list(TERMS)[:4]), "weights": weights.expand(2, -1)}
    means = weights.new_zeros(len(run.record.classes), sum(run.record.widths.values()))
    return flatten(evidence, "evidence") | {"means": means}


def _descriptions(run: Run, trained: Tensor, additions: list[dict[str, Any]], names: list[str]) -> Tensor:
    rows, added = dict(zip(run.record.classes, trained, strict=False)), run.read(ADDED, read_tensors)
    for number, (name, each) in enumerate(zip(names, additions, strict=True)):
        if name not in rows or each["description"] or each.get("text"):
            values = torch.from_numpy(vectorise([each["description"]], run.attributes)[0])
            rows[name] = torch.cat([values, added.get(f"{number}.texts", values[:0])])[: trained.shape[1]]
    return torch.stack(list(rows.values())).to(trained.dtype)


def with_added_photos(classifier: Classifier, run: Run, names: list[str]) -> Classifier:
    """The stored means lack them. The stored table has them, and gives the answers."""
    added, counts = run.read(ADDED, read_tensors), run.read(MEANS, read_tensors)["classifier.n_photos"]
    labels = [run.record.classes.index(name) for number, name in enumerate(names) for _ in added[str(number)]]
    if not labels:
        return classifier
    features = torch.cat([each for number in range(len(names)) if len(each := added[str(number)])]).nan_to_num(0)
    device = classifier.means.device
    trained = replace(classifier, n_photos=pad(counts, (0, len(classifier.means) - len(counts))).to(device))
    views = on_device(split_views(features.numpy(), run.record.widths), device)
    whole = trained.extended(views, trained.n_photos.new_tensor(labels))
    return replace(classifier, means=whole.means).answering_with(*classifier.table)
