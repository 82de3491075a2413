"""`extract`: from DATA to features, which training then reads."""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from features.backbones import Backbone, find_backbone
from features.errors import ZslError
from features.extract import Extraction, Progress, RunJobs, run_here, update
from features.photos import digest
from features.store import Store
from zsl.data.crops import write_crops
from zsl.data.readers import open_source
from zsl.data.sheets.formats import files_of
from zsl.data.source import Source
from zsl.data.vectors import Vectors
from zsl.options import PHOTO_BACKBONE, TEXT_BACKBONE, CatalogueOptions, ExtractOptions, InMemory, absolute
from zsl.registry import FAST
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")

MAX_SKIPS_LOGGED = 20


@dataclass(frozen=True)
class Features:
    vectors: Vectors
    fingerprint: str
    backbone: Backbone | None = None
    skipped: dict[str, str] = field(default_factory=dict)


def store_for(source: Source, options: ExtractOptions) -> Store | None:
    if source.vectors:
        return None
    name = TEXT_BACKBONE if source.texts and options.backbone == PHOTO_BACKBONE else options.backbone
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
    if store := store_for(source, options):
        with store.lock():
            done = update(store, options.precision, options.device, run_jobs, progress)
    else:
        assert source.vectors
        done = Extraction(0, len(source.vectors.ids), {}, _fingerprint(source.vectors))
    log_skipped(done.skipped)
    return {
        "extracted": done.extracted,
        "reused": done.reused,
        "skipped": len(done.skipped),
        "store": str(store.folder) if store else None,
        "skipped_photos": done.skipped,
        "fingerprint": done.fingerprint,
    }


@contextmanager
def open_features(source: Source, options: ExtractOptions) -> Iterator[Features]:
    """The features of DATA, extracting what is missing. No other extraction changes them within the block."""
    store = store_for(source, options)
    if store is None:
        assert source.vectors
        yield Features(source.vectors, _fingerprint(source.vectors))
        return
    with store.lock():
        done = update(store, options.precision, options.device)
        if not store.shards:
            id, reason = next(iter(done.skipped.items()))
            raise ZslError(f"{store.root}: no photo can be read ({id}: {reason}). Copy the photos again.")
        ids = store.ids()
        vectors = Vectors(ids, source.labels_of(ids), next(store.chunks()).shape[1], store.chunks)
        yield Features(vectors, done.fingerprint, store.backbone, done.skipped)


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
