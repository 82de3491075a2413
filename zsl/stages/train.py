"""`train`: making a run. The command and the Prefect flow both call `fit_run`, `score_run` and `report_run`."""

import logging
import platform
from contextlib import suppress
from dataclasses import asdict, replace
from importlib.metadata import PackageNotFoundError, version

import numpy as np

from features.hardware import compute_device
from zsl.data.catalogue import Catalogue
from zsl.data.readers import open_source
from zsl.data.source import Source
from zsl.data.vectors import Vectors
from zsl.options import TrainOptions
from zsl.report.page import report_run
from zsl.stages.evaluate import score_run
from zsl.stages.extract import Features, data_fingerprint, log_skipped, open_features, photo_root
from zsl.stages.steps.catalogue import read_catalogue
from zsl.stages.steps.fitting import Trained, TrainingPhotos, fit_catalogue
from zsl.stages.steps.freshness import reason_to_hold_back
from zsl.stages.steps.inheritance import inherit
from zsl.storage.additions import write_record
from zsl.storage.examples import write_examples
from zsl.storage.run import Record, Run
from zsl.storage.scores import write_estimates
from zsl.storage.tensors import stored_name
from zsl.storage.weights import write_class_tables, write_weights
from zsl.storage.withheld import write_withheld
from zsl.storage.workspace import Workspace, with_absolute_paths
from zsl.zero_shot import metrics
from zsl.zero_shot.fitting import estimate_zero_shot
from zsl.zero_shot.unknown import Familiarity

log = logging.getLogger("zsl")

RECORDED_VERSIONS = ("zsl", "torch", "torchvision", "transformers", "timm", "pillow", "numpy", "pyarrow", "h5py")


def train(options: TrainOptions) -> Run:
    workspace = Workspace(options.workspace)
    with workspace.training_turn(), workspace.draft() as draft:
        fit_run(draft, options)
        log_skipped(draft.record.skipped)
        score_run(draft, options.device)
        report_run(draft)
    workspace.publish()
    return workspace.find(draft.id)


def fit_run(draft: Run, options: TrainOptions, margin: float | None = None) -> None:
    """With `margin`, the run is held back if it validates that much worse than the published one."""
    device, source, workspace = (
        compute_device(options.device),
        open_source(options.data, options.encoding),
        Workspace(options.workspace),
    )
    with open_features(source, options) as loaded:
        fingerprint = data_fingerprint(source, options, loaded.fingerprint)  # before the sheet is read and can change
        photos = TrainingPhotos(_read_catalogue(source, loaded.vectors, options), loaded.vectors, device)

        trained = fit_catalogue(photos, options.encoder if photos.catalogue.sheet else None, options.seed)
        record = _record(draft, options, source, loaded, fingerprint, photos.catalogue, trained)
        if reason := reason_to_hold_back(record.validation, workspace.published(), margin):
            log.warning("Run %s is held back: %s. To publish it: zsl promote %s", draft.id, reason, draft.id)
        additions = inherit(workspace, record, trained.classifier, photos.of_classes)

        write_record(draft, replace(record, held_back=reason), additions)
        write_weights(draft, trained.classifier, Familiarity.fit(trained.fit.folds, trained.classifier.calibration))
        write_class_tables(draft)
        write_examples(draft, *trained.sample)
        write_withheld(draft, photos.catalogue, loaded.vectors)
        if not record.has_test_split:
            _write_fold_estimates(draft, photos.catalogue, trained)


def _read_catalogue(source: Source, vectors: Vectors, options: TrainOptions) -> Catalogue:
    catalogue = read_catalogue(source, vectors.ids, vectors.labels, options)
    for warning in catalogue.warnings:
        log.warning("%s", warning)
    return catalogue


def _record(
    draft: Run,
    options: TrainOptions,
    source: Source,
    loaded: Features,
    fingerprint: str,
    catalogue: Catalogue,
    trained: Trained,
) -> Record:
    settings = with_absolute_paths(TrainOptions.pick(vars(options))).settings()
    calibration = {stored_name(name): value for name, value in asdict(trained.classifier.calibration).items()}
    return Record(
        run_id=draft.id,
        settings=settings | ({"backbone": loaded.backbone.name} if loaded.backbone else {}),
        versions=_versions(),
        data_fingerprint=fingerprint,
        has_test_split=bool(catalogue.withheld.any()),
        photo_root=str(root) if (root := photo_root(source, options)) else None,
        backbone_key=loaded.backbone.key if loaded.backbone else None,
        reads_text=bool(source.texts),
        n_features=loaded.vectors.dim,
        encoder=options.encoder if catalogue.sheet else None,
        chosen=trained.fit.settings | calibration,
        validation=metrics.validation(trained.fit.outcomes),
        classes=catalogue.names,
        attributes=[asdict(attribute) for attribute in catalogue.attributes],
        columns=catalogue.sheet.recorded_columns() if catalogue.sheet else {},
        skipped=loaded.skipped,
        warnings=catalogue.warnings,
    )


def _write_fold_estimates(draft: Run, catalogue: Catalogue, trained: Trained) -> None:
    classifier, fitted = trained.classifier, trained.fit
    outcomes = fitted.outcomes.renumbered(np.flatnonzero(catalogue.n_photos))
    zero_shot = estimate_zero_shot(fitted, classifier.attributes[~classifier.seen]) if draft.record.encoder else {}
    write_estimates(draft, outcomes, [catalogue.ids[row] for row in trained.rows[fitted.rows]], zero_shot)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in RECORDED_VERSIONS:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
