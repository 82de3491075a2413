"""`extract`: from DATA to features, which training then reads."""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from features.backbones import Backbone, find_backbone
from features.errors import ZslError
from features.extract import Extraction, Progress, RunJobs, run_here, update
from features.photos import digest
from features.store import Store
from zsl.data.crops import write_crops
from zsl.data.readers import feature_table, open_source
from zsl.data.sheets.formats import files_of
from zsl.data.source import Source
from zsl.data.vectors import Vectors
from zsl.options import PHOTO_BACKBONE, TEXT_BACKBONE, CatalogueOptions, ExtractOptions, InMemory, absolute
from zsl.options.preview import PREVIEW_PHOTOS
from zsl.registry import FAST
from zsl.stages.steps.preview import preview_ids
from zsl.stages.steps.vlm import VLM_COLUMN, open_vlm
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")

MAX_SKIPS_LOGGED = 20


@dataclass(frozen=True)
class Features:
    vectors: Vectors
    fingerprint: str
    backbone: Backbone | None = None
    skipped: dict[str, str] = field(default_factory=dict)
    vlm: Backbone | None = None
    n_vlm: int = 0  # how many of the vectors' last numbers are its


def store_for(source: Source, options: ExtractOptions) -> Store | None:
    if source.vectors:
        return None
    name = options.backbone or PHOTO_BACKBONE
    name = TEXT_BACKBONE if source.texts and name == PHOTO_BACKBONE else name
    backbone = find_backbone(name, options.quality == "best" and not source.texts, options.precision == FAST)
    if backbone.reads_text != bool(source.texts):
        wanted, example = ("texts", TEXT_BACKBONE) if source.texts else ("photos", PHOTO_BACKBONE)
        raise ZslError(f'{source.path} holds {wanted}, which "{name}" does not read. Use `--backbone {example}`.')
    texts = source.texts.by_id if source.texts else None
    root = photo_root(source, options)
    if root and source.boxes:
        write_crops(source.boxes, root)
    return Store(Workspace(options.workspace).features, root or Path(str(source.path)), backbone, texts)


def photo_root(source: Source, options: ExtractOptions) -> Path | None:
    """The folder that the photos' ids are relative to. Boxes are cut out into one in the workspace."""
    if source.boxes:
        return Workspace(options.workspace).crops / hashlib.sha256(os.fsencode(str(source.path))).hexdigest()[:12]
    return source.photos


def extract(options: ExtractOptions, run_jobs: RunJobs = run_here, progress: Progress | None = None) -> dict[str, Any]:
    source = open_source(options.data, options.encoding)
    vlm = None if source.vectors else open_vlm(source, options)
    only = preview_ids(source, options)
    with _updated(source, options, vlm, only, run_jobs, progress) as (stores, done):
        folders = [*(str(store.folder) for store in stores), None, None]
    log_skipped(done.skipped)
    return {
        "extracted": done.extracted,
        "reused": done.reused,
        "skipped": len(done.skipped),
        "store": folders[0],
        "vlm_store": folders[1],
        "skipped_photos": done.skipped,
        "fingerprint": done.fingerprint,
    } | ({} if only is None else {"is_whole": done.is_whole})


@contextmanager
def open_features(source: Source, options: ExtractOptions) -> Iterator[Features]:
    """The features of DATA, extracting what is missing. No other extraction changes them within the block."""
    vlm, only = open_vlm(source, options), preview_ids(source, options)
    with _updated(source, options, vlm, only) as (stores, done):
        if source.vectors:
            parts = [source.vectors, *([feature_table.read(source.path, True, VLM_COLUMN)] if vlm else [])]
        elif stores[0].shards:
            parts = [_stored_vectors(source, store, only) for store in stores]
        else:
            id, reason = next(iter(done.skipped.items()))
            raise ZslError(f"{stores[0].root}: no photo can be read ({id}: {reason}). Copy the photos again.")
        vectors, backbone = parts[0].beside(parts[1]) if vlm else parts[0], stores[0].backbone if stores else None
        if only is not None:
            source.warnings.append(f"This run is a preview, from at most {PREVIEW_PHOTOS} photos of each class.")
        fingerprint = done.fingerprint if only is None else "preview"  # so that the data still counts as untrained
        yield Features(vectors, fingerprint, backbone, done.skipped, vlm, vectors.dim - parts[0].dim)


@contextmanager
def _updated(
    source: Source,
    options: ExtractOptions,
    vlm: Backbone | None,
    only: set[str] | None,
    run_jobs: RunJobs = run_here,
    progress: Progress | None = None,
) -> Iterator[tuple[list[Store], Extraction]]:
    """The backbone's store and the vision-language model's, filled and locked. A feature table has neither."""
    store = store_for(source, options)
    if store is None:
        assert source.vectors
        yield [], Extraction(0, len(source.vectors.ids), {}, _fingerprint(source.vectors))
        return
    vlm_store = Store(store.folder.parent, store.root, vlm) if vlm else None
    with store.lock(), vlm_store.lock() if vlm_store else nullcontext():
        done = update(store, options.precision, options.device, run_jobs, progress, vlm_store, only)
        yield [store, vlm_store] if vlm_store else [store], done


def _stored_vectors(source: Source, store: Store, only: set[str] | None) -> Vectors:
    ids = store.ids()
    vectors = Vectors(ids, source.labels_of(ids), next(store.chunks()).shape[1], store.chunks)
    if only is None:
        return vectors
    rows = np.flatnonzero([id in only for id in ids])
    return Vectors.of([ids[row] for row in rows], [vectors.labels[row] for row in rows], vectors.take(rows))


def data_fingerprint(source: Source, options: CatalogueOptions, of_photos: str) -> str:
    """Changes when the photos, the sheet, the way it is read or the split do."""
    parts = [of_photos, source.labelling()]
    for given in (options.attributes, options.split):
        if isinstance(given, InMemory):
            parts.append(repr(given.table.to_pydict()))
        else:
            files = files_of(absolute(given)) if isinstance(given, str) else []
            parts += [digest(file) for file in files if file.is_file()] or [str(given)]
    if hints := [each for each in (options.column, options.missing, options.encoding) if each]:
        parts.append(repr(hints))
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def log_skipped(skipped: dict[str, str]) -> None:
    for id, reason in list(skipped.items())[:MAX_SKIPS_LOGGED]:
        log.warning("Skipped %s: %s", id, reason)
    if len(skipped) > MAX_SKIPS_LOGGED:
        log.warning("Skipped %d more photos; `zsl extract --json` lists them all.", len(skipped) - MAX_SKIPS_LOGGED)


def _fingerprint(vectors: Vectors) -> str:
    content = hashlib.sha256(repr((vectors.ids, vectors.labels)).encode())
    for chunk in vectors.chunks():
        content.update(chunk.data)
    return content.hexdigest()
