"""What a run's validation folds say: its figures when no photo is withheld, and the calibration of its sets."""

from typing import Any

import numpy as np
from torch import Tensor

from zsl.stages.steps.fitting import Trained, TrainingPhotos
from zsl.storage.run import Run
from zsl.storage.scores import write_estimates
from zsl.storage.validation import write_validation
from zsl.zero_shot.calibration import FittedFold
from zsl.zero_shot.conformal import Margins
from zsl.zero_shot.contests import Contests
from zsl.zero_shot.estimates import GROWTH, GROWTH_WITH_NAMES, estimate
from zsl.zero_shot.fitting import rivals_among
from zsl.zero_shot.metrics import Part
from zsl.zero_shot.signatures import Signatures


def write_fold_estimates(draft: Run, photos: TrainingPhotos, trained: Trained) -> None:
    catalogue, plain = photos.catalogue, trained.without_vlm
    contests = _contests(trained, trained.fit.cross_calibrated())
    of_plain = _contests(plain, plain.fit.cross_calibrated()) if plain else None
    parts = (features for features, _ in photos.stream(np.flatnonzero(~catalogue.withheld)))
    signatures = Signatures.of(parts, draft.record.n_backbone_features)
    write_validation(draft, signatures, Margins.of(contests), Margins.of(of_plain) if of_plain else None)
    if draft.record.has_test_split:
        return

    seen, unseen = np.flatnonzero(catalogue.n_photos > 0), _unseen(trained).nonzero()[:, 0].cpu()

    def estimated(each: Contests, growth: float) -> dict[str, Any]:
        return estimate(each, len(seen), len(unseen), growth)

    figures = estimated(contests, GROWTH_WITH_NAMES if plain else GROWTH)
    evidence = {"sheet": _part(estimated(of_plain or contests, GROWTH))} if draft.record.encoder else {}
    if plain:
        evidence |= {
            "names": _part(estimated(_contests(trained, trained.fit.by_names_alone()), 0)),
            "both": _part(figures),
        }
    outcomes = contests.outcomes.renumbered(np.concatenate([seen, rivals_among(unseen).numpy()]))
    write_estimates(draft, outcomes, [catalogue.ids[row] for row in trained.rows[contests.rows]], figures, evidence)


def _unseen(model: Trained) -> Tensor:
    return model.classifier.known & ~model.classifier.seen


def _contests(model: Trained, folds: list[tuple[FittedFold, Tensor]]) -> Contests:
    return Contests.of(folds, len(model.fit.classifier.seen), rivals_among(model.classifier.attributes[_unseen(model)]))


def _part(figures: dict[str, Any]) -> Part:
    among_all = {key: figures["generalized"][key] for key in ("unseen", "seen", "harmonic")}
    return {"zero_shot": figures["zero_shot"]["accuracy"]} | among_all
