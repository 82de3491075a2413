"""`add`: a new run with more classes, photos or decisions, or with fewer, and the same encoder."""

import logging
import re
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from features.backbones import find_backbone
from features.embed import load_embedder
from features.errors import ZslError
from features.photos import digest
from zsl.data.class_texts import ClassText
from zsl.data.decisions import read_decisions
from zsl.data.readers import feature_table, open_export
from zsl.data.readers.feature_table import is_parquet
from zsl.data.sheets.attributes import vectorise
from zsl.data.sheets.later_sheet import read_later_sheet
from zsl.data.source import Source
from zsl.data.vectors import Vectors
from zsl.names import closest, listing, name_key, suggestion
from zsl.options import AddOptions, InMemory, Input, located
from zsl.report.page import report_run
from zsl.stages.steps.adoption import adopt_additions
from zsl.stages.steps.data_photos import DataPhotos
from zsl.stages.steps.decisions import decided_photos
from zsl.stages.steps.describer import Describer
from zsl.stages.steps.inheritance import Inheritance, units_of
from zsl.stages.steps.inputs import InputReader, vlm_of
from zsl.stages.steps.kinship import profile_of_run
from zsl.stages.steps.overlay import overlay
from zsl.storage.additions import load_additions
from zsl.storage.ledger import GIVEN, Entry, Ledger, Photo, Row, Space, mark_of
from zsl.storage.run import Record, Run
from zsl.storage.weights import load_current
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")

CPU = torch.device("cpu")

# From a new run's id to what it is to hold, and to the function that records this.
Plan = Callable[[str], tuple[Inheritance, Callable[[], None]]]


def add(workspace: Workspace, run_id: str, options: AddOptions) -> Run:
    given = [each for each in (options.attributes, options.photos, options.labels) if each]
    if bool(given) + bool(options.undo) + bool(options.restore) != 1:
        raise ZslError(
            f"{'That is too much at once' if options.undo or options.restore else 'Nothing to add'}. Give any of "
            "`--attributes SHEET`, `--photos FOLDER` and `--labels TABLE`, or else `--undo ID` or `--restore ID`."
        )
    parent = workspace.find(run_id)
    was_published = parent == workspace.published()
    with workspace.training_turn():
        # A run that was published during the wait must not be undone.
        latest = workspace.published()
        if latest and (was_published or workspace.training_of(latest) == workspace.training_of(parent)):
            parent = latest
        adopt_additions(workspace, parent)
        inheritance = _inheritance(workspace, parent, options.undo)
        if given:
            return _add(workspace, parent, inheritance, options, " and ".join(map(_shown, given)))
        if options.undo:
            return _undo(workspace, parent, inheritance, options.undo, options.device)
        return _restore(workspace, parent, inheritance, str(options.restore), options.device)


def promote_with_additions(workspace: Workspace, run_id: str) -> Run:
    """Another training gets the standing additions. Among the runs of one training, additions are all that differs."""
    with workspace.training_turn():
        run = workspace.whole(run_id)
        adopt_additions(workspace, run)
        inheritance, published = _inheritance(workspace, run), workspace.published()
        ledger, catalogue, training = inheritance.ledger, inheritance.catalogue, workspace.training_of(run)
        changes: dict[str, bool] = {}
        if catalogue and published and workspace.training_of(published) == training:
            held = ledger.held_by(published)
            later = [each for each in inheritance.entries if each.training == training and each.id > run.id]
            changes = {each.id: False for each in later if each.id in held}
            changes |= {id: True for id in ledger.held_by(run) if id in ledger.ids(catalogue) and run != published}
            ids = sorted(id for id in {*ledger.standing(catalogue), *changes} if changes.get(id, True))
            for each in inheritance.entries:
                if each.id not in ids:
                    names = listing(each.names)
                    log.warning("This takes back %s (%s). To keep it: zsl add --restore %s", each.given, names, each.id)
            inheritance = replace(inheritance, entries=[ledger.entry(catalogue, id) for id in ids])

        def keep() -> None:
            for id, stands in changes.items():
                ledger.set_standing(str(catalogue), id, stands)

        if [each.id for each in inheritance.entries] == ledger.held_by(run):
            promoted = workspace.promote(run.id)
            keep()
            return promoted
        log.info("Run %s is published with the additions that stand now, as a new run.", run.id)
        return _publish(workspace, run, run.record, lambda _: (inheritance, keep), "auto")


