"""A run's figures when no photo is withheld."""

import numpy as np
import torch

from zsl.data.catalogue import Catalogue
from zsl.stages.steps.fitting import Trained
from zsl.storage.run import Run
from zsl.storage.scores import write_estimates
from zsl.zero_shot import metrics
from zsl.zero_shot.fitting import Fit, estimate_zero_shot, rivals_among
from zsl.zero_shot.metrics import Part


def write_fold_estimates(draft: Run, catalogue: Catalogue, trained: Trained) -> None:
    def estimates(model: Trained, fitted: Fit) -> dict[str, float | None]:
        unseen = model.classifier.attributes[~model.classifier.seen]
        return estimate_zero_shot(fitted, unseen) if unseen.shape[1] else {}

    def parts(model: Trained, fitted: Fit) -> Part:
        return metrics.part(fitted.outcomes) | {"zero_shot": estimates(model, fitted).get("accuracy")}

    seen, plain = catalogue.n_photos > 0, trained.without_vlm or trained
    classes = np.concatenate([np.flatnonzero(seen), rivals_among(torch.from_numpy(np.flatnonzero(~seen))).numpy()])
    ids = [catalogue.ids[row] for row in trained.rows[trained.fit.rows]]
    evidence = {"names": None, "sheet": parts(plain, plain.fit) if draft.record.encoder else None, "both": None}
    if trained.without_vlm:
        evidence |= {"names": parts(trained, trained.fit.by_names_alone()), "both": parts(trained, trained.fit)}
    write_estimates(draft, trained.fit.outcomes.renumbered(classes), ids, estimates(trained, trained.fit), evidence)
