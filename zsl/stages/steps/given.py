"""Reading the sheet and the photos that `add` is given, and finding what is new in them."""

import logging
import re
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from features.backbones import find_backbone
from features.embed import load_embedder
from features.errors import ZslError
from features.photos import digest
from zsl.data.class_texts import ClassText
from zsl.data.readers import feature_table, open_export
from zsl.data.readers.feature_table import is_parquet
from zsl.data.sheets.attributes import vectorise
from zsl.data.sheets.later_sheet import read_later_sheet
from zsl.data.source import Source
from zsl.data.vectors import Vectors
from zsl.names import closest, listing, name_key, suggestion
from zsl.options import AddOptions, InMemory, located
from zsl.stages.steps.data_photos import DataPhotos
from zsl.stages.steps.describer import Describer
from zsl.stages.steps.inheritance import Inheritance, units_of
from zsl.stages.steps.inputs import InputReader, vlm_of
from zsl.storage.additions import load_additions
from zsl.storage.ledger import GIVEN, Photo, Row, mark_of
from zsl.storage.run import Record, Run
from zsl.storage.weights import load_current

log = logging.getLogger("zsl")

CPU = torch.device("cpu")


def new_rows(run: Run, options: AddOptions, describer: Describer | None) -> list[Row]:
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


def with_backbone(record: Record, photos: Path | InMemory, options: AddOptions) -> Record:
    """A run without photos needs no backbone. Its first photos bring one, unless they are a table that lacks it."""
    if isinstance(photos, InMemory) or is_parquet(photos):
        dim = feature_table.read(photos, labelled=False).dim if "embedding" in feature_table.column_names(photos) else 0
        return replace(record, n_features=dim + record.n_vlm_features)
    backbone = find_backbone(record.settings["backbone"], record.settings["quality"] == "best", record.is_fast)
    (vector,) = load_embedder(backbone, options.precision, options.device, vlm_of(record))([Image.new("RGB", (64, 64))])
    return replace(record, n_features=len(vector), backbone_key=backbone.key)


def new_photos(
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


def read_photos(run: Run, record: Record, options: AddOptions, described: list[str]) -> tuple[list[Photo], np.ndarray]:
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
