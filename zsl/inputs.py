"""Features for what a trained run is asked about: photos, folders and feature tables."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from features.backbones import find_backbone
from features.errors import ZslError
from features.extract import photos_per_job, progress_bar
from features.photos import find_photos, printable_id
from features.store import batched
from zsl.data import table, texts
from zsl.data.sources import label_of
from zsl.data.vectors import Vectors
from zsl.extraction import log_skipped
from zsl.options import HardwareOptions
from zsl.registry import FAST
from zsl.run import Record

log = logging.getLogger("zsl")


def read_inputs(record: Record, inputs: Sequence[Path], hardware: HardwareOptions) -> Vectors:
    """A photo in a folder has its path below that folder as its id; with several inputs, the whole path."""
    files: dict[str, Path] = {}
    parts = []
    for given in inputs:
        path = given.expanduser()
        if record.reads_text and not table.is_feature_table(path):
            found = texts.read(path, labelled=False)
            parts.append(replace(embed_files(record, found.by_id, hardware), labels=list(found.labels.values())))
        elif path.is_dir():
            ids = sorted(photo.id for photo in find_photos(path))
            if not ids:
                raise ZslError(f"{path} holds no photos. Check the path.")
            files |= {(given / id).as_posix() if len(inputs) > 1 else id: path / id for id in ids}
        elif not path.is_file():
            raise ZslError(f"{path}: no such file or folder. Give photos, folders of photos or a feature table.")
        elif path.suffix.lower() == ".parquet":
            parts.append(_checked(record, table.read(path, labelled=False), str(path)))
        else:
            files[given.as_posix()] = path
    if files:
        parts.append(embed_files(record, {printable_id(id): path for id, path in files.items()}, hardware))
    if not parts:
        raise ZslError("There is no input. Give photos, folders of photos or a feature table.")
    return Vectors(
        [id for part in parts for id in part.ids],
        [label for part in parts for label in part.labels],
        record.n_features,
        lambda: (chunk for part in parts for chunk in part.chunks()),
    )


def embed_files(record: Record, files: Mapping[str, Path | str], hardware: HardwareOptions) -> Vectors:
    """Run the record's backbone over photos or texts, given by id. Broken ones are skipped and logged."""
    from features.embed import load_embedder

    if hardware.precision == FAST and not record.is_fast:
        raise ZslError(
            f"Run {record.run_id} was trained on exact features, which fast ones do not match. Leave out "
            "--precision fast, or train with it."
        )
    mirrored = record.settings["quality"] == "best" and not record.reads_text
    backbone = find_backbone(record.settings["backbone"], mirrored, record.is_fast)
    if backbone.reads_text != record.reads_text:
        raise ZslError(f'Run {record.run_id} was trained with "{backbone.name}", which reads no photos. Give a table.')
    if record.backbone_key not in (None, backbone.key):
        raise ZslError(f'The backbone "{backbone.name}" has changed since run {record.run_id}. Train again.')
    embed = load_embedder(backbone, hardware.precision, hardware.device)
    results: dict[str, np.ndarray | str] = {}
    with progress_bar(len(files)) as bar:
        for ids in batched(files, photos_per_job(hardware.device)):
            results |= zip(ids, embed([files[id] for id in ids]), strict=True)
            bar.update(len(ids))
    vectors = {id: result for id, result in results.items() if not isinstance(result, str)}
    skipped = {id: result for id, result in results.items() if isinstance(result, str)}
    if not vectors:
        id, reason = next(iter(skipped.items()))
        raise ZslError(f"{files[id]} cannot be read: {reason}. Give photos, folders of photos or a feature table.")
    log_skipped(skipped)
    found = Vectors.of(list(vectors), list(map(label_of, vectors)), np.stack(list(vectors.values())))
    _checked(record, found, f'The backbone "{backbone.name}"')
    if record.backbone_key is None:
        log.warning(
            'This run was trained on ready-made features, which are taken to come from "%s". If they do not, '
            "train with --backbone NAME.",
            backbone.name,
        )
    return found


def _checked(record: Record, vectors: Vectors, origin: str) -> Vectors:
    if vectors.dim != record.n_features:
        raise ZslError(
            f"{origin} gives {vectors.dim} numbers per photo, and run {record.run_id} was trained on "
            f"{record.n_features}. Use features of the model that made its training data."
        )
    return vectors
