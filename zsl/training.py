"""Making a run: `zsl train` and the Prefect flow both call `fit_run`, `score_run` and `report_run`."""

import logging
import platform
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version

import numpy as np
import torch

from zsl import metrics
from zsl.additions import inherit, write_record
from zsl.data.catalogue import build_catalogue, sheet_for
from zsl.data.sources import Source, open_source
from zsl.encoders import Examples, Photos, encoder_named
from zsl.evaluation import score_run, write_estimates
from zsl.extraction import Features, data_fingerprint, log_skipped, open_features
from zsl.fitting import estimate_zero_shot, fit
from zsl.freshness import reason_to_hold_back
from zsl.kept_heads import write_examples
from zsl.options import TrainOptions, with_absolute_paths
from zsl.report import report_run
from zsl.run import Record, Run
from zsl.sampling import even_sample
from zsl.tensors import compute_device
from zsl.trained import write_class_tables, write_weights
from zsl.unknown import Familiarity
from zsl.withheld import write_withheld
from zsl.workspace import Workspace

log = logging.getLogger("zsl")

# The encoder is fitted on a sample of at most this size. The other photos stream past, into their classes' means.
MOST_NUMBERS_FITTED, NUMBERS_PER_PART = 50_000_000, 2**23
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
    device, source = compute_device(options.device), open_source(options.data)
    with open_features(source, options) as loaded:
        _fit_run(draft, options, margin, source, loaded, device)


def _fit_run(
    draft: Run, options: TrainOptions, margin: float | None, source: Source, loaded: Features, device: torch.device
) -> None:
    vectors = loaded.vectors
    fingerprint = data_fingerprint(source, options, loaded.fingerprint)  # before the sheet is read and can change
    sheet = sheet_for(source, options.attributes, vectors.labels)
    catalogue = build_catalogue(source, vectors.ids, vectors.labels, sheet, options.split)
    for warning in catalogue.warnings:
        log.warning("%s", warning)

    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device=device)

    def photos(rows: np.ndarray) -> Photos:
        return tensor(vectors.take(catalogue.rows[rows])), tensor(catalogue.labels[rows])

    # All that fitting is given: neither a withheld photo nor an unseen class's attributes.
    taught, is_seen = np.flatnonzero(~catalogue.withheld), catalogue.n_photos > 0
    is_sampled = even_sample(catalogue.labels[taught], MOST_NUMBERS_FITTED // vectors.dim, 2, options.seed)
    rows, rest = taught[is_sampled], taught[~is_sampled]

    def others() -> Iterator[Photos]:
        for places, features in vectors.select(catalogue.rows[rest], NUMBERS_PER_PART):
            yield tensor(features), tensor(catalogue.labels[rest[places]])

    (features, classes), number_among_seen = photos(rows), tensor(is_seen.cumsum() - 1)
    seen = Examples(features, number_among_seen[classes], tensor(catalogue.descriptions[is_seen]))
    encoder = options.encoder if catalogue.sheet else None
    log.info("Training on %d photos of %d classes", len(taught), seen.n_class)
    fitted = fit(seen, encoder_named(encoder), options.seed, ((more, number_among_seen[of]) for more, of in others()))
    attributes = tensor(catalogue.descriptions)
    classifier = fitted.classifier.without_photos(attributes).extended(attributes, features, classes)
    for more in others():
        classifier = classifier.extended(attributes, *more)

    workspace = Workspace(options.workspace)
    validation = metrics.validation(fitted.outcomes)
    settings = asdict(with_absolute_paths(TrainOptions.pick(asdict(options))))
    record = Record(
        run_id=draft.id,
        held_back=reason_to_hold_back(validation, workspace.published(), margin),
        settings=settings | ({"backbone": loaded.backbone.name} if loaded.backbone else {}),
        versions=_versions(),
        data_fingerprint=fingerprint,
        has_test_split=bool(catalogue.withheld.any()),
        photo_root=str(source.photos) if source.photos else None,
        backbone_key=loaded.backbone.key if loaded.backbone else None,
        reads_text=bool(source.texts),
        n_features=features.shape[1],
        encoder=encoder,
        chosen=fitted.settings | asdict(classifier.calibration),
        validation=validation,
        classes=catalogue.names,
        attributes=[asdict(attribute) for attribute in catalogue.attributes],
        skipped=loaded.skipped,
        warnings=catalogue.warnings,
    )
    if record.held_back:
        log.warning("Run %s is held back: %s. To publish it: zsl promote %s", draft.id, record.held_back, draft.id)
    write_weights(draft, classifier, Familiarity.fit(fitted.folds, classifier.calibration))
    additions = inherit(workspace, record, classifier, lambda of: photos(taught[np.isin(catalogue.labels[taught], of)]))
    write_record(draft, record, additions)
    write_class_tables(draft)
    write_examples(draft, features, classes)
    write_withheld(draft, catalogue, vectors)
    if not record.has_test_split:
        outcomes = fitted.outcomes.renumbered(np.flatnonzero(is_seen))
        zero_shot = estimate_zero_shot(fitted, attributes[tensor(~is_seen)]) if encoder else {}
        write_estimates(draft, outcomes, [catalogue.ids[row] for row in rows[fitted.rows]], zero_shot)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in RECORDED_VERSIONS:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
