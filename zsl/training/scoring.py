"""A new run's figures on its withheld photos, and on episodes."""

import numpy as np
import torch

from features.hardware import compute_device
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.pools import pool_of
from zsl.data.photo_set import PhotoSet
from zsl.few_shot.scoring import few_shot_rows, shots_curve
from zsl.options import UNKNOWN_RATE, EvaluateOptions
from zsl.registry import BACKBONE, WITHOUT_VLM
from zsl.storage.run import Run
from zsl.storage.scores import write_figures
from zsl.zero_shot import metrics
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.outcomes import Outcomes
from zsl.zero_shot.spaces import on_device


def score_run(draft: Run, device: str) -> None:
    """At the default settings. A run that keeps a fit has that one's figures."""
    record, loaded = draft.record, LoadedRun(draft)
    if record.fitted_by != draft.id:
        return
    options = EvaluateOptions(device=device, seed=record.settings["seed"])
    classifier = loaded.classifier(compute_device(device))
    if record.has_test_split:
        photos = loaded.withheld()
        photos = photos[classifier.known.cpu().numpy()[photos.numbers(record.classes)]]
        outcomes = _outcomes(classifier, photos, record.classes)
        evidence = {"both" if record.has_vlm else "sheet": metrics.part(outcomes)} if record.knows_descriptions else {}
        if record.has_vlm:
            evidence["names"] = metrics.part(_outcomes(classifier.by_names_alone(), photos, record.classes))
        if WITHOUT_VLM in draft.fits and record.encoder:
            plain = draft.classifier(classifier.means.device, WITHOUT_VLM)
            evidence["sheet"] = metrics.part(_outcomes(plain, photos.in_views([BACKBONE]), record.classes))
        found = [loaded.judge(views, classifier.known).cpu().numpy() for _, views in photos.batches()]
        is_refused = np.concatenate([[], *found]) <= UNKNOWN_RATE
        write_figures(draft, outcomes, photos, {"refused": metrics.refused(is_refused, outcomes.seen)}, evidence)
    pool, figures = pool_of(loaded, options), draft.metrics()
    figures["details"]["shots"] = shots_curve(pool, options.seed)
    draft.write_metrics(figures | {"few_shot": few_shot_rows(pool, options) if record.has_photos else []})


def _outcomes(classifier: Classifier, photos: PhotoSet, classes: list[str]) -> Outcomes:
    device = classifier.means.device
    labels = torch.as_tensor(photos.numbers(classes), device=device)
    batches = photos.batches() if len(photos) else [(slice(0), photos.take())]
    return Outcomes.join(
        [Outcomes.of(classifier, classifier.embed(on_device(views, device)), labels[rows]) for rows, views in batches]
    )
