"""The views of what a run is asked about or given: photos, folders, texts and feature tables."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL.Image import Image

from features.errors import ZslError
from features.photos import find_photos, printable_id
from zsl.data.choices import Choices
from zsl.data.crops import write_crops
from zsl.data.memory import Query
from zsl.data.photo_set import PhotoSet, split_views
from zsl.data.readers import feature_table, open_asked, open_export, text_table
from zsl.data.source import Source
from zsl.embedding.boxes import with_frames
from zsl.embedding.embedder import REMEDY, Embedder, Item
from zsl.options import HardwareOptions, InMemory, absolute
from zsl.registry import FRAME_OF, MIDDLE, VLM, outputs_among

log = logging.getLogger("zsl")


def read_queries(
    embedder: Embedder,
    queries: Sequence[Query],
    hardware: HardwareOptions,
    encoding: str | None = None,
    choices: Choices | None = None,
) -> PhotoSet:
    """A photo in a folder has its path below that folder as its id; with several inputs, the whole path.

    Pictures and rows of features in memory are numbered from 0. The `choices` are by default those among the options.
    """
    photos: dict[str, Item] = {}
    parts, n_numbered, choices = [], 0, choices or replace(Choices.of(hardware), encoding=encoding)
    for query in queries:
        if isinstance(query, Image):
            photos[str(n_numbered)] = query
            n_numbered += 1
        elif isinstance(query, np.ndarray):
            parts.append(_of_matrix(embedder, query, n_numbered))
            n_numbered += len(query)
        elif (
            isinstance(query, Path)
            and query.expanduser().is_file()
            and not embedder.reads_text
            and (source := open_asked(absolute(str(query)), choices))
        ):
            parts.append(embed_source(embedder, source, source.photo_ids(), hardware))
        elif (table := as_table(query)) or embedder.reads_text:
            parts.append(_of_table(embedder, table or Path(str(query)).expanduser(), hardware, choices))
        else:
            photos |= _photos_at(Path(str(query)), with_folder=len(queries) > 1)
    if photos:
        parts.append(embedder.embed(photos, hardware))
    if not parts:
        raise ZslError(f"There is no input. {REMEDY}")
    return PhotoSet.join(parts)


def as_table(query: Query) -> Path | InMemory | None:
    """What is meant as a table of features, though it may be a faulty one."""
    if isinstance(query, Path):
        return query.expanduser() if feature_table.is_parquet(query.expanduser()) else None
    return query if isinstance(query, InMemory) else None


def export_at(embedder: Embedder, path: Path, choices: Choices) -> Source | None:
    return None if embedder.reads_text else open_export(absolute(str(path)), choices)


def embed_source(embedder: Embedder, source: Source, ids: list[str], hardware: HardwareOptions) -> PhotoSet:
    """Some of the photos or boxes of a source, with their labels."""
    for warning in source.warnings:
        log.warning("%s", warning)
    with TemporaryDirectory() as crops:
        if source.boxes:
            write_crops({id: source.boxes[id] for id in ids}, Path(crops))
        photos = embedder.embed({id: (source.photos or Path(crops)) / id for id in ids}, hardware)
    if source.boxes and embedder.takes_frames:
        photos = with_frames(photos, source.boxes, embedder.workspace, embedder.backbones(), hardware)
    return photos.having(labels=source.labels_of(list(photos.ids)), files="" if source.boxes else photos.files)


def _of_matrix(embedder: Embedder, features: np.ndarray, first: int) -> PhotoSet:
    """features: (n_photo, the views side by side)."""
    widths = embedder.widths if features.shape[1] == sum(embedder.widths.values()) else outputs_among(embedder.widths)
    if features.shape[1] != (width := sum(widths.values())):
        raise ZslError(
            f"The matrix in `inputs` gives {features.shape[1]} numbers per photo, and run {embedder.run_id} was "
            f"trained on {width}. Use features of the model that made its training data."
        )
    return PhotoSet.of([str(first + row) for row in range(len(features))], split_views(features, widths))


def _of_table(embedder: Embedder, given: Path | InMemory, hardware: HardwareOptions, choices: Choices) -> PhotoSet:
    if embedder.reads_text and not feature_table.is_feature_table(given):
        texts = text_table.read(given, labelled=False, choices=choices)
        return embedder.embed(texts.by_id, hardware).having(labels=list(texts.labels.values()))
    if VLM in embedder.models and VLM not in feature_table.views_of(given):
        raise ZslError(
            f"{given} has no column {VLM}, and run {embedder.run_id} knows its classes through "
            f'"{embedder.models[VLM].name}" alone. Add the column, or give photos.'
        )
    views = [view for view in embedder.models if view != MIDDLE or view in feature_table.views_of(given)]
    frames = [FRAME_OF[view] for view in views]
    frames *= set(frames) <= set(feature_table.views_of(given))
    photos = feature_table.read(
        given, False, [*views, *frames], label=choices.label_among(feature_table.column_names(given))
    )
    return embedder.checked(photos, lambda view: f"{given}, column {view}," if VLM in photos.views else str(given))


def _photos_at(given: Path, with_folder: bool) -> dict[str, Path]:
    path = given.expanduser()
    if path.is_file():
        return {printable_id(given.as_posix()): path}
    if not path.is_dir():
        raise ZslError(f"{path}: no such file or folder. {REMEDY}")
    ids = sorted(photo.id for photo in find_photos(path))
    if not ids:
        raise ZslError(f"{path} holds no photos. Check the path.")
    return {printable_id((given / id).as_posix() if with_folder else id): path / id for id in ids}
