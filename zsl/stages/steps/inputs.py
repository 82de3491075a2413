"""Features for what a trained run is asked about: photos, folders, texts and feature tables."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL.Image import Image

from features.backbones import Backbone, find_backbone, find_vlm
from features.errors import ZslError
from features.extract import photos_per_job, progress_bar
from features.photos import find_photos, printable_id
from features.store import batched
from zsl.data.crops import write_crops
from zsl.data.memory import Query
from zsl.data.readers import feature_table, open_export, text_table
from zsl.data.source import Source, label_of
from zsl.data.vectors import Vectors
from zsl.names import name_key
from zsl.options import HardwareOptions, InMemory, absolute
from zsl.registry import FAST
from zsl.stages.extract import log_skipped
from zsl.stages.steps.vlm import VLM_COLUMN
from zsl.storage.run import Record

log = logging.getLogger("zsl")

REMEDY = "Give photos, folders of photos or a feature table."


class InputReader:
    """Turns queries into a run's features. It finds and loads the backbone once, when a photo first needs it."""

    def __init__(self, record: Record, with_vlm: bool = True) -> None:
        self.record = record
        self.n_vlm = record.n_vlm_features if with_vlm else 0
        self.dim = record.n_backbone_features + self.n_vlm
        self._embedders: dict[tuple[str, str], Callable[[Any], list[np.ndarray | str]]] = {}

    def read(self, queries: Sequence[Query], hardware: HardwareOptions, encoding: str | None = None) -> Vectors:
        """A photo in a folder has its path below that folder as its id; with several inputs, the whole path.

        Pictures and rows of features in memory are numbered from 0.
        """
        photos: dict[str, Path | Image] = {}
        parts, n_numbered = [], 0
        for query in queries:
            if isinstance(query, Image):
                photos[str(n_numbered)] = query
                n_numbered += 1
            elif isinstance(query, np.ndarray):
                ids = [str(n_numbered + row) for row in range(len(query))]
                parts.append(self._checked(Vectors.of(ids, [""] * len(ids), query), "The matrix in `inputs`"))
                n_numbered += len(ids)
            elif isinstance(query, InMemory):
                parts.append(self._table(query, hardware, encoding))
            elif (
                query.expanduser().is_file()
                and not self.record.reads_text
                and (source := open_export(absolute(str(query)), encoding))
            ):
                parts.append(self.embed_export(source, source.photo_ids(), hardware))
            elif self.record.reads_text or feature_table.is_parquet(query.expanduser()):
                parts.append(self._table(query.expanduser(), hardware, encoding))
            else:
                photos |= _photos_at(query, with_folder=len(queries) > 1)
        if photos:
            parts.append(self.embed(photos, hardware))
        if not parts:
            raise ZslError(f"There is no input. {REMEDY}")
        return Vectors.join(parts)

    def embed_export(self, source: Source, ids: list[str], hardware: HardwareOptions) -> Vectors:
        """Some of the photos or boxes of `open_export`, with their labels."""
        for warning in source.warnings:
            log.warning("%s", warning)
        with TemporaryDirectory() as crops:
            if source.boxes:
                write_crops({id: source.boxes[id] for id in ids}, Path(crops))
            vectors = self.embed({id: (source.photos or Path(crops)) / id for id in ids}, hardware)
        return replace(vectors, labels=source.labels_of(vectors.ids))

    def _table(self, given: Path | InMemory, hardware: HardwareOptions, encoding: str | None) -> Vectors:
        if self.record.reads_text and not feature_table.is_feature_table(given):
            found = text_table.read(given, labelled=False, encoding=encoding)
            return replace(self.embed(found.by_id, hardware), labels=list(found.labels.values()))
        has_vlm = self.n_vlm and _has_column(given, VLM_COLUMN)
        if self.n_vlm and not has_vlm and not self.record.has_photos:
            raise ZslError(
                f"{given} has no column {VLM_COLUMN}, and run {self.record.run_id} knows its classes through "
                f'"{self.record.settings["vlm"]}" alone. Add the column, or give photos.'
            )
        widths = {"embedding": self.record.n_backbone_features, VLM_COLUMN: self.n_vlm if has_vlm else 0}
        parts = [
            self._checked(
                feature_table.read(given, False, column), f"{given}, column {column}," if has_vlm else str(given), width
            )
            for column, width in widths.items()
            if width
        ]
        vectors = reduce(Vectors.beside, parts)
        return vectors if vectors.dim == self.dim else vectors.padded(self.dim)

    def lacks_vlm(self, queries: Sequence[Query]) -> bool:
        """Whether some of these are ready-made features of the backbone alone."""

        def lacks(query: Query) -> bool:
            if isinstance(query, np.ndarray):
                return bool(query.shape[1] == self.record.n_backbone_features)
            if isinstance(query, Image) or (
                isinstance(query, Path) and not feature_table.is_parquet(query.expanduser())
            ):
                return False
            table = query.expanduser() if isinstance(query, Path) else query
            return _has_column(table, "embedding") and not _has_column(table, VLM_COLUMN)

        return bool(self.n_vlm) and self.record.has_photos and any(map(lacks, queries))

    def embed(self, items: Mapping[str, Path | Image | str], hardware: HardwareOptions) -> Vectors:
        """Run the backbone over photos or texts, given by id. Broken ones are skipped and logged."""
        if self.record.reads_text and not all(isinstance(item, str) for item in items.values()):
            raise ZslError(f"Run {self.record.run_id} was trained on texts. Give a table with the column text.")
        embed = self._embedder(hardware)
        results: dict[str, np.ndarray | str] = {}
        with progress_bar(len(items)) as bar:
            for ids in batched(items, photos_per_job(hardware.device)):
                results |= zip(ids, embed([items[id] for id in ids]), strict=True)
                bar.update(len(ids))
        vectors = {id: result for id, result in results.items() if not isinstance(result, str)}
        skipped = {id: result for id, result in results.items() if isinstance(result, str)}
        if not vectors:
            id, reason = next(iter(skipped.items()))
            place = f"Picture {id}" if isinstance(items[id], Image) else items[id]
            raise ZslError(f"{place} cannot be read: {reason}. {REMEDY}")
        log_skipped(skipped)
        found = Vectors.of(list(vectors), list(map(label_of, vectors)), np.stack(list(vectors.values())))
        return self._checked(found, f'The backbone "{self.models[0].name}"')

    def _embedder(self, hardware: HardwareOptions) -> Callable[[Any], list[np.ndarray | str]]:
        from features.embed import load_embedder

        if hardware.precision == FAST and not self.record.is_fast:
            raise ZslError(
                f"Run {self.record.run_id} was trained on exact features, which fast ones do not match. Leave out "
                "`--precision fast`, or train with it."
            )
        if (key := (hardware.precision, hardware.device)) not in self._embedders:
            self._embedders[key] = load_embedder(self.models[0], *key, *self.models[1:])
        return self._embedders[key]

    @cached_property
    def models(self) -> list[Backbone]:
        backbones = [self._backbone()] if self.record.n_backbone_features else []
        return [*backbones, vlm_of(self.record)] if self.n_vlm else backbones

    def _backbone(self) -> Backbone:
        record = self.record
        mirrored = record.settings["quality"] == "best" and not record.reads_text
        backbone = find_backbone(record.settings["backbone"], mirrored, record.is_fast, record.backbone_key)
        if backbone.reads_text != record.reads_text:
            raise ZslError(
                f'Run {record.run_id} was trained with "{backbone.name}", which reads no photos. Give a table.'
            )
        if record.backbone_key not in (None, backbone.key):
            raise ZslError(f'The backbone "{backbone.name}" has changed since run {record.run_id}. Train again.')
        if record.backbone_key is None:
            log.warning(
                'This run was trained on ready-made features, which are taken to come from "%s". If they do not, '
                "train with --backbone NAME.",
                backbone.name,
            )
        return backbone

    def _checked(self, vectors: Vectors, origin: str, dim: int | None = None) -> Vectors:
        if vectors.dim != (dim := dim or self.dim):
            raise ZslError(
                f"{origin} gives {vectors.dim} numbers per photo, and run {self.record.run_id} was trained on "
                f"{dim}. Use features of the model that made its training data."
            )
        return vectors


