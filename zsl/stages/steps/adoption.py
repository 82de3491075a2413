"""Starting the record of additions from runs: those of the first release, or a copy that came without it."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from features.photos import digest
from zsl.stages.steps.inheritance import units_of
from zsl.stages.steps.kinship import find_catalogue, kinship, profile_of_run
from zsl.storage.additions import load_additions, load_corrections
from zsl.storage.ledger import ADDED, GIVEN, TRAINING, Entry, Ledger, Photo, Profile, Row, Space, mark_of
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace

CPU = torch.device("cpu")


def adopt_additions(workspace: Workspace, chosen: Run | None = None) -> None:
    """See to it that the record has those of the published run and of `chosen`. Needs the training turn."""
    if workspace.has_unrecorded_additions():
        _found(workspace)
    ledger = Ledger(workspace)
    for run in filter(None, [workspace.published(), chosen]):
        if (
            ledger.held_by(run) == [run.id]
            and run.record.catalogue not in ledger.catalogues()
            and not ledger.owner(run.id)
        ):
            catalogue, kin = find_catalogue(workspace, profile_of_run(run))
            ledger.keep_profile(catalogue or run.id, kin.merged)
            ledger.write(catalogue or run.id, _entry_of(workspace, run))


def _found(workspace: Workspace) -> None:
    """Each catalogue's additions are those of the published run, or else of its newest one."""
    ledger, profiles = Ledger(workspace), list[Profile]()
    with ledger.founding():
        for run in dict.fromkeys(filter(None, [workspace.published(), *reversed(workspace.runs())])):
            if run.fault() or any(kinship(each, profile_of_run(run)).is_same for each in profiles):
                continue
            profiles.append(profile_of_run(run))
            if run.record.has_additions:
                ledger.write(run.id, _entry_of(workspace, run))
                ledger.keep_profile(run.id, kinship(None, profiles[-1]).merged)


def _entry_of(workspace: Workspace, run: Run) -> Entry:
    record, additions, photos = run.record, load_additions(run, CPU), list[Photo]()
    rows = [
        Row(each.name, each.description, units_of(record), asdict(each.text) if each.text else None)
        for each in additions
        if each.is_row
    ]
    for each in additions:
        for number, vector in enumerate(each.features.numpy()):
            file = each.files[number] if len(each.files) == len(each.features) else ""
            key = each.keys[number] if each.keys else digest(Path(file)) if Path(file).is_file() else mark_of(vector)
            id = each.ids[number].removeprefix(f"{ADDED}:") if each.ids else f"{each.name}/{len(photos) + 1}"
            photos.append(Photo(GIVEN, id, each.name, key, file))
    for one in load_corrections(run, CPU):
        file = str(Path(record.photo_root, one.id)) if record.photo_root else ""
        mark = mark_of(one.features.numpy()[: record.n_backbone_features])
        photos.append(Photo(TRAINING, one.id, one.label, one.key, file, one.given, mark))
    features = np.concatenate(
        [np.zeros((0, record.n_features), np.float32), *(each.features.numpy() for each in additions)]
    )
    return Entry(run.id, workspace.training_of(run), f"run {run.id}", Space.of(record), rows, photos, features)
