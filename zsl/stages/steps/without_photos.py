"""Making a run from a sheet or a list of names alone."""

import torch

from zsl.data.class_texts import ClassText, are_codes
from zsl.data.vectors import Vectors
from zsl.options import TrainOptions
from zsl.stages.extract import Features
from zsl.stages.steps.catalogue import logged, read_catalogue_without_photos
from zsl.stages.steps.data_photos import DataPhotos
from zsl.stages.steps.describer import Describer
from zsl.stages.steps.inheritance import Inheritance, described_classes
from zsl.stages.steps.kinship import profile_of_data
from zsl.stages.steps.record import new_record
from zsl.stages.steps.vlm import vlm_for_sheet
from zsl.storage.additions import write_record
from zsl.storage.examples import write_examples
from zsl.storage.run import Run
from zsl.storage.scores import write_estimates
from zsl.storage.weights import write_class_tables, write_weights
from zsl.storage.withheld import write_withheld
from zsl.storage.workspace import Workspace
from zsl.zero_shot.classifier import Calibration, Classifier
from zsl.zero_shot.outcomes import Outcomes
from zsl.zero_shot.unknown import Familiarity
from zsl.zero_shot.untrained import UntrainedEncoder


def fit_without_photos(draft: Run, options: TrainOptions) -> None:
    workspace, catalogue, vlm = (
        Workspace(options.workspace),
        read_catalogue_without_photos(options),
        vlm_for_sheet(options),
    )
    describer = Describer(vlm, options.prompt, workspace.texts, options.device)
    descriptions, phrases = map(torch.from_numpy, describer.catalogue(catalogue))
    if names_are_codes := are_codes([ClassText.of(name, catalogue.sheet).name for name in catalogue.names]):
        catalogue.warnings.append("The classes' names look like codes, so only their prose and attributes are used.")
    logged(catalogue)

    n_vlm = phrases.shape[1]
    features, labels = phrases[:0], torch.from_numpy(catalogue.labels)
    encoder = UntrainedEncoder.of(descriptions, phrases, names_are_codes)
    classifier = Classifier.of(encoder, Calibration(), features, labels, descriptions)
    loaded = Features(Vectors.of([], [], features.numpy()), "", vlm=vlm, n_vlm=n_vlm)
    record = new_record(draft, options, catalogue, loaded)
    inheritance = Inheritance.for_training(workspace, lambda: profile_of_data(record, catalogue, loaded.vectors))
    record, data = inheritance.recorded(record), DataPhotos.of_catalogue(catalogue, loaded.vectors, None)
    additions = inheritance.additions(
        record, described_classes(catalogue), lambda: data, [], workspace.published(), describer
    )

    write_record(draft, record, additions)
    write_weights(draft, (classifier, Familiarity(features[:, 0], features[:, 0])))
    write_class_tables(draft)
    write_examples(draft, features, labels)
    write_withheld(draft, catalogue, loaded.vectors)
    write_estimates(draft, Outcomes.of(classifier, classifier.embed(features), labels), [], {}, {})
