"""Additions of version 1, and those that older runs held alone, as entries of version 2."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from features.files import write_bytes, write_json
from features.photos import digest
from zsl.data.entries import Row, units_of
from zsl.data.labels import GIVEN
from zsl.data.photo_set import ADDED, TRAINING, key_of, split_views
from zsl.data.renames import are_related
from zsl.names import name_key
from zsl.options import ModelSettings
from zsl.registry import BACKBONE, VLM
from zsl.storage.bundles import read_bundle
from zsl.storage.label_log import ENDING, ENTRY_VERSION, STATE, LabelLog
from zsl.storage.migrate.entries import Label, OldEntry
from zsl.storage.migrate.runs import OldRun
from zsl.storage.workspace import Workspace

KeyFinder = Callable[[str, str], str]  # from a training photo's id and the key of its features to its key


def to_version_2(workspace: Workspace) -> bool:
    """Returns whether every entry could be read."""
    runs = dict.fromkeys([workspace.published(), *reversed(workspace.readable_runs())])
    old = [run for run in runs if isinstance(run, OldRun) and not run.fault()]
    is_whole = [_upgrade_catalogue(workspace, folder, old) for folder in workspace.additions.glob("[0-9]*")]
    for run in old:
        _log_additions_of(workspace, run)
    return all(is_whole)


def _upgrade_catalogue(workspace: Workspace, folder: Path, runs: list[OldRun]) -> bool:
    """Returns whether every entry could be read."""
    histories: list[list[str]] = []  # each class's names
    with suppress(OSError, ValueError, KeyError):
        histories = [each["names"] for each in json.loads((folder / "catalogue.json").read_bytes())["classes"]]
    own = [run for run in runs if run.record.catalogue == folder.name]
    names = [name for history in histories for name in history] or (own[0].record.classes if own else [])
    is_its = (
        each for each in runs if each in own or (not each.record.catalogue and are_related(names, each.record.classes))
    )
    run, is_whole = next(is_its, None), True
    present = set(run.record.classes if run else ())
    now = {name_key(name): next((n for n in each if n in present), each[-1]) for each in histories for name in each}
    ids = {path.stem for path in folder.glob(f"[0-9]*{ENDING}")} | {id for each in own for id in each.record.entries}
    find_key = cache(partial(_key_finder, run))
    new_keys: dict[str, str] = {}
    for id in sorted(ids):
        path, original = folder / f"{id}{ENDING}", folder / f".{id}.version-1"
        try:
            about, arrays = read_bundle(original if original.exists() else path, ENTRY_VERSION)
        except (OSError, ValueError):
            is_whole = False
            continue
        if about["format_version"] == 1:
            write_bytes(original, (original if original.exists() else path).read_bytes())
            entry = _entry(about, arrays["features"], find_key, new_keys)
            if not (folder / f".{id}.version-2").exists():
                entry.in_names(now).write(path)
    if not (folder / STATE).exists():
        log = LabelLog(workspace, folder.name, stands=dict.fromkeys(sorted(ids), False))
        standing = [id for id in log.stands if not (folder / f"{id}.undone").exists()]
        _write(log.state_after(run.id if run else "", [*names, *present], standing))
    return is_whole


def _key_finder(run: OldRun | None) -> KeyFinder:
    if run is None or not len(photos := run.photos()):
        return lambda id, mark: mark
    by_mark = dict(zip(photos.having(keys="").keyed().keys, photos.keys, strict=True))
    by_id = dict(zip(photos.ids, photos.keys, strict=True)) if run.record.models[BACKBONE].key else {}
    return lambda id, mark: by_mark.get(mark) or by_id.get(id) or mark


def _entry(
    about: dict[str, Any], features: np.ndarray, find_key: Callable[[], KeyFinder], keys: dict[str, str]
) -> OldEntry:
    """`keys` gathers the new keys of the photos that came as features, which were of all views side by side."""
    space, labels = about["space"], []
    mirrored, widths = (
        space["quality"] == "best",
        {BACKBONE: space["n_backbone"], VLM: features.shape[1] - space["n_backbone"]},
    )
    views = split_views(features, {view: width for view, width in widths.items() if width})
    models = {
        BACKBONE: ModelSettings(space["backbone"], space["backbone_key"], mirrored, space["is_fast"]),
        VLM: ModelSettings("", space["vlm_key"]),
    }
    first_views = iter(next(iter(views.values())))
    for photo in about["photos"]:
        label = Label(photo["key"], photo["label"] or "", photo["origin"], photo["id"], photo["file"], photo["was"])
        if label.brings_photo:
            own_key = key_of(next(first_views))
            keys[label.key] = label.key if label.file and len(label.key) > len(own_key) else own_key
        if label.origin == TRAINING and not label.file:
            label = replace(label, key=find_key()(label.id, photo["mark"]))
        labels.append(replace(label, key=keys.get(label.key, label.key)))
    rows, models = [Row(**each) for each in about["rows"]], {view: models[view] for view in views}
    return OldEntry(about["id"], about["training"], about["given"], rows, labels, models=models, views=views)


def _log_additions_of(workspace: Workspace, run: OldRun) -> None:
    """A catalogue's additions are those of the published run, or else of its newest. Each other's wait for it."""
    if run.record.catalogue:
        return
    logs = (log for log in LabelLog.all(workspace) if are_related(log.classes, run.record.classes))
    log = next(logs, LabelLog(workspace, run.id))
    if run.record.entries and not any(workspace.additions.glob(f"*/{run.id}{ENDING}")):
        _entry_of(run).write(log.folder / f"{run.id}{ENDING}")
    if not log.run_id:
        _write(log.state_after(run.id, run.record.classes, run.record.entries))


def _entry_of(run: OldRun) -> OldEntry:
    record, tensors, labels, rows = run.record, run.read("added.safetensors", load_file), list[Label](), []
    parts = [
        tensors[str(number)].reshape(-1, sum(record.widths.values())) for number in range(len(run.stored["additions"]))
    ]
    for each, name, features in zip(run.stored["additions"], run.added_names(), parts, strict=True):
        if each["description"] or each.get("text"):
            rows.append(Row(name, each["description"], units_of(run.catalogue()), each.get("text")))
        for number, vector in enumerate(next(iter(split_views(features, record.widths).values()))):
            file = each["files"][number] if len(each["files"]) == len(features) else ""
            id = each["ids"][number].removeprefix(f"{ADDED}:") if each.get("ids") else f"{name}/{len(labels) + 1}"
            key = (
                each["keys"][number]
                if file and each.get("keys")
                else digest(Path(file))
                if Path(file).is_file()
                else ""
            )
            labels.append(Label(key or key_of(vector), name, GIVEN, id, file))
    if corrections := run.stored["corrections"]:
        key_by_id = dict(zip((photos := run.photos()).ids, photos.keys, strict=True))
        labels += [
            Label(key_by_id.get(each["id"], each["key"]), each["label"] or "", TRAINING, each["id"], was=each["given"])
            for each in corrections
        ]
    views = split_views(np.concatenate(parts), record.widths) if parts else {}
    return OldEntry(run.id, record.training, f"run {run.id}", rows, labels, models=record.models, views=views)


def _write(files: dict[Path, Any]) -> None:
    for path, content in files.items():
        write_json(path, content)
