"""What a run's validation folds say: its figures when no photo is withheld, and how far to trust its answers."""

from typing import Any

import torch
from torch import Tensor

from zsl.storage.run import VALIDATION, Run
from zsl.storage.scores import write_figures, write_outcomes
from zsl.training.fitting import Trained
from zsl.zero_shot.calibration import FittedFold
from zsl.zero_shot.contests import Contests
from zsl.zero_shot.estimates import GROWTH, GROWTH_WITH_NAMES, estimate
from zsl.zero_shot.fitting import Fit, rivals_among
from zsl.zero_shot.metrics import Part
from zsl.zero_shot.outcomes import Outcomes


def write_estimates(draft: Run, trained: Trained, contests: Contests | None, of_plain: Contests | None) -> None:
    """`contests` are the whole fit's, if it has folds."""
    fit, classifier = trained.whole, trained.whole.classifier
    if contests is None:
        nothing = Outcomes.of(classifier, classifier.means[:0], classifier.n_photos[:0])
        return write_figures(draft, nothing, trained.sample[:0], {}, {})
    seen, unseen = classifier.seen.nonzero()[:, 0].cpu(), _unseen(fit).nonzero()[:, 0].cpu()
    classes, rows = torch.cat([seen, rivals_among(unseen)]).numpy(), torch.cat([fold.rows for fold in fit.folds])
    write_outcomes(draft, VALIDATION, fit.outcomes.renumbered(classes), trained.sample[rows.cpu().numpy()])
    if draft.record.has_test_split:
        return

    def estimated(each: Contests, growth: float) -> dict[str, Any]:
        return estimate(each, len(seen), len(unseen), growth)

    has_names = draft.record.has_vlm
    figures = estimated(contests, GROWTH_WITH_NAMES if has_names else GROWTH)
    evidence = {"sheet": _part(estimated(of_plain or contests, GROWTH))} if trained.encoder else {}
    if has_names:
        evidence |= {"names": _part(estimated(_contests(fit, fit.by_names_alone()), 0)), "both": _part(figures)}
    write_figures(draft, contests.outcomes.renumbered(classes), trained.sample[contests.rows], figures, evidence)


def contests_of(fit: Fit | None) -> Contests | None:
    return _contests(fit, fit.cross_calibrated()) if fit and fit.folds else None


def _unseen(fit: Fit) -> Tensor:
    return fit.classifier.known & ~fit.classifier.seen


def _contests(fit: Fit, folds: list[tuple[FittedFold, Tensor]]) -> Contests:
    return Contests.of(folds, int(fit.classifier.seen.sum()), rivals_among(fit.classifier.descriptions[_unseen(fit)]))


def _part(figures: dict[str, Any]) -> Part:
    among_all = {key: figures["generalized"][key] for key in ("unseen", "seen", "harmonic")}
    return {"zero_shot": figures["zero_shot"]["accuracy"]} | among_all
