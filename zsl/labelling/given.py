"""Reading the sheet and the photos that `add` is given, and finding what is new in them."""

import logging
import re
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from features.errors import ZslError
from features.photos import ENDINGS
from zsl.data.boxes import frames_of, labelled_boxes
from zsl.data.catalogue import Catalogue
from zsl.data.choices import Choices
from zsl.data.entries import Row, name_after, units_of
from zsl.data.groups import with_columns, with_places
from zsl.data.labels import GIVEN, Statement, found_in_data, word_on
from zsl.data.later_sheet import read_later_sheet
from zsl.data.photo_set import PhotoSet
from zsl.data.readers import feature_table, open_source
from zsl.data.readers.photo_folder import in_class_folders
from zsl.data.source import Source
from zsl.data.subjects import picture_of
from zsl.embedding.boxes import with_box_views
from zsl.embedding.embedder import Embedder, log_skipped, presumed_model
from zsl.embedding.queries import as_table, embed_source, export_at, read_queries
from zsl.labelling.known import Known
from zsl.labelling.labelled import Labelled
from zsl.labelling.words import finding_of
from zsl.names import closest, listing, name_key, suggestion
from zsl.options import AddOptions, InMemory, located
from zsl.registry import BACKBONE, MIDDLE, VLM, outputs_among

log = logging.getLogger("zsl")


def new_rows(labelled: Labelled, options: AddOptions) -> list[Row]:
    """The rows that the run lacks, so that the whole sheet can be given again with a row more."""
    assert options.attributes
    record, catalogue, new = labelled.run.record, labelled.catalogue, []
    sheet = read_later_sheet(
        located(options.attributes), catalogue, record.settings.get("missing") or [], options, record.has_vlm
    )
    present = {name_key(name): each for name, each in catalogue.classes.items()}
    for name, row in Catalogue.of(sheet.descriptions, sheet, catalogue.attributes).classes.items():
        if own := present.get(name_key(name)) or present.get(name_key(name_after(name, labelled.entries))):
            is_same = not row.has_values or np.allclose(own.values, row.values, rtol=1e-4, atol=0, equal_nan=True)
            has_new_prose = record.has_vlm and row.text.prose and not own.place and row.text != own.text
            if is_same and not (has_new_prose and row.has_values == own.has_values):
                continue
        _check_not_renamed(labelled, name, row.place)
        if own and own.place and own.has_values:
            raise ZslError(
                f'{row.place}: "{name}" was trained on with other attributes. To change them, edit '
                "the training sheet and train again; to add a class, give it another name."
            )
        new.append(Row(name, sheet.descriptions[name], units_of(catalogue), asdict(row.text), row.cells))
    return new


def embedder_of_given(labelled: Labelled, given: Path | InMemory) -> Embedder:
    """A table brings the views that it has."""
    embedder, settings, table = Embedder.of(labelled.run), labelled.run.record.settings, as_table(given)
    if not table or not (views := feature_table.views_of(table)):
        return embedder.for_files(settings)
    embedder = embedder.with_backbone(settings, presumed_model(settings)) if BACKBONE in views else embedder
    if VLM not in views and len(labelled.data):
        return embedder.in_views(BACKBONE)
    return embedder.with_middle() if MIDDLE in views else embedder.in_views(*outputs_among(embedder.models))


def read_photos(labelled: Labelled, embedder: Embedder, options: AddOptions, described: list[str]) -> PhotoSet:
    """With their classes' present spelling. `described` are the classes whose rows come with them."""
    assert options.photos
    path, known = located(options.photos), labelled.catalogue.names
    spelling, group = {name_key(name): name for name in [*described, *known]}, labelled.run.record.settings["group"]
    choices = Choices.of(options, labelled.run.record.settings)
    if options.boxes:
        photos = _boxes(embedder, path, options, choices, set(spelling), described, group)
    elif isinstance(path, Path) and (export := export_at(embedder, path, choices)):
        embedder = replace(embedder, takes_frames=embedder.takes_frames or not len(labelled.data))
        photos = with_columns(_fitted_part(embedder, export, options), export, group)
        photos = in_class_folders(photos, spelling, path) if export.has_folder_labels else photos
    elif isinstance(path, InMemory) or as_table(path) or embedder.reads_text:
        photos = read_queries(embedder, [path], options, options.encoding, choices)
        if not all(photos.labels):
            raise ZslError(
                f"{path}, row {list(photos.labels).index('') + 1}: the photo has no label. Fill in its class."
            )
        photos = with_columns(photos, Source(path, columns=feature_table.columns_of(path, photos)), group)
    else:
        photos = _by_folders(path, read_queries(embedder, [path], options), set(spelling), described)
    with_photos = set(map(name_key, {*photos.labels, *labelled.fitted.labels}))
    waiting = [name for name in [*described, *known] if name_key(name) not in with_photos]
    for label in dict.fromkeys(photos.labels):
        if name_key(label) not in spelling:
            _check_not_renamed(labelled, label, str(path))
            if near := closest(label, _same_numbers(label, waiting), cutoff=0.85):
                raise ZslError(
                    f'{path}: no class is named "{label}", and "{near}" has no photos. Rename the photos if they '
                    f'are of that class; if not, add a row for "{label}" with `--attributes`.'
                )
            log.info('"%s" is a new class, with no row in the sheet.%s', label, suggestion(label, known))
            spelling[name_key(label)] = label
    return with_places(photos).having(labels=[spelling[name_key(label)] for label in photos.labels]).keyed()


