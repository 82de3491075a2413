"""A run's answers on photos that it knows, each from a model that was not fitted on that photo's label."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
import torch
from torch import Tensor

from zsl.answering.loaded_run import LoadedRun
from zsl.answering.photo_index import PhotoIndex
from zsl.data.photo_set import PhotoSet
from zsl.options import UNKNOWN_RATE
from zsl.storage.run import Run
from zsl.storage.scores import FOLD_ANSWERS
from zsl.zero_shot.classifier import gather_rows
from zsl.zero_shot.review import HeldOut, held_out


class Guesses(NamedTuple):
    """Each is (n_photo,)."""

    names: np.ndarray  # of the likeliest classes
    probabilities: np.ndarray  # 0 for an unknown photo, which is never accepted


def fold_answers(run: Run, fit: str) -> dict[str, dict[str, Any]]:
    """By the photos' keys, the `label`, `predicted`, `probability` and `doubt` of the fit's photo folds."""
    if not run.has(FOLD_ANSWERS):
        return {}
    table = run.table(FOLD_ANSWERS).filter((pc.field("fit") == fit) & ~pc.field("plays_unseen"))
    return {row["key"]: row for row in table.select(["key", "label", "predicted", "probability", "doubt"]).to_pylist()}


def with_fold_answers(index: PhotoIndex, rows: Tensor, by_means: HeldOut) -> HeldOut:
    """What the folds made of these labelled photos, and `by_means` where they have not tested the present label.

    A fit bends its spaces to wrong labels too, so only a fit without a photo can doubt it freely.
    """
    known, in_folds = index.known, fold_answers(index.loaded.run, index.loaded.fit)
    found = {
        place: answer
        for place, row in enumerate(rows.tolist())
        if (answer := in_folds.get(known.keys[row])) and answer["label"] == known.labels[row] and answer["doubt"]
    }
    number, places = {name: at for at, name in enumerate(index.names)}, rows.new_tensor(list(found))
    columns = (
        [number[each["predicted"]] for each in found.values()],
        *([each[title] for each in found.values()] for title in ("probability", "doubt")),
    )
    pairs = zip(by_means, columns, strict=True)
    return HeldOut(*(old.index_copy(0, places, old.new_tensor(new)) for old, new in pairs))


def guesses(loaded: LoadedRun, photos: PhotoSet, device: torch.device) -> Guesses:
    """The run's own answers, among all classes."""
    classifier, names = loaded.classifier(device), np.array(loaded.names, object)
    if not len(photos):
        return Guesses(names[:0], np.zeros(0))
    best, probabilities = [], []
    for _, views in photos.batches():
        embeddings = loaded.embed(views, device)
        leads = (classifier.scores(part).softmax(1).max(1) for part in classifier.batches(embeddings))
        probability, number = gather_rows(leads, len(embeddings))
        best.append(number.cpu().numpy())
        probabilities.append((probability * (loaded.judge(views, classifier.known) > UNKNOWN_RATE)).cpu().numpy())
    return Guesses(names[np.concatenate(best)], np.concatenate(probabilities).astype(float))


def fair_guesses(loaded: LoadedRun, photos: PhotoSet, device: torch.device) -> Guesses:
    """As `guesses`, but a photo that the run has learnt from gets its fold's answer.

    No fold has a photo that only moved its class's mean, as in a kept fit. That one is taken out of the mean.
    """
    (names, probabilities), fitted = guesses(loaded, photos, device), loaded.labelled.fitted
    label_of, in_folds = dict(zip(fitted.keys, fitted.labels, strict=True)), fold_answers(loaded.run, loaded.fit)
    in_means = []
    for row, key in enumerate(photos.keys):
        if key in in_folds:
            names[row], probabilities[row] = in_folds[key]["predicted"], in_folds[key]["probability"]
        elif key in label_of:
            in_means.append(row)
    if in_means:
        own = photos[np.array(in_means)]
        labels = own.having(labels=[label_of[key] for key in own.keys]).numbers(loaded.names)
        found = held_out(
            loaded.classifier(device), loaded.embed(own.take(), device), torch.as_tensor(labels, device=device)
        )
        names[in_means] = np.array(loaded.names, object)[found.best.cpu().numpy()]
        probabilities[in_means] = found.probability.nan_to_num(0).cpu().numpy()
    return Guesses(names, probabilities)
