"""`train`: making a run. The command and the Prefect flow both call `fit_run`, `score_run` and `report_run`."""

import logging
from dataclasses import asdict, replace

from features.hardware import compute_device
from zsl.data.readers import open_source
from zsl.data.source import Source
from zsl.data.sufficiency import can_learn_attributes
from zsl.options import TrainOptions
from zsl.report.page import report_run
from zsl.stages.evaluate import score_run
from zsl.stages.extract import data_fingerprint, log_skipped, open_features, photo_root
from zsl.stages.steps.catalogue import logged, read_catalogue
from zsl.stages.steps.describer import Describer
from zsl.stages.steps.estimates import write_fold_estimates
from zsl.stages.steps.fitting import Trained, TrainingPhotos, fit_catalogue
from zsl.stages.steps.freshness import reason_to_hold_back
from zsl.stages.steps.inheritance import inherit, latest_of_catalogue, with_text_vectors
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
    """With `margin`, the run is held back if it validates that much worse than the published one."""
    if not options.data:
        return fit_without_photos(draft, options)
    source, workspace = open_source(options.data, options.encoding), Workspace(options.workspace)
    with open_features(source, options) as loaded:
        fingerprint = data_fingerprint(source, options, loaded.fingerprint)  # before the sheet is read and can change
        vectors = loaded.vectors
        catalogue = logged(read_catalogue(source, vectors.ids, vectors.labels, options, bool(loaded.vlm)))
        describer = Describer(loaded.vlm, options.prompt, workspace.texts, options.device) if loaded.vlm else None
        texts = describer.catalogue(catalogue, loaded.n_vlm) if describer else None
        photos = TrainingPhotos(catalogue, vectors, compute_device(options.device))

        encoder = options.encoder if can_learn_attributes(catalogue) else None
        trained = fit_catalogue(photos, encoder, options.seed, texts)
        record = _with_results(new_record(draft, options, catalogue, loaded), source, options, trained)
        record = replace(record, encoder=encoder, data_fingerprint=fingerprint)
        if reason := reason_to_hold_back(record.validation, workspace.published(), margin):
            log.warning("Run %s is held back: %s. To publish it: zsl promote %s", draft.id, reason, draft.id)
        additions = inherit(latest_of_catalogue(workspace, catalogue.names), record, catalogue, photos.of_classes)

        write_record(draft, replace(record, held_back=reason), with_text_vectors(additions, describer))
        write_weights(draft, *(each.with_familiarity() for each in (trained, trained.without_vlm) if each))
        write_class_tables(draft)
        write_examples(draft, *trained.sample)
        write_withheld(draft, catalogue, vectors)
        write_fold_estimates(draft, photos, trained)


def _with_results(record: Record, source: Source, options: TrainOptions, trained: Trained) -> Record:
    classifier, root = trained.classifier, photo_root(source, options)
    chosen = trained.fit.settings | {stored_name(name): value for name, value in asdict(classifier.calibration).items()}
    if isinstance(classifier.encoder, FusedEncoder):
        chosen |= classifier.encoder.named_weights()
    return replace(
        record,
        photo_root=str(root) if root else None,
        reads_text=bool(source.texts),
        chosen=chosen,
        validation=metrics.validation(trained.fit.outcomes),
    )