def _inheritance(workspace: Workspace, run: Run, without: str | None = None) -> Inheritance:
    return Inheritance.of(workspace, profile_of_run(run), run.record.catalogue, without)


def _publish(workspace: Workspace, parent: Run, record: Record, plan: Plan, device: str) -> Run:
    """The record of additions changes last. A kill before the run appears leaves it ahead, and the next run follows."""
    with workspace.draft() as draft:
        inheritance, keep = plan(draft.id)
        overlay(parent, draft, record, inheritance, device)
        report_run(draft)
        keep()
        inheritance.keep_profile()
    workspace.publish()
    return workspace.find(draft.id)


def _with_entry(inheritance: Inheritance, entry: Entry) -> tuple[Inheritance, Callable[[], None]]:
    """A catalogue is named after its first entry."""
    catalogue = inheritance.catalogue or entry.id
    extended = replace(inheritance, catalogue=catalogue, entries=[*inheritance.entries, entry])
    return extended, lambda: inheritance.ledger.write(catalogue, entry)


def _undo(workspace: Workspace, parent: Run, inheritance: Inheritance, id: str, device: str) -> Run:
    ledger, catalogue = inheritance.ledger, inheritance.catalogue
    if id not in ledger.held_by(parent):
        runs = (run for run in workspace.readable_runs() if id in run.record.entries)  # Its file may be lost.
        if (
            owner := ledger.owner(id) or next((run.record.catalogue for run in runs), None) or _owner(ledger, id)
        ) != catalogue:  # It may be what stops that catalogue's training.
            ledger.set_standing(owner, id, False)
            log.info("Addition %s is taken back from another catalogue. This run stays as it is.", id)
            return parent
        if id in ledger.ids(owner) and id not in ledger.standing(owner):
            raise ZslError(f"Addition {id} has been taken back already. `zsl additions` lists those that stand.")
    return _publish(
        workspace,
        parent,
        parent.record,
        lambda _: (inheritance, partial(ledger.set_standing, str(catalogue), id, False)),
        device,
    )


def _restore(workspace: Workspace, parent: Run, inheritance: Inheritance, id: str, device: str) -> Run:
    ledger = inheritance.ledger
    entry = ledger.entry(owner := _owner(ledger, id), id)
    if owner != inheritance.catalogue:
        copy = partial(replace, entry, training=workspace.training_of(parent))
        return _publish(workspace, parent, parent.record, lambda new: _with_entry(inheritance, copy(id=new)), device)
    if id in ledger.held_by(parent) and id in ledger.standing(owner):
        raise ZslError(f"Run {parent.id} has addition {id} already. `zsl additions` lists the others.")
    entries = sorted({each.id: each for each in [*inheritance.entries, entry]}.values(), key=lambda each: each.id)
    restored = replace(inheritance, entries=entries), partial(ledger.set_standing, owner, id, True)
    return _publish(workspace, parent, parent.record, lambda _: restored, device)


def _owner(ledger: Ledger, id: str) -> str:
    if catalogue := ledger.owner(id):
        return catalogue
    raise ZslError(f'{ledger.folder.parent} has no addition "{id}". `zsl additions` lists them.')


def _shown(given: Input) -> str:
    return str(located(given)).replace("The table", "the table", isinstance(given, InMemory))


