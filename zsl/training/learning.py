"""From a draft's inputs and the standing labels to its weights, tables and validation."""

import logging
from dataclasses import asdict, replace

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from features.hardware import compute_device
from zsl.data.boxes import Box, kind_of, kinds_of_classes
from zsl.data.catalogue import Catalogue
from zsl.data.entries import Entry, statements_of
from zsl.data.photo_set import BOX, TEST
from zsl.data.sufficiency import check_prototypes_differ, check_sufficient, check_texts_differ
from zsl.embedding.describer import described
from zsl.embedding.embedder import Embedder
from zsl.labelling.brought import embedder_for
from zsl.labelling.labelled import Labelled
from zsl.labelling.standing import Standing
from zsl.names import listing
from zsl.options import Input
from zsl.registry import WHOLE
from zsl.storage import run as files
from zsl.storage.anchors import LABELS, fit_tensors, later_tensors
from zsl.storage.run import Run
from zsl.storage.scores import FOLD_ANSWERS
from zsl.storage.tables import write_table
from zsl.storage.tensors import flatten, read_tensors, write_tensors
from zsl.storage.weights import classifier_tensors, prototype_table
from zsl.training.estimates import contests_of, write_estimates
from zsl.training.fitting import fit_catalogue, stream
from zsl.training.measuring import may_keep_folds, measure
from zsl.training.teaching import taught_by
from zsl.training.unlabelled import Sample, recorded, sample_for
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.conformal import Margins

log = logging.getLogger("zsl")

MAX_GROWTH = 0.03  # of the labels, up to which a fit is kept and only the classes' means move


def learn(
    draft: Run,
    standing: Standing,
    new: Entry | None,
    device: str,
    parent: Run | None = None,
    unlabelled: Input | None = None,
) -> None:
    """Give the draft the `new` entry, which stands once it is published. `parent` has a fit that may be kept."""
    if standing.has_labels_to_rename:
        assert not new  # A run records one entry, so `add` publishes the new names first.
        new = Entry(draft.id, draft.record.training, "new names in DATA", renamed=standing.followed, follows_data=True)
        log.info("The recorded labels follow their photos to the new names %s.", listing(standing.followed.values()))
    entries, settings = [*standing.entries, *filter(None, [new])], draft.record.settings
    if new:
        standing.label_log.stage(new, draft)
    ids = [entry.id for entry in entries]
    draft.write_record(
        replace(draft.record, catalogue=standing.label_log.name, entries=ids, settled_names=standing.settled_names)
    )
    embedder = embedder_for(Embedder.of(draft), settings, entries)
    labelled = Labelled.of(draft, entries, embedder)
    catalogue, photos = described(labelled.catalogue, embedder, settings["prompt"], device), labelled.photos
    warnings = [*catalogue.warnings, *_weaknesses(labelled, catalogue, parent)]
    for warning in warnings:
        if not (parent and warning in parent.record.warnings):
            log.warning("%s", warning)
    tested = (photos.are(TEST) & (photos.labels != "")).any()
    changes = {"models": embedder.models, "widths": photos.widths, "classes": catalogue.names, "warnings": warnings}
    boxed = labelled.fitted[labelled.fitted.metadata.get(BOX, np.full(len(labelled.fitted), "")) != ""]
    kinds = kinds_of_classes(boxed.labels, (kind_of(Box.of(cell).detection) for cell in boxed.metadata.get(BOX, ())))
    draft.write_record(replace(draft.record, has_test_split=bool(tested), box_kinds=kinds, **changes))  # type: ignore[arg-type]
    sample = sample_for(draft, embedder, bool(len(labelled.fitted)), unlabelled, device)
    if parent and _may_keep_fit(parent, labelled) and sample.is_that_of(parent, catalogue.names):
        _keep_fit(draft, parent, labelled, catalogue, compute_device(device))
    else:
        _fit(draft, labelled, catalogue, sample, compute_device(device))
    measure(draft, labelled, compute_device(device))


def _weaknesses(labelled: Labelled, catalogue: Catalogue, parent: Run | None) -> list[str]:
    record = labelled.run.record
    seen = np.bincount(labelled.fitted.numbers(catalogue.names), minlength=len(catalogue.names)) > 0
    warnings = check_sufficient(catalogue, seen, record.settings["data"], record.has_vlm)
    check_texts_differ(catalogue, seen, set(parent.record.classes if parent else ()))
    if record.has_vlm and catalogue.names_are_codes and not seen.all():
        warnings.append("The classes' names look like codes, so their prose and attributes are used in their place.")
    data = labelled.data
    if now_seen := sorted(
        set(data.labels[data.are(TEST)]).difference(data.labels[~data.are(TEST)]) & set(labelled.fitted.labels)
    ):
        warnings.append(f"{listing(now_seen)} was withheld, but has been given photos, and is scored as a seen class.")
    return warnings


