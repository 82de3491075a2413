"""`train`: read DATA and the sheet into a new run. The command and the Prefect flow call the same steps."""

import logging
import platform
from contextlib import suppress
from dataclasses import asdict, replace
from importlib.metadata import PackageNotFoundError, version

import numpy as np

from features.errors import ZslError
from zsl.data.boxes import spelling_of_empty
from zsl.data.catalogue import Catalogue
from zsl.data.choices import Choices
from zsl.data.joining import join, sheet_for, sheet_without_photos
from zsl.data.photo_set import PhotoSet
from zsl.data.readers import open_source
from zsl.data.source import Source
from zsl.embedding.describer import described
from zsl.embedding.embedder import Embedder, log_skipped, presumed_model, settings_of
from zsl.embedding.extraction import data_fingerprint, extracted, open_models, preview_ids
from zsl.labelling.sheet_names import with_logged_classes
from zsl.labelling.standing import standing_for
from zsl.options import NO_VLM, PHOTO_BACKBONE, PREVIEW_PHOTOS, TrainOptions
from zsl.registry import BACKBONE, MIDDLE, VLM
from zsl.report.page import report_run
from zsl.storage.inputs import write_catalogue, write_photos
from zsl.storage.record import Record
from zsl.storage.run import CATALOGUE, PHOTOS, Run
from zsl.storage.workspace import Workspace, with_absolute_paths
from zsl.training.gate import reason_to_hold_back
from zsl.training.learning import learn
from zsl.training.publishing import finish
from zsl.training.scoring import score_run

log = logging.getLogger("zsl")

RECORDED_VERSIONS = ("zsl", "torch", "torchvision", "transformers", "timm", "pillow", "numpy", "pyarrow", "h5py")


def train(options: TrainOptions) -> Run:
    workspace = Workspace(options.workspace)
    with workspace.training_lock(), workspace.draft() as draft:
        fit_run(draft, options)
        log_skipped(draft.record.skipped)
        score_run(draft, options.device)
        report_run(draft)
        return finish(draft)


def fit_run(draft: Run, options: TrainOptions, margin: float | None = None) -> None:
    """With `margin`, the run is held back if it lacks much of the published one's data, or is that much worse."""
    published = Workspace.of(draft).published()
    if options.data or options.attributes:
        write_inputs(draft, options)
    else:
        _take_inputs(draft, Workspace.of(draft).find(), options)
    standing = standing_for(draft)
    learn(draft, standing, None, options.device, unlabelled=options.unlabelled)
    if published and margin is not None and (why := reason_to_hold_back(published, draft, standing.followed, margin)):
        draft.write_record(replace(draft.record, held_back=why))
        log.warning("Run %s is held back: %s. To publish it: zsl promote %s", draft.id, why, draft.id)


def _take_inputs(draft: Run, published: Run, options: TrainOptions) -> None:
    """For a training whose DATA or sheet is not at hand."""
    record, own = published.record, {"encoder", "seed", "device"}
    if changed := options.changed() - own - {"data", "workspace", "unlabelled"} & set(record.settings):
        raise ZslError(
            f"`--{min(changed)}` needs the DATA and the sheet of run {published.id}, which are not at hand. Give them."
        )
    published.hand_on_inputs(draft)
    settings = record.settings | {name: getattr(options, name) for name in own}
    changes = {"run_id": draft.id, "parent": published.id, "settings": settings, "versions": _versions()}
    draft.write_record(replace(record, is_disposable=False, held_back=None, checksums={}, **changes))  # type: ignore[arg-type]


def write_inputs(draft: Run, options: TrainOptions) -> None:
    source = open_source(options.data, Choices.of(options)) if options.data else None
    stores, vlm, why = open_models(source, options)
    settings = with_absolute_paths(TrainOptions.pick(vars(options))).settings()
    settings |= {"backbone": settings["backbone"] or PHOTO_BACKBONE, "vlm": vlm.name if vlm else NO_VLM}
    models = {VLM: settings_of(vlm)} if vlm else {}
    record = Record(
        run_id=draft.id,
        training=draft.id,
        settings=settings,
        versions=_versions(),
        data_fingerprint="",
        reads_text=bool(source and source.texts),
        models=models,
        widths={},
        takes_middle=bool(vlm and vlm.has_middle and not source),
        vlm_note=why,
    )
    if source is None:
        return _write(draft, record, Catalogue.of_sheet(sheet_without_photos(options)), None)
    backbone = settings_of(stores[BACKBONE].backbone) if stores else presumed_model(settings)
    with extracted(source, stores, options) as (done, read):
        fingerprint = data_fingerprint(source, options, done.fingerprint)  # before the sheet is read and can change
        if not len(photos := read()):
            id, reason = next(iter(done.skipped.items()))
            raise ZslError(f"{stores[BACKBONE].root}: no photo can be read ({id}: {reason}). Copy the photos again.")
        photos = _previewed(source, photos, only := preview_ids(source, options))
        models |= {MIDDLE: replace(models[VLM], middle=True)} if vlm else {}
        models = {view: model for view, model in ({BACKBONE: backbone} | models).items() if view in photos.views}
        if not models:
            raise ZslError(f"{source.path} has no column {BACKBONE}. Add it, or leave out `--vlm none`.")
        record = replace(record, models=models, skipped=done.skipped, settings=settings | {"backbone": backbone.name})
        record = replace(record, data_fingerprint=fingerprint if only is None else "preview")  # That is not all of it.
        record = replace(record, empty_label=(options.boxes and spelling_of_empty(source.listing().labels)) or "")
        photos, sheet = with_logged_classes(Workspace.of(draft), photos, sheet_for(source, photos, options, bool(vlm)))
        catalogue, photos = join(source, photos, sheet, options)
        _write(draft, record, catalogue, photos.of_models(models).keyed())


def _previewed(source: Source, photos: PhotoSet, only: set[str] | None) -> PhotoSet:
    if only is None:
        return photos
    source.warnings.append(f"This run is a preview, from at most {PREVIEW_PHOTOS} photos of each class.")
    return photos[np.array([id in only for id in photos.ids], bool)]


def _write(draft: Run, record: Record, catalogue: Catalogue, photos: PhotoSet | None) -> None:
    embedder = Embedder(Workspace.of(draft), record.models, photos.widths if photos else {}, draft.id)
    embedder = replace(embedder, text_precision=record.settings["precision"])
    catalogue = described(catalogue, embedder, record.settings["prompt"], record.settings["device"])
    if not photos:
        views = {VLM: np.zeros((0, catalogue.text_vectors().shape[-1]), np.float32)} if VLM in record.models else {}
        photos = PhotoSet.of([], views)
    write_catalogue(draft.folder / CATALOGUE, catalogue)
    write_photos(draft.folder / PHOTOS, photos)
    attributes = [asdict(attribute) for attribute in catalogue.attributes]
    draft.write_record(replace(record, widths=photos.widths, attributes=attributes, columns=catalogue.columns))


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in RECORDED_VERSIONS:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