def _add(workspace: Workspace, parent: Run, inheritance: Inheritance, options: AddOptions, given: str) -> Run:
    record = inheritance.recorded(parent.record)
    rows = _new_rows(parent, options, Describer.of(parent, options.device)) if options.attributes else []
    described = [each.name for each in rows]
    if options.photos and not record.has_photos and not inheritance.photos():
        record = _with_backbone(record, located(options.photos), options)
    photos, features = list[Photo](), np.zeros((0, record.n_features), np.float32)
    if options.photos:
        photos, features = _new_photos(parent, inheritance, *_photos(parent, record, options, described))
    if options.labels:
        decisions = read_decisions(located(options.labels), options.encoding)
        classes = [*described, *(str(each.label) for each in photos), *load_current(parent, CPU)[0]]
        decided, more = decided_photos(parent, inheritance, decisions, classes)
        photos, features = photos + decided, np.concatenate([features, more]) if len(more) else features
    if rows or photos:
        entry = Entry("", workspace.training_of(parent), given, Space.of(record), rows, photos, features)
        return _publish(
            workspace, parent, record, lambda id: _with_entry(inheritance, replace(entry, id=id)), options.device
        )
    if record.entries == inheritance.ledger.held_by(parent):
        raise ZslError(f"{given}: run {parent.id} has all of this already. Give new classes, photos or decisions.")
    return _publish(workspace, parent, record, lambda _: (inheritance, lambda: None), options.device)


def _new_rows(run: Run, options: AddOptions, describer: Describer | None) -> list[Row]:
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
        new.append(Row(name, description, units_of(run.record), asdict(text)))
    return new


def _with_backbone(record: Record, photos: Path | InMemory, options: AddOptions) -> Record:
    """A run without photos needs no backbone. Its first photos bring one, unless they are a table that lacks it."""
    if isinstance(photos, InMemory) or is_parquet(photos):
        dim = feature_table.read(photos, labelled=False).dim if "embedding" in feature_table.column_names(photos) else 0
        return replace(record, n_features=dim + record.n_vlm_features)
    backbone = find_backbone(record.settings["backbone"], record.settings["quality"] == "best", record.is_fast)
    (vector,) = load_embedder(backbone, options.precision, options.device, vlm_of(record))([Image.new("RGB", (64, 64))])
    return replace(record, n_features=len(vector), backbone_key=backbone.key)


def _new_photos(
    run: Run, inheritance: Inheritance, photos: list[Photo], features: np.ndarray
) -> tuple[list[Photo], np.ndarray]:
    """Those that neither the record nor the training data has in the same class."""
    labels = {key: photo.label for key, (_, photo, _) in inheritance.photos().items()}
    is_trained = DataPhotos.of_run(run).holds(photos, features)
    first: dict[str, int] = {}
    for row, photo in enumerate(photos):
        twin = photos[first.setdefault(photo.key, row)]
        if twin.label != photo.label:
            log.warning('"%s" is left out: it is the same photo as "%s", of "%s".', photo.id, twin.id, twin.label)
    rows = [row for key, row in first.items() if labels.get(key) != photos[row].label and not is_trained[row]]
    if 0 < len(rows) < len(photos):
        log.info("%d of the %d photos are known already, or are given twice.", len(photos) - len(rows), len(photos))
    return [photos[row] for row in rows], features[rows]


def _photos(run: Run, record: Record, options: AddOptions, described: list[str]) -> tuple[list[Photo], np.ndarray]:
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
    for label in dict.fromkeys(labels):
        if name_key(label) not in spelling:
            if near := closest(label, _same_numbers(label, waiting), cutoff=0.85):
                raise ZslError(
                    f'{path}: no class is named "{label}", and "{near}" has no photos. Rename the photos if they '
                    f'are of that class; if not, add a row for "{label}" with `--attributes`.'
                )
            log.info('"%s" is a new class, with no row in the sheet.%s', label, suggestion(label, known))
            spelling[name_key(label)] = label
    features, files = vectors.whole(), files or [""] * len(labels)
    return [
        Photo(GIVEN, id, spelling[name_key(label)], digest(Path(file)) if file else mark_of(vector), file)
        for id, label, file, vector in zip(vectors.ids, labels, files, features, strict=True)
    ], features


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
