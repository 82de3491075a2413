"""Carrying a catalogue's additions over into a new training."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from features.errors import ZslError
from zsl.data.catalogue import Catalogue
from zsl.data.class_texts import ClassText
from zsl.data.sheets.attributes import vectorise
from zsl.encoders import Photos
from zsl.names import listing, name_key
from zsl.options import HardwareOptions
from zsl.stages.steps.describer import Describer
from zsl.stages.steps.inputs import InputReader
from zsl.storage.additions import Addition, load_additions, without_repeats
from zsl.storage.run import Record, Run
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")


def inherit(
    previous: Run | None, record: Record, catalogue: Catalogue, photos_of: Callable[[list[int]], Photos]
) -> list[Addition]:
    """The additions of this catalogue's `previous` run, less what has since become part of the training data.

    `photos_of` gives the training photos of some of the catalogue's classes.
    """
    if previous is None:
        return []
    index = {name_key(name): position for position, name in enumerate(record.classes)}
    additions = load_additions(previous, torch.device("cpu"))
    features, labels = photos_of([index[key] for each in additions if (key := name_key(each.name)) in index])
    kept = []
    for addition in additions:
        addition = replace(addition, features=_features_for(record, previous.record, addition))
        if (position := index.get(name_key(addition.name))) is not None:
            addition = without_repeats(addition, features[labels == position].cpu())
            is_blank = np.isnan(catalogue.descriptions[position]).all()
            if catalogue.sheet and not (is_blank and addition.description):
                addition = replace(addition, description={}, text=None)
        if addition.is_row or len(addition.features):
            kept.append(addition)
        is_unread = addition.is_row and np.isnan(vectorise([addition.description], catalogue.attributes)).all()
        if is_unread and not record.n_vlm_features:
            log.warning(
                'The row added for "%s" has no column of this sheet, and is not used. Add it again.', addition.name
            )
    return kept


def with_text_vectors(additions: list[Addition], describer: Describer | None) -> list[Addition]:
    texts = [each.text or ClassText.of(each.name) for each in additions]
    vectors = describer.classes(texts) if describer and additions else np.zeros((len(additions), 0), np.float32)
    return [replace(each, text_vectors=torch.from_numpy(row)) for each, row in zip(additions, vectors, strict=True)]


def latest_of_catalogue(workspace: Workspace, names: list[str]) -> Run | None:
    """The published run or, if that is of another catalogue, the newest one that shares half of its classes."""
    classes = set(map(name_key, names))
    for run in filter(None, [workspace.published(), *reversed(workspace.runs())]):
        if not run.missing():
            if 2 * len(classes & set(map(name_key, run.record.classes))) >= len(run.record.classes):
                return run
            if run == workspace.published() and run.record.additions:
                added = listing(dict.fromkeys(each["name"] for each in run.record.additions))
                log.warning("This is another catalogue than that of run %s, so %s stays with that one.", run.id, added)
    return None


def _features_for(record: Record, before: Record, addition: Addition) -> Tensor:
    """The addition's features as the new run's models give them."""
    if not len(addition.features):
        return addition.features.new_zeros(0, record.n_features)
    of_backbone = addition.features[:, : before.n_backbone_features]
    same_backbone, paths = _has_same_backbone(record, before), list(map(Path, addition.files))
    if same_backbone and record.vlm_key == before.vlm_key:
        return addition.features
    is_at_hand = bool(paths) and all(map(Path.is_file, paths))
    if same_backbone and record.has_photos and not (record.vlm_key and is_at_hand):
        return pad(of_backbone, (0, record.n_vlm_features), value=torch.nan)
    if not is_at_hand:
        gone = next((str(path) for path in paths if not path.is_file()), "they came as a table")
        raise ZslError(
            f'The photos added to "{addition.name}" are needed again for this backbone, and are not at hand '
            f"({gone}). Put them back, or `zsl promote` a run from before they were added."
        )
    hardware = HardwareOptions.pick(record.settings)
    return torch.from_numpy(InputReader(record).embed({str(path): path for path in paths}, hardware).whole())


def _has_same_backbone(record: Record, before: Record) -> bool:
    keys = {record.backbone_key, before.backbone_key} - {None}
    same_name = all(record.settings[name] == before.settings[name] for name in ("backbone", "quality"))
    return (
        record.n_backbone_features == before.n_backbone_features
        and record.is_fast == before.is_fast
        and len(keys) < 2
        and (same_name or record.backbone_key == before.backbone_key)
    )
