"""A new run's figures, from its test photos, its folds and the audits. No run is handed another's."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from zsl.answering.answered import were_fitted
from zsl.answering.audit import record_audits
from zsl.answering.loaded_run import LoadedRun
from zsl.data.groups import grouping_of
from zsl.data.photo_set import PhotoSet
from zsl.labelling.labelled import Labelled
from zsl.labelling.reviewed import chosen_keys
from zsl.options import UNKNOWN_RATE
from zsl.registry import BACKBONE, SMALL, WHOLE, WITHOUT_VLM
from zsl.report.findings import class_figures
from zsl.sampling import apart, places_in_class
from zsl.storage.figures import FOLDS
from zsl.storage.run import PREDICTIONS, VALIDATION, Run
from zsl.storage.scores import FOLD_ANSWERS, NAMES_ALONE, OUTCOMES, outcome_table, trade_off_points
from zsl.storage.tables import write_table
from zsl.zero_shot import metrics
from zsl.zero_shot.acceptance import RIGHT, WRONG, Trials, share_to_play_unseen
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.estimates import Estimate, among_all, of_seen_classes
from zsl.zero_shot.outcomes import Outcomes
from zsl.zero_shot.spaces import on_device

MIN_FAIR = 10  # With this many photos that the review did not choose, a class is measured on those alone.
PHOTOS_TO_MEASURE = 5  # of a class, from different groups
MAX_CLASS_CHANGE = 0.05
MAX_TRIALS = 4000
MAX_TRIALS_PER_UNSEEN_CLASS = 8  # Such a class mostly fails as a whole, so more of its photos say little more.


def may_keep_folds(parent: Run, labelled: Labelled) -> bool:
    """Whether the parent's folds still describe a model of these labels, as hardly a class has come, gone or gained."""
    if not parent.has(FOLD_ANSWERS):
        return False
    n_class, then = len(labelled.catalogue.names), parent.metrics()["details"]["class_folds"]["n_classes"]
    n_otherwise_seen = len(set(labelled.fitted.labels) ^ set(parent.table(FOLD_ANSWERS)["label"].unique().to_pylist()))
    return max(abs(n_class - then["all"]), n_otherwise_seen) <= MAX_CLASS_CHANGE * n_class


def measure(draft: Run, labelled: Labelled, device: torch.device) -> None:
    """The draft has its fit's `FOLD_ANSWERS`, and in its metrics what the folds of classes say."""
    loaded, stored = LoadedRun(draft), draft.metrics()
    loaded.labelled = labelled
    answers, estimates = _as_labelled_now(draft.table(FOLD_ANSWERS), labelled), stored["details"]["class_folds"]
    validation = _scored(answers, WHOLE)
    write_table(draft.folder / VALIDATION, validation.select(OUTCOMES))
    figures = _of_folds(answers, estimates, loaded.classifier(device))
    of_folds = {"zero_shot": figures["zero_shot"]["accuracy"]}
    of_folds |= {key: figures["generalized"][key] for key in ("seen", "harmonic")}
    draft.write_record(replace(draft.record, validation=of_folds, small=_with_accuracies(draft, answers)))
    predictions, trade_off = validation.select(OUTCOMES), estimates["trade_off"]
    if draft.record.has_test_split:
        predictions, trade_off, figures = _of_test_photos(loaded, device)
    write_table(draft.folder / PREDICTIONS, predictions)
    n_unseen = len(draft.record.classes) - len(answers["label"].unique())
    fits = (fit for fit in draft.fits if len(answers.filter(pc.field("fit") == fit)))
    n_photos = Counter(labelled.fitted.labels)
    details = {
        "classes": [row | {"n_photos": n_photos[row["class_name"]]} for row in class_figures(draft)["per_class"]],
        "trade_off": trade_off,
        "trials": {fit: {FOLDS: _trials(answers, fit, n_unseen, len(draft.record.classes)).stored()} for fit in fits},
    }
    figures["evidence"] = dict.fromkeys(["names", "sheet", "both"]) | figures["evidence"]
    kept = {key: stored[key] for key in ("refused", "few_shot") if key in stored}
    draft.write_metrics(
        {"estimated": not draft.record.has_test_split} | kept | figures | {"details": stored["details"] | details}
    )
    record_audits(loaded, device)


