"""`add`: a new run with more classes or photos, and the same encoder."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from features.errors import ZslError
from zsl.data.readers import open_export
from zsl.data.readers.feature_table import is_parquet
from zsl.data.sheets.attributes import vectorise
from zsl.data.sheets.later_sheet import read_later_sheet
from zsl.data.sheets.sheet import Description, Sheet
from zsl.data.source import Source
from zsl.data.vectors import Vectors
from zsl.names import closest, listing, name_key, suggestion
from zsl.options import AddOptions, InMemory, located
from zsl.report.page import report_run
from zsl.stages.steps.inputs import InputReader
from zsl.storage.additions import Addition, load_additions, without_repeats, write_record
from zsl.storage.examples import load_examples
from zsl.storage.run import Run
from zsl.storage.weights import copy_training, load_current, write_class_tables
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")

CPU = torch.device("cpu")


def add(workspace: Workspace, run_id: str, options: AddOptions) -> Run:
    if not options.attributes and not options.photos:
        raise ZslError("Nothing to add. Give `--attributes SHEET`, `--photos FOLDER` or both.")
    parent = workspace.find(run_id)
    was_published = parent == workspace.published()
    with workspace.training_turn():
        # Neither a run that was published during the wait nor an earlier addition to this run must be undone.
        latest = workspace.published()
        if latest and (was_published or _descends(workspace, latest, parent)):
            parent = latest
        return _add(workspace, parent, options)


def _descends(workspace: Workspace, run: Run, ancestor: Run) -> bool:
    parents = {each.id: each.record.parent for each in workspace.runs() if ancestor.id < each.id <= run.id}
    id: str | None = run.id
    while id in parents:
        id = parents[id]
    return id == ancestor.id


def _add(workspace: Workspace, parent: Run, options: AddOptions) -> Run:
    earlier = load_additions(parent, CPU)
    sheet = (
        read_later_sheet(located(options.attributes), parent.training_sheet, options) if options.attributes else None
    )
    descriptions = _new_descriptions(parent, sheet) if sheet else {}
    no_photos = torch.zeros(0, parent.record.n_features)
    new = [Addition(name, description, no_photos, []) for name, description in descriptions.items()]
    if options.photos:
        (features, labels), trained = load_examples(parent, CPU), list(map(name_key, parent.record.classes))
        for addition in _photos(parent, options, list(descriptions)):
            key = name_key(addition.name)
            same_class = [each.features for each in earlier if name_key(each.name) == key]
            same_class += [features[labels == trained.index(key)]] if key in trained else []
            if len((addition := without_repeats(addition, torch.cat([no_photos, *same_class]))).features):
                new.append(addition)
    if not new:
        given = " and ".join(str(each) for each in (options.attributes, options.photos) if each)
        raise ZslError(f"{given}: run {parent.id} has all of this already. Give new classes or new photos.")
    with workspace.draft() as draft:
        copy_training(parent, draft)
        write_record(draft, replace(parent.record, run_id=draft.id, parent=parent.id, held_back=None), earlier + new)
        write_class_tables(draft)
        report_run(draft)
    workspace.publish()
    return workspace.find(draft.id)


def _new_descriptions(run: Run, sheet: Sheet) -> dict[str, Description]:
    """The rows that the run lacks, so that the whole sheet can be given again with a row more."""
    names, classifier = load_current(run, CPU)
    current = dict(zip(map(name_key, names), classifier.attributes.numpy(), strict=True))
    trained = set(map(name_key, run.record.classes))
    new = {}
    vectors = vectorise(sheet.descriptions.values(), run.attributes)
    for (name, description), vector in zip(sheet.descriptions.items(), vectors, strict=True):
        before = current.get(name_key(name))
        if before is not None and np.allclose(before, vector, rtol=1e-4, atol=0, equal_nan=True):
            continue
        if before is not None and name_key(name) in trained and not np.isnan(before).all():
            raise ZslError(
                f'{sheet.place_of(name)}: "{name}" was trained on with other attributes. To change them, edit '
                "the training sheet and train again; to add a class, give it another name."
            )
        new[name] = description
    return new


def _photos(run: Run, options: AddOptions, described: list[str]) -> list[Addition]:
    assert options.photos
    known, classifier = load_current(run, CPU)
    without_photos = [name for name, seen in zip(known, classifier.seen.tolist(), strict=True) if not seen]
    path = located(options.photos)
    export = None if run.record.reads_text else open_export(path, options.encoding)
    reader = InputReader(run.record)
    vectors = _fitted_part(reader, export, options) if export else reader.read([path], options, options.encoding)
    spelling = {name_key(name): name for name in [*described, *known]}
    if export:
        labels, files = vectors.labels, [str(export.photos / id) for id in vectors.ids] if export.photos else []
    elif isinstance(path, InMemory) or is_parquet(path) or run.record.reads_text:
        labels, files = vectors.labels, []
        if "" in labels:
            raise ZslError(f"{path}, row {labels.index('') + 1}: the photo has no label. Fill in its class.")
    else:
        labels, files = _folder_labels(path, vectors, set(spelling), described), [str(path / id) for id in vectors.ids]
    given = set(map(name_key, labels))
    waiting = [name for name in [*described, *without_photos] if name_key(name) not in given]
    additions, features = [], torch.from_numpy(vectors.whole())
    for label in dict.fromkeys(labels):
        if name_key(label) not in spelling:
            if near := closest(label, _same_numbers(label, waiting), cutoff=0.85):
                raise ZslError(
                    f'{path}: no class is named "{label}", and "{near}" has no photos. Rename the photos if they '
                    f'are of that class; if not, add a row for "{label}" with `--attributes`.'
                )
            log.info('"%s" is a new class, known by its photos alone.%s', label, suggestion(label, known))
        rows = [row for row, each in enumerate(labels) if each == label]
        own_files = [files[row] for row in rows if files]
        additions.append(Addition(spelling.get(name_key(label), label), {}, features[rows], own_files))
    return additions


def _fitted_part(reader: InputReader, export: Source, options: AddOptions) -> Vectors:
    every = export.photo_ids()
    ids = [id for id, label in zip(every, export.labels_of(every), strict=True) if label and not export.is_test(id)]
    if not ids:
        raise ZslError(f"{export.path} has no photo with a class that is not for testing. Give one class's folder.")
    if len(ids) < len(every):
        log.warning(
            "%s: %d photos are left out, as they are for testing or have no class.", export.path, len(every) - len(ids)
        )
    return reader.embed_export(export, ids, options)


def _folder_labels(path: Path, vectors: Vectors, classes: set[str], described: list[str]) -> list[str]:
    """`path` is a folder of class folders, one class's folder, or a photo in that."""
    folder = path.name if path.is_dir() else path.parent.name
    if path.is_file() or name_key(folder) in classes or not any(vectors.labels):
        return [described[0] if len(described) == 1 and name_key(folder) not in classes else folder] * len(vectors.ids)
    if loose := [id for id, label in zip(vectors.ids, vectors.labels, strict=True) if not label]:
        raise ZslError(
            f"{path} holds both folders and loose photos ({listing(loose)}). Keep one folder of photos per class "
            "in it, or put one class's photos directly in it."
        )
    return vectors.labels


def _same_numbers(name: str, others: list[str]) -> list[str]:
    """Bolt M6 is no misspelling of Bolt M8."""
    return [other for other in others if re.findall(r"\d+", other) == re.findall(r"\d+", name)]