def new_photos(known: Known, photos: PhotoSet, time: int) -> tuple[list[Statement], PhotoSet]:
    """The photos that have not had this label. A folder that is given again must not undo the decisions since."""
    labelled, photos, first = known.labelled, known.as_known(photos), dict[str, int]()
    found = found_in_data(labelled.data, set(map(picture_of, photos.keys)), like := finding_of(labelled.run))
    in_data, had = (
        {each.subject: each.in_data for each in found},
        set(zip(labelled.fitted.keys, labelled.fitted.labels, strict=True)),
    )
    for key in photos.keys:
        if (word := word_on(labelled.words, key)) and word.is_decision:
            given = (each.label for each in known.said_of(key) if each.origin == GIVEN and each.subject == key)
            had |= {(key, label) for label in [*given, *in_data.get(picture_of(key), ())]}
    for row, (id, key, label) in enumerate(zip(photos.ids, photos.keys, photos.labels, strict=True)):
        if photos.labels[twin := first.setdefault(key, row)] != label:
            log.warning(
                '"%s" is left out: it is the same photo as "%s", of "%s".', id, photos.ids[twin], photos.labels[twin]
            )
    new = photos[np.array([row for key, row in first.items() if (key, photos.labels[row]) not in had], int)]
    if 0 < len(new) < len(photos):
        log.info("%d of the %d photos are known already, or are given twice.", len(photos) - len(new), len(photos))
    like, statements = replace(like, origin=GIVEN, time=time, for_picture=True), []
    for row, (key, label, id, file) in enumerate(zip(new.keys, new.labels, new.ids, new.files, strict=True)):
        own = replace(like, subject=key, label=label, id=id, file=file, metadata=new.metadata_of(row))
        statements.append(replace(own, in_data=in_data.get(picture_of(key), ())))
    return statements, new


def _check_not_renamed(labelled: Labelled, name: str, place: str) -> None:
    is_present = name_key(name) in map(name_key, labelled.catalogue.names)
    if not is_present and (now := name_after(name, labelled.entries)) != name:
        raise ZslError(
            f'{place}: "{name}" is the earlier name of "{now}". Use that name or, for another class, a new one.'
        )


def _fitted_part(embedder: Embedder, export: Source, options: AddOptions) -> PhotoSet:
    every = export.photo_ids()
    ids = [id for id, label in zip(every, export.labels_of(every), strict=True) if label and not export.is_test(id)]
    if not ids:
        raise ZslError(f"{export.path} has no photo with a class that is not for testing. Give one class's folder.")
    if len(ids) < len(every):
        log.warning(
            "%s: %d photos are left out, as they are for testing or have no class.", export.path, len(every) - len(ids)
        )
    return embed_source(embedder, export, ids, options)


def _boxes(
    embedder: Embedder,
    path: Path | InMemory,
    options: AddOptions,
    choices: Choices,
    classes: set[str],
    described: list[str],
    group: str | None,
) -> PhotoSet:
    if isinstance(path, Path) and path.is_file() and path.name.lower().endswith(ENDINGS):
        frames = _by_folders(path, PhotoSet.of([path.name], {}, files=str(path)), classes, described)
    else:
        source = open_source(path if isinstance(path, InMemory) else str(path), choices)
        frames = with_columns(frames_of(source), source, group)
        if isinstance(path, Path) and not (source.labels or source.split_folders):
            frames = _by_folders(path, frames, classes, described)
        frames = frames[(frames.labels != "") & ~np.array(list(map(source.is_test, frames.ids)), bool)]
    rows, warnings = labelled_boxes(frames, options)
    for warning in warnings:
        log.warning("%s", warning)
    photos, skipped, _ = with_box_views(rows, embedder.workspace, embedder.backbones(), options)
    log_skipped(skipped)
    if not len(photos):
        raise ZslError(f"{path}: no photo can be read. Copy the photos again.")
    return photos


def _by_folders(path: Path, photos: PhotoSet, classes: set[str], described: list[str]) -> PhotoSet:
    """`path` is a folder of class folders, one class's folder, or a photo in that."""
    folder = path.name if path.is_dir() else path.parent.name
    if path.is_file() or name_key(folder) in classes or not any(photos.labels):
        return photos.having(labels=described[0] if len(described) == 1 and name_key(folder) not in classes else folder)
    if loose := list(photos.ids[photos.labels == ""]):
        raise ZslError(
            f"{path} holds both folders and loose photos ({listing(loose)}). Keep one folder of photos per class "
            "in it, or put one class's photos directly in it."
        )
    return in_class_folders(photos, classes, path)


def _same_numbers(name: str, others: list[str]) -> list[str]:
    """Bolt M6 is no misspelling of Bolt M8."""
    return [other for other in others if re.findall(r"\d+", other) == re.findall(r"\d+", name)]