def _as_labelled_now(answers: pa.Table, labelled: Labelled) -> pa.Table:
    """With `is_chosen`. A run that keeps a fit may have corrected or rejected some of its photos."""
    fitted = labelled.fitted
    at = pc.index_in(answers["key"], pa.array(fitted.keys, pa.string()))
    if labelled.run.record.fitted_by != labelled.run.id:
        labels = pa.array(fitted.labels, pa.string()).take(at)
        answers = answers.set_column(answers.column_names.index("label"), "label", labels)
    is_chosen = pc.is_in(answers["key"], pa.array(list(chosen_keys(labelled)), pa.string()))
    return answers.append_column("is_chosen", is_chosen).filter(at.is_valid())


def _scored(answers: pa.Table, fit: str) -> pa.Table:
    """The rows that a fit's figures rest on: each photo once as it is, and once with its class playing unseen."""
    rows = answers.filter((pc.field("fit") == fit) & (pc.field("seen") | pc.field("plays_unseen")))
    n_fair = Counter(rows.filter(pc.field("seen") & ~pc.field("is_chosen"))["label"].to_pylist())
    enough = pa.array([name for name, count in n_fair.items() if count >= MIN_FAIR], pa.string())
    return rows.filter(~(pc.field("is_chosen") & pc.field("label").isin(enough)))


def _of_folds(answers: pa.Table, estimates: dict[str, Any], classifier: Classifier) -> dict[str, Any]:
    tested = _scored(answers, WHOLE).filter(pc.field("seen"))
    generalized = estimates["generalized"] | among_all(_seen_estimate(tested), _unseen_estimate(estimates))
    n_seen, n_unseen = int(classifier.seen.sum()), int((classifier.known & ~classifier.seen).sum())
    if not n_unseen:
        generalized["calibration_error"] = metrics.calibration_error(
            tested["probability"].to_numpy(), _is_right(tested)
        )
    fits = {"names": NAMES_ALONE, "sheet": WITHOUT_VLM if "both" in estimates["evidence"] else WHOLE, "both": WHOLE}
    evidence = {}
    for name, part in estimates["evidence"].items():
        rows = answers.filter(
            (pc.field("fit") == fits[name]) & pc.field("seen") & pc.field("key").isin(tested["key"].combine_chunks())
        )
        found = among_all(_seen_estimate(rows), Estimate(part["unseen"], None))
        evidence[name] = part | {key: found[key] for key in ("seen", "harmonic")}
    own = answers.filter((pc.field("fit") == WHOLE) & ~pc.field("plays_unseen"))
    about = {
        "n_photos": len(tested),
        "n_classes": {"seen": n_seen, "unseen": n_unseen},
        "n_chosen": tested["is_chosen"].to_pylist().count(True),
        "lacking": _lacking(own["label"].to_pylist(), own["group"].to_pylist()),
    }
    zero_shot = estimates["zero_shot"]
    if abs(n_unseen - estimates["n_classes"]["unseen"]) > MAX_CLASS_CHANGE * n_unseen:  # A kept fit has other rivals.
        zero_shot = dict.fromkeys(zero_shot) | {"n_classes": n_unseen}
        evidence = {name: part | {"zero_shot": None} for name, part in evidence.items()}
    return {"zero_shot": zero_shot, "generalized": generalized, "evidence": evidence, "tested": about}


def _with_accuracies(draft: Run, answers: pa.Table) -> dict[str, Any]:
    """The record of the small model, with both models' accuracy on the classes that have photos."""
    fits = {"accuracy": SMALL if SMALL in draft.fits else WITHOUT_VLM, "full_accuracy": WHOLE}
    found = {key: _seen_estimate(_scored(answers, fit).filter(pc.field("seen"))).value for key, fit in fits.items()}
    return draft.record.small and draft.record.small | found


def _seen_estimate(rows: pa.Table) -> Estimate:
    labels = np.unique(rows["label"].to_pylist(), return_inverse=True)[1]
    return of_seen_classes(_is_right(rows), labels, rows["group"].to_numpy())


def _unseen_estimate(estimates: dict[str, Any]) -> Estimate:
    return Estimate(estimates["generalized"]["unseen"], estimates["generalized"].get("unseen_interval"))


def _is_right(rows: pa.Table) -> np.ndarray:
    return np.array(pc.equal(rows["label"], rows["predicted"]).to_pylist(), bool)


