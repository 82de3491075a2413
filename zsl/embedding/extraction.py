"""From DATA to its feature stores, and to the fingerprint by which a schedule sees that it has changed."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from features.backbones import Backbone, find_backbone
from features.errors import ZslError
from features.extract import Extraction, Progress, RunJobs, run_here, update
from features.photos import digest
from features.store import Store
from zsl.data.boxes import frames_of, labelled_boxes
from zsl.data.crops import write_crops
from zsl.data.groups import group_columns
from zsl.data.photo_set import BOX, PhotoSet
from zsl.data.sheets.formats import files_of
from zsl.data.source import Source
from zsl.embedding.boxes import with_box_views, with_frames
from zsl.embedding.vlm import open_vlm
from zsl.options import (
    PHOTO_BACKBONE,
    PREVIEW_PHOTOS,
    TEXT_BACKBONE,
    CatalogueOptions,
    ExtractOptions,
    InMemory,
    PreviewOptions,
    absolute,
)
from zsl.registry import BACKBONE, FAST, MIDDLE, VLM
from zsl.storage.migrate.stores import predates, upgrade_stores
from zsl.storage.stores import stored_photos
from zsl.storage.workspace import Workspace


def backbone_store(source: Source, options: ExtractOptions) -> Store | None:
    """A feature table has none. Boxes are cut out into a folder of the workspace."""
    if source.features:
        return None
    name, workspace = options.backbone or PHOTO_BACKBONE, Workspace(options.workspace)
    name = TEXT_BACKBONE if source.texts and name == PHOTO_BACKBONE else name
    backbone = find_backbone(name, options.quality == "best" and not source.texts, options.precision == FAST)
    if backbone.reads_text != bool(source.texts):
        wanted, example = ("texts", TEXT_BACKBONE) if source.texts else ("photos", PHOTO_BACKBONE)
        raise ZslError(f'{source.path} holds {wanted}, which "{name}" does not read. Use `--backbone {example}`.')
    path = Path(str(source.path))
    root = source.photos or path
    if source.boxes:
        write_crops(source.boxes, root := workspace.crops / hashlib.sha256(os.fsencode(path)).hexdigest()[:12])
    texts, listed = source.texts and source.texts.by_id, (path, source.photo_ids()) if source.is_list else None
    return Store(workspace.features, root, backbone, texts or None, listed)


def open_models(source: Source | None, options: ExtractOptions) -> tuple[dict[str, Store], Backbone | None, str]:
    """DATA's stores by view, and what `open_vlm` gives. A mistake in the backbone shows before that download."""
    store = backbone_store(source, options) if source else None
    vlm, why = open_vlm(source, options)
    stores = {BACKBONE: store} | ({VLM: store.for_model(vlm)} if vlm else {}) if store else {}
    if vlm and stores and vlm.has_middle:
        middle = stores[VLM].for_model(replace(vlm, middle=True))
        stores |= {} if predates(stores[VLM], middle) else {MIDDLE: middle}
    return stores, vlm, why


@contextmanager
def locked_stores(stores: Sequence[Store]) -> Iterator[None]:
    with ExitStack() as locks:
        for store in stores:
            locks.enter_context(store.lock())
            upgrade_stores(store)
        yield


@contextmanager
def extracted(
    source: Source,
    stores: dict[str, Store],
    options: ExtractOptions,
    run_jobs: RunJobs = run_here,
    progress: Progress | None = None,
) -> Iterator[tuple[Extraction, Callable[[], PhotoSet]]]:
    """Extract what the stores lack. Also yields a function that gives the labelled photos, within the block."""
    workspace, models = Workspace(options.workspace), {view: store.backbone for view, store in stores.items()}
    if options.boxes:
        rows, warnings = labelled_boxes(frames_of(source), options)
        source.warnings.extend(warnings)
        boxes, skipped, n_extracted = with_box_views(rows, workspace, models, options, progress)
        content = repr([each.tolist() for each in (boxes.ids, boxes.keys, boxes.metadata[BOX])]).encode()
        n_reused = len(set(boxes.files)) - n_extracted
        yield Extraction(n_extracted, n_reused, skipped, hashlib.sha256(content).hexdigest()), lambda: boxes
    elif (features := source.features) is not None:
        yield Extraction(0, len(features), {}, _fingerprint(features)), lambda: features
    else:

        def photos() -> PhotoSet:
            found = stored_photos({**stores}, None if source.texts else stores[BACKBONE].root)
            found = found.having(labels=source.labels_of(list(found.ids)))
            return with_frames(found, source.boxes, workspace, models, options) if source.boxes else found

        with locked_stores(both := list(stores.values())):
            only = preview_ids(source, options)
            yield update(both, options.precision, options.device, run_jobs, progress, only), photos


def preview_ids(source: Source, options: ExtractOptions) -> set[str] | None:
    """The photos or texts to use, or None for all. They are spread over each class, as neighbours are often alike."""
    if source.features or options.boxes or not (isinstance(options, PreviewOptions) and options.preview):
        return None
    ids, groups = sorted(source.photo_ids()), defaultdict(list)
    for id, label in zip(ids, source.labels_of(ids), strict=True):
        groups[label, source.is_test(id)].append(id)
    return {each[step * len(each) // PREVIEW_PHOTOS] for each in groups.values() for step in range(PREVIEW_PHOTOS)}


def data_fingerprint(source: Source, options: CatalogueOptions, of_photos: str) -> str:
    """Changes when the photos, the sheet, the way it is read or the split do."""
    parts = [of_photos, source.labelling()]
    for given in (options.attributes, options.split):
        if isinstance(given, InMemory):
            parts.append(repr(given.table.to_pydict()))
        else:
            files = files_of(absolute(given)) if isinstance(given, str) else []
            parts += [digest(file) for file in files if file.is_file()] or [str(given)]
    if hints := [each for each in (options.column, options.missing, options.encoding, options.group) if each]:
        parts.append(repr(hints))
    parts += (repr(cells) for cells in group_columns(source, options.group).values())
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def _fingerprint(photos: PhotoSet) -> str:
    content = hashlib.sha256(repr((photos.ids.tolist(), photos.labels.tolist())).encode())
    for chunk in (chunk for vectors in photos.views.values() for chunk in vectors.chunks()):
        content.update(chunk.data)
    return content.hexdigest()
