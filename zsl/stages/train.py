"""`train`: making a run. The command and the Prefect flow both call `fit_run`, `score_run` and `report_run`."""

import logging
from dataclasses import asdict, replace
from functools import cache, partial
from itertools import compress

import numpy as np

from features.hardware import compute_device
from zsl.data.readers import open_source
from zsl.data.source import Source
from zsl.data.sufficiency import can_learn_attributes, check_sufficient
from zsl.options import TrainOptions
from zsl.report.page import report_run
from zsl.stages.evaluate import score_run
from zsl.stages.extract import data_fingerprint, log_skipped, open_features, photo_root
from zsl.stages.steps.adoption import adopt_additions
from zsl.stages.steps.catalogue import logged, read_catalogue
from zsl.stages.steps.data_photos import DataPhotos, corrected
from zsl.stages.steps.describer import Describer
from zsl.stages.steps.estimates import write_fold_estimates
from zsl.stages.steps.fitting import Trained, TrainingPhotos, fit_catalogue
from zsl.stages.steps.gate import reason_to_hold_back
from zsl.stages.steps.inheritance import Inheritance, described_classes
from zsl.stages.steps.kinship import profile_of_data
from zsl.stages.steps.record import new_record
from zsl.stages.steps.without_photos import fit_without_photos
from zsl.storage.additions import write_record
from zsl.storage.examples import write_examples
from zsl.storage.run import Record, Run
from zsl.storage.tensors import stored_name
from zsl.storage.weights import write_class_tables, write_weights
from zsl.storage.withheld import write_withheld
from zsl.storage.workspace import Workspace
from zsl.zero_shot import metrics
from zsl.zero_shot.fusion import FusedEncoder

log = logging.getLogger("zsl")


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
    """With `margin`, the run is held back if it lacks much of the published one's data, or is that much worse."""
    adopt_additions(Workspace(options.workspace))
    if not options.data:
        return fit_without_photos(draft, options)
    source, workspace = open_source(options.data, options.encoding), Workspace(options.workspace)
    with open_features(source, options) as loaded:
        fingerprint = data_fingerprint(source, options, loaded.fingerprint)  # before the sheet is read and can change
        vectors = loaded.vectors
        catalogue = logged(read_catalogue(source, vectors.ids, vectors.labels, options, bool(loaded.vlm)))
        record = _with_source(new_record(draft, options, catalogue, loaded), source, options)
        given, profile = catalogue, cache(partial(profile_of_data, record, catalogue, vectors))
        inheritance = Inheritance.for_training(workspace, profile)
        data = DataPhotos.of_catalogue(given, vectors, record.photo_root)
        catalogue, corrections = corrected(
            given, data.corrections(inheritance.decisions(), record, inheritance.name_now)
        )
        if corrections:
            check_sufficient(source, replace(catalogue, warnings=[]), bool(loaded.vlm))
            data = DataPhotos.of_catalogue(catalogue, vectors, record.photo_root)
        describer = Describer(loaded.vlm, options.prompt, workspace.texts, options.device) if loaded.vlm else None
        texts = describer.catalogue(catalogue, loaded.n_vlm) if describer else None
        photos = TrainingPhotos(catalogue, vectors, compute_device(options.device))

        encoder = options.encoder if can_learn_attributes(catalogue) else None
        trained = fit_catalogue(photos, encoder, options.seed, texts)
        record = inheritance.recorded(_with_results(record, trained))
        record = replace(record, encoder=encoder, data_fingerprint=fingerprint)
        published = workspace.published()
        additions = inheritance.additions(
            record, described_classes(catalogue), lambda: data, corrections, published, describer
        )
        if published and margin is not None:
            n_photos = np.maximum(given.n_photos, catalogue.n_photos)  # Decisions lose nothing.
            record = replace(
                record, held_back=reason_to_hold_back(published, record, profile(), trained, n_photos, margin)
            )
        if record.held_back:
            log.warning("Run %s is held back: %s. To publish it: zsl promote %s", draft.id, record.held_back, draft.id)

        write_record(draft, record, additions, corrections)
        _write_model(draft, photos, trained)


def _write_model(draft: Run, photos: TrainingPhotos, trained: Trained) -> None:
    catalogue, vectors = photos.catalogue, photos.vectors
    write_weights(draft, *(each.with_familiarity() for each in (trained, trained.without_vlm) if each))
    write_class_tables(draft)
    write_examples(draft, *trained.sample, compress(catalogue.ids, ~catalogue.withheld))
    write_withheld(draft, catalogue, vectors)
    write_fold_estimates(draft, photos, trained)


def _with_source(record: Record, source: Source, options: TrainOptions) -> Record:
    root = photo_root(source, options)
    return replace(record, photo_root=str(root) if root else None, reads_text=bool(source.texts))


def _with_results(record: Record, trained: Trained) -> Record:
    classifier = trained.classifier
    chosen = trained.fit.settings | {stored_name(name): value for name, value in asdict(classifier.calibration).items()}
    if isinstance(classifier.encoder, FusedEncoder):
        chosen |= classifier.encoder.named_weights()
    return replace(record, chosen=chosen, validation=metrics.validation(trained.fit.outcomes))