def _lacking(labels: list[str], groups: list[int]) -> dict[str, int]:
    """The photos that each class needs before it can be measured, the neediest first."""
    counts = Counter(label for label, _ in sorted(set(zip(labels, groups, strict=True))))
    neediest = sorted(counts, key=counts.__getitem__)
    return {name: PHOTOS_TO_MEASURE - counts[name] for name in neediest if counts[name] < PHOTOS_TO_MEASURE}


def _of_test_photos(loaded: LoadedRun, device: torch.device) -> tuple[pa.Table, Any, dict[str, Any]]:
    """The predictions, the points of the trade-off, and the figures."""
    draft, record, classifier = loaded.run, loaded.run.record, loaded.classifier(device)
    photos = loaded.withheld()
    photos = photos[classifier.known.cpu().numpy()[photos.numbers(record.classes)]]
    is_copy = were_fitted(photos, loaded.labelled.fitted) if len(photos) else np.zeros(0, bool)
    copies, photos = photos.ids[is_copy].tolist(), photos[~is_copy]
    outcomes = _outcomes(classifier, photos, record.classes)
    evidence = {"both" if record.has_vlm else "sheet": metrics.part(outcomes)} if record.knows_descriptions else {}
    if record.has_vlm:
        evidence["names"] = metrics.part(_outcomes(classifier.by_names_alone(), photos, record.classes))
    if WITHOUT_VLM in draft.fits and (record.encoder or outcomes.seen.all()):
        plain = draft.classifier(device, WITHOUT_VLM)
        evidence["sheet"] = metrics.part(_outcomes(plain, photos.in_views([BACKBONE]), record.classes))
    familiarity = [loaded.judge(views, classifier.known).cpu().numpy() for _, views in photos.batches()]
    groups = apart(grouping_of(photos, record.settings["group"]).numbers)
    seen = of_seen_classes(
        *(each[outcomes.seen] for each in (outcomes.predicted == outcomes.label, outcomes.label, groups))
    )
    n_classes = {"seen": len(set(outcomes.label[outcomes.seen])), "unseen": len(set(outcomes.label[~outcomes.seen]))}
    figures = {
        "zero_shot": metrics.zero_shot(outcomes) | {"n_classes": int((classifier.known & ~classifier.seen).sum())},
        "generalized": metrics.generalized(outcomes) | {"seen_ci95": seen.ci95, "seen_interval": seen.interval},
        "refused": metrics.refused(np.concatenate([[], *familiarity]) <= UNKNOWN_RATE, outcomes.seen),
        "evidence": evidence,
        "tested": {"n_photos": len(photos), "n_classes": n_classes, "copies": copies},
    }
    return outcome_table(draft, outcomes, photos), trade_off_points(outcomes), figures


def _outcomes(classifier: Classifier, photos: PhotoSet, classes: list[str]) -> Outcomes:
    device = classifier.means.device
    labels = torch.as_tensor(photos.numbers(classes), device=device)
    batches = photos.batches() if len(photos) else [(slice(0), photos.take())]
    return Outcomes.join(
        [Outcomes.of(classifier, classifier.embed(on_device(views, device)), labels[rows]) for rows, views in batches]
    )


def _trials(answers: pa.Table, fit: str, n_unseen: int, n_class: int) -> Trials:
    """One photo of each group, of those that the review did not choose. Some stand in for unseen classes."""
    rows, generator = answers.filter((pc.field("fit") == fit) & ~pc.field("is_chosen")), np.random.default_rng(0)
    rows = rows.take(generator.permutation(len(rows)))
    own, stand_ins = (rows.filter(pc.field("plays_unseen") == plays) for plays in (False, True))
    own, stand_ins = (each.take(np.sort(np.unique(each["group"], return_index=True)[1])) for each in (own, stand_ins))
    classes = np.unique(stand_ins["label"].to_pylist(), return_inverse=True)[1]
    stand_ins = stand_ins.filter(places_in_class(classes, generator) < MAX_TRIALS_PER_UNSEEN_CLASS)
    share = share_to_play_unseen(n_unseen, n_class)
    n_trial = min(len(own), MAX_TRIALS, int(len(stand_ins) / share) if share else MAX_TRIALS)
    stand_ins = stand_ins[: round(share * n_trial)]
    own = own.filter(~pc.field("group").isin(stand_ins["group"].combine_chunks()))[: n_trial - len(stand_ins)]
    rows = pa.concat_tables([own, stand_ins])
    return Trials.of(rows["probability"].to_numpy(), np.where(_is_right(rows), RIGHT, WRONG))
