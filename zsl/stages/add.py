"""`add`: a new run with more classes or photos, and the same encoder."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from features.backbones import find_backbone
from features.embed import load_embedder
from features.errors import ZslError
from zsl.data.class_texts import ClassText
from zsl.data.readers import feature_table, open_export
from zsl.data.readers.feature_table import is_parquet
from zsl.data.sheets.attributes import vectorise
from zsl.data.sheets.later_sheet import read_later_sheet
from zsl.data.source import Source
from zsl.data.vectors import Vectors
from zsl.names import closest, listing, name_key, suggestion
from zsl.options import AddOptions, InMemory, located
from zsl.report.page import report_run
from zsl.stages.steps.describer import Describer
from zsl.stages.steps.inheritance import with_text_vectors
from zsl.stages.steps.inputs import InputReader, vlm_of
from zsl.storage.additions import Addition, load_additions, without_repeats, write_record
from zsl.storage.examples import load_examples
from zsl.storage.run import Record, Run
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
    earlier, describer = load_additions(parent, CPU), Describer.of(parent, options.device)
    record, new = parent.record, _new_rows(parent, options, describer) if options.attributes else []
    if options.photos:
        if not record.has_photos and not any(len(each.features) for each in earlier):
            record = _with_backbone(record, located(options.photos), options)
        new += _new_photos(parent, earlier, _photos(parent, record, options, [each.name for each in new]))
    if not new:
        given = " and ".join(str(each) for each in (options.attributes, options.photos) if each)
        raise ZslError(f"{given}: run {parent.id} has all of this already. Give new classes or new photos.")
    with workspace.draft() as draft:
        copy_training(parent, draft)
        record = replace(record, run_id=draft.id, parent=parent.id, held_back=None)
        write_record(draft, record, earlier + with_text_vectors(new, describer))
        write_class_tables(draft)
        report_run(draft)
    workspace.publish()
    return workspace.find(draft.id)


def _new_rows(run: Run, options: AddOptions, describer: Describer | None) -> list[Addition]:
    """The rows that the run lacks, so that the whole sheet can be given again with a row more."""
    assert options.attributes
    sheet = read_later_sheet(located(options.attributes), run.training_sheet, options, names_suffice=bool(describer))
    names, classifier = load_current(run, CPU)
    current = dict(zip(map(name_key, names), classifier.attributes.numpy()[:, : len(run.attributes)], strict=True))
    trained, new = set(map(name_key, run.record.classes)), []
    said = {name_key(each.name): each.text for each in load_additions(run, CPU) if each.text}
    vectors = vectorise(sheet.descriptions.values(), run.attributes)
    for (name, description), vector in zip(sheet.descriptions.items(), vectors, strict=True):
        key, text = name_key(name), ClassText.of(name, sheet)
        if (before := current.get(key)) is not None:
            same_values = np.isnan(vector).all() or np.allclose(before, vector, rtol=1e-4, atol=0, equal_nan=True)
            has_new_prose = bool(describer and text.prose) and key not in trained and text != said.get(key)
            if same_values and not (has_new_prose and np.isnan(vector).all() == np.isnan(before).all()):
                continue
            if key in trained and not np.isnan(before).all():
                raise ZslError(
                    f'{sheet.place_of(name)}: "{name}" was trained on with other attributes. To change them, edit '
                    "the training sheet and train again; to add a class, give it another name."
                )
        new.append(Addition(name, description, torch.zeros(0, run.record.n_features), [], text))
    return new


def _with_backbone(record: Record, photos: Path | InMemory, options: AddOptions) -> Record:
    """A run without photos needs no backbone. Its first photos bring one, unless they are a table that lacks it."""
    if isinstance(photos, InMemory) or is_parquet(photos):
        dim = feature_table.read(photos, labelled=False).dim if "embedding" in feature_table.column_names(photos) else 0
        return replace(record, n_features=dim + record.n_vlm_features)
    backbone = find_backbone(record.settings["backbone"], record.settings["quality"] == "best", record.is_fast)
    (vector,) = load_embedder(backbone, options.precision, options.device, vlm_of(record))([Image.new("RGB", (64, 64))])
    return replace(record, n_features=len(vector), backbone_key=backbone.key)


def _new_photos(run: Run, earlier: list[Addition], given: list[Addition]) -> list[Addition]:
    (features, labels), trained = load_examples(run, CPU), list(map(name_key, run.record.classes))
    new = []
    for addition in given:
        key = name_key(addition.name)
        same_class = [each.features for each in earlier if name_key(each.name) == key]
        same_class += [features[labels == trained.index(key)]] if key in trained else []
        addition = without_repeats(addition, torch.cat([addition.features[:0], *filter(len, same_class)]))
        new += [addition] if len(addition.features) else []
    return new


def _photos(run: Run, record: Record, options: AddOptions, described: list[str]) -> list[Addition]:
    assert options.photos
    known, classifier = load_current(run, CPU)
    without_photos = [name for name, seen in zip(known, classifier.seen.tolist(), strict=True) if not seen]
    path = located(options.photos)
    export = None if run.record.reads_text else open_export(path, options.encoding)
    reader = InputReader(record)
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
            log.info('"%s" is a new class, with no row in the sheet.%s', label, suggestion(label, known))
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