def _may_keep_fit(parent: Run, labelled: Labelled) -> bool:
    before, now = parent.record, labelled.run.record
    is_alike = (before.models, before.widths, before.has_test_split) == (now.models, now.widths, now.has_test_split)
    if not (may_keep_folds(parent, labelled) and is_alike and set(before.fitted_entries) <= set(now.entries)):
        return False
    later, seen = (
        [each for each in labelled.entries if each.id not in before.fitted_entries],
        set(labelled.fitted.labels),
    )
    if any(entry.renamed or any(row.name in seen for row in entry.rows) for entry in later):
        return False
    if len(statements_of(later)) > MAX_GROWTH * before.n_fitted or parent.fault(is_thorough=True):
        return False
    # A fit knows its photos by their keys, which another detector's boxes or an upgrade may have changed.
    return set(parent.table(files.VALIDATION)["key"].to_pylist()) <= set(labelled.photos.keys)


def _keep_fit(draft: Run, parent: Run, labelled: Labelled, catalogue: Catalogue, device: torch.device) -> None:
    descriptions, classifiers = torch.as_tensor(catalogue.descriptions(), device=device), {}
    for fit in parent.fits:
        kept = parent.classifier(device, fit)
        classifiers[fit] = kept.without_labels(descriptions[:, : kept.descriptions.shape[1]])
        for photos in stream(labelled.fitted, catalogue, fit, device):
            classifiers[fit] = classifiers[fit].extended(*photos)
    for name in (files.FIT, FOLD_ANSWERS, *filter(parent.has, [files.UNLABELLED])):
        parent.share(name, draft)
    draft.write_metrics(parent.metrics())
    later = (each for each in labelled.entries if each.id not in parent.record.fitted_entries)
    new = {each.subject for each in statements_of(later)}
    anchors = later_tensors(parent.read(files.FIT, read_tensors), labelled.fitted, catalogue.names, new)
    _write_classes(draft, catalogue, classifiers, anchors)


def _fit(draft: Run, labelled: Labelled, catalogue: Catalogue, sample: Sample, device: torch.device) -> None:
    record = draft.record
    trained = fit_catalogue(
        catalogue,
        labelled.fitted,
        record.settings["encoder"],
        record.settings["seed"],
        device,
        record.settings["group"],
    )
    trained = taught_by(trained, sample.without(labelled))
    record = recorded(record, sample, trained)
    whole, tensors = trained.whole, trained.small_tensors()
    fits, own_anchors = trained.fits, dict[str, Tensor]()
    contests = {prefix: contests_of(fit) for prefix, fit in fits.items()}
    judges = {prefix: trained.familiarity(prefix) for prefix in fits}
    if len(kept := trained.anchoring.kept):
        tensors |= fit_tensors(anchors := trained.anchoring.anchors, trained.sample.keys[kept.cpu().numpy()])
        own_anchors = {LABELS: anchors.labels}
    if trained.texts:
        tensors |= {"everyday": torch.tensor(catalogue.everyday), "by_prose": torch.tensor(catalogue.names_are_codes)}
    for prefix, fit in fits.items():
        tensors |= classifier_tensors(fit.classifier, prefix) | flatten(judges[prefix].standards, f"{prefix}standards")
        if own := contests[prefix]:
            tensors |= flatten(Margins.of(own), f"{prefix}margins")
    write_tensors(draft.folder / files.FIT, tensors)
    draft.write_record(
        replace(
            record,
            fitted_by=draft.id,
            fitted_entries=record.entries,
            n_fitted=len(labelled.fitted),
            has_photos=bool(whole.folds),
            groups=trained.grouping.recorded(),
            encoder=trained.encoder,
            chosen=whole.recipe.settings
            | asdict(whole.classifier.calibration)
            | whole.classifier.evidence.named_weights(),
        )
    )
    sample.keep_in(draft)
    _write_classes(draft, catalogue, {prefix: fit.classifier for prefix, fit in fits.items()}, own_anchors)
    write_estimates(draft, trained, contests)
    if not record.has_test_split:
        share = trained.anchoring.share_refused(judges[WHOLE], whole.classifier.known)
        draft.write_metrics(draft.metrics() | {"refused": {"all": share, "seen": share, "unseen": None}})


def _write_classes(
    draft: Run, catalogue: Catalogue, classifiers: dict[str, Classifier], anchors: dict[str, Tensor]
) -> None:
    whole = classifiers[WHOLE]
    check_prototypes_differ(catalogue, whole.table[0][whole.known].cpu().numpy())
    write_tensors(draft.folder / files.DESCRIPTIONS, {"descriptions": torch.from_numpy(catalogue.descriptions())})
    write_tensors(
        draft.folder / files.MEANS, {f"{prefix}means": each.means for prefix, each in classifiers.items()} | anchors
    )
    for prefix, classifier in classifiers.items():
        write_table(draft.folder / files.TABLES[prefix], prototype_table(classifier, draft.record))
    columns = [pa.array(column, from_pandas=True) for column in catalogue.values.T]
    sheet = pa.Table.from_arrays([pa.array(catalogue.names), *columns], ["class_name", *map(str, catalogue.attributes)])
    write_table(draft.folder / files.ATTRIBUTES, sheet.filter(classifiers[""].known.cpu().numpy()))
