"""Laying a catalogue's standing additions over a trained run, which gives a new run."""

from dataclasses import replace
from functools import cache

import torch

from zsl.stages.steps.data_photos import DataPhotos
from zsl.stages.steps.describer import Describer
from zsl.stages.steps.inheritance import Inheritance
from zsl.storage.additions import Correction, load_corrections, write_record
from zsl.storage.run import Record, Run
from zsl.storage.weights import copy_training, load_trained, write_class_tables
from zsl.storage.workspace import Workspace

CPU = torch.device("cpu")


def overlay(parent: Run, draft: Run, record: Record, inheritance: Inheritance, device: str) -> None:
    """`record` is the parent's, perhaps with a backbone that it lacked."""
    training, data = Workspace.of(parent).training_of(parent), cache(lambda: DataPhotos.of_run(parent))
    record = inheritance.recorded(replace(record, run_id=draft.id, parent=parent.id, training=training, held_back=None))
    held = {each.id: each for each in load_corrections(parent, CPU)}
    decided = {(photo.id, photo.key): (entry, photo) for entry, photo in inheritance.decisions()}
    by_key = {photo.key: photo for _, photo in decided.values() if photo.id not in held}  # Their folder was renamed.
    corrections: list[Correction] = []
    for each in held.values():
        if pair := decided.pop((each.id, each.key), None):
            label = pair[1].label and inheritance.name_now(pair[1].label)
        elif (photo := by_key.get(each.key)) and inheritance.name_now(photo.was) == each.given != photo.was:
            label = photo.label and inheritance.name_now(photo.label)
            decided.pop((photo.id, photo.key), None)
        else:
            label = each.given
        corrections.append(replace(each, label=label))
    if decided:
        fresh = data().corrections(decided.values(), record, inheritance.name_now)
        corrections += [each for each in fresh if each.id not in held]

    sheet = load_trained(parent, CPU).attributes[:, : len(record.attributes)]
    described = {name for name, row in zip(record.classes, sheet, strict=True) if not row.isnan().all()}
    additions = inheritance.additions(record, described, data, corrections, parent, Describer.of(parent, device))
    copy_training(parent, draft)
    write_record(draft, record, additions, corrections)
    write_class_tables(draft)
