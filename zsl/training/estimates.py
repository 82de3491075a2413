"""What a new fit's folds say: each photo's answer from a model without it, and what to expect of unseen classes."""

from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from zsl.registry import WHOLE, WITHOUT_VLM, views_of_fit
from zsl.storage.run import Run
from zsl.storage.scores import FOLD_ANSWERS, NAMES_ALONE, outcome_table, trade_off_points
from zsl.storage.tables import write_table
from zsl.training.fitting import Trained
from zsl.zero_shot import metrics
from zsl.zero_shot.calibration import FittedFold
from zsl.zero_shot.contests import Contests
from zsl.zero_shot.estimates import GROWTH, GROWTH_WITH_NAMES, estimate
from zsl.zero_shot.fitting import Fit, rivals_among
from zsl.zero_shot.occasions import occasions
from zsl.zero_shot.outcomes import Outcomes
from zsl.zero_shot.photo_folds import FoldAnswers, answer_in_folds


def write_estimates(draft: Run, trained: Trained, contests: dict[str, Contests | None]) -> None:
    """contests: by fit, None for one without folds. `measure` makes the run's figures of what this writes."""
    fit, record = trained.whole, draft.record
    nothing = Outcomes.of(fit.classifier, fit.classifier.means[:0], fit.classifier.n_photos[:0])
    groups, parts = _occasions(trained) if contests[WHOLE] else np.zeros(0, int), []

    def add(name: str, answers: FoldAnswers, plays_unseen: bool = False) -> None:
        table, n_row = outcome_table(draft, answers.outcomes, trained.sample[answers.rows]), len(answers.rows)
        more = {"fit": pa.repeat(name, n_row), "plays_unseen": pa.repeat(plays_unseen, n_row)}
        more |= {"group": groups[answers.rows], "doubt": answers.doubts}
        parts.append(pa.table(dict(zip(table.column_names, table.columns, strict=True)) | more))

    add(WHOLE, FoldAnswers(groups[:0], nothing, np.zeros(0, np.float32)))
    for name, own in contests.items():
        if own:
            views = {view: trained.anchoring.views[given] for view, given in views_of_fit(name, record.widths).items()}
            add(name, answer_in_folds(trained.fits[name], views, trained.anchoring.labels, groups))
            add(name, _as_unseen(trained.fits[name], own), plays_unseen=True)
    zero_shot, generalized = metrics.zero_shot(nothing) | {"n_classes": _n_unseen(fit)}, metrics.generalized(nothing)
    figures: dict[str, Any] = {"zero_shot": zero_shot, "generalized": generalized, "evidence": {}, "trade_off": None}
    figures["n_classes"] = {"all": len(record.classes), "unseen": _n_unseen(fit)}
    if whole := contests[WHOLE]:
        figures |= _estimated(fit, whole, GROWTH_WITH_NAMES if record.has_vlm else GROWTH)
        figures["trade_off"] = trade_off_points(whole.outcomes)
    if whole and not record.has_test_split:
        if record.has_vlm:
            add(NAMES_ALONE, _by_names_alone(trained))
            figures["evidence"] |= {"names": _part(_estimated(fit, _contests(fit, fit.by_names_alone()), 0))}
            figures["evidence"] |= {"both": _part(figures)}
        if trained.encoder:
            figures["evidence"]["sheet"] = _part(_estimated(fit, contests.get(WITHOUT_VLM) or whole, GROWTH))
        elif WITHOUT_VLM in contests:
            figures["evidence"]["sheet"] = dict.fromkeys(["zero_shot", "unseen"])
    write_table(draft.folder / FOLD_ANSWERS, pa.concat_tables(parts))
    draft.write_metrics({"zero_shot": {}, "generalized": {}, "details": {"class_folds": figures}})


def contests_of(fit: Fit | None) -> Contests | None:
    return _contests(fit, fit.cross_calibrated()) if fit and fit.folds else None


def _occasions(trained: Trained) -> np.ndarray:
    photos, events = trained.anchoring, trained.sample.metadata.get("event", np.full(len(trained.sample), ""))
    is_alone = (trained.grouping.numbers < 0) & (events == "")
    return occasions(photos.views, photos.labels, photos.groups.cpu().numpy(), events, is_alone)


def _as_unseen(fit: Fit, contests: Contests) -> FoldAnswers:
    """Each photo once, from the first fold that held its class out."""
    seen, unseen = fit.classifier.seen.nonzero()[:, 0].cpu(), _unseen(fit).nonzero()[:, 0].cpu()
    held_out = np.flatnonzero(~contests.outcomes.seen)
    rows, firsts = np.unique(contests.rows[held_out], return_index=True)
    outcomes = contests.outcomes.at(held_out[firsts]).renumbered(torch.cat([seen, rivals_among(unseen)]).numpy())
    return FoldAnswers(rows, outcomes, np.zeros(len(rows), np.float32))


def _by_names_alone(trained: Trained) -> FoldAnswers:
    """Names learn nothing from the photos, so they need no folds."""
    classifier, labels = trained.whole.classifier.by_names_alone(), trained.anchoring.labels
    outcomes = Outcomes.of(classifier, classifier.embed(trained.anchoring.views), labels)
    return FoldAnswers(np.arange(len(labels)), outcomes, np.zeros(len(labels), np.float32))


def _estimated(fit: Fit, contests: Contests, growth: float) -> dict[str, Any]:
    return estimate(contests, int(fit.classifier.seen.sum()), _n_unseen(fit), growth)


def _unseen(fit: Fit) -> Tensor:
    return fit.classifier.known & ~fit.classifier.seen


def _n_unseen(fit: Fit) -> int:
    return int(_unseen(fit).sum())


def _contests(fit: Fit, folds: list[tuple[FittedFold, Tensor]]) -> Contests:
    return Contests.of(folds, int(fit.classifier.seen.sum()), rivals_among(fit.classifier.descriptions[_unseen(fit)]))


def _part(figures: dict[str, Any]) -> metrics.Part:
    return {"zero_shot": figures["zero_shot"]["accuracy"], "unseen": figures["generalized"]["unseen"]}