class EmbeddingReader(InputReader):
    """Reads what `zsl embed` gave, and nothing else."""

    def __init__(self, record: Record, mark: feature_table.Mark, dim: int) -> None:
        super().__init__(record)
        self.mark, self.dim = mark, dim

    def read(self, queries: Sequence[Query], hardware: HardwareOptions, encoding: str | None = None) -> Vectors:
        tables = [
            each.expanduser() if isinstance(each, Path) else each
            for each in queries
            if isinstance(each, Path | InMemory)
        ]
        if len(tables) < len(queries) or not all(map(feature_table.is_feature_table, tables)):
            raise ZslError(f"{tables[0]} is the output of `zsl embed`, and other inputs are not. Give it by itself.")
        return Vectors.join(
            [self._checked(feature_table.read(each, False, mark=self.mark), str(each)) for each in tables]
        )


def vlm_of(record: Record) -> Backbone:
    vlm = find_vlm(record.settings["vlm"], record.settings["quality"] == "best", record.is_fast)
    if vlm.key != record.vlm_key:
        raise ZslError(f'The model "{vlm.name}" has changed since run {record.run_id}. Train again.')
    return vlm


def _has_column(table: Path | InMemory, column: str) -> bool:
    return name_key(column) in feature_table.column_names(table)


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
