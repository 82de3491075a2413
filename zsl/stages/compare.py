"""`compare`: two runs on the same photos."""

from collections import defaultdict
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from features.errors import ZslError
from zsl.answering.answered import Answered, answer, answer_data, top_ranker
from zsl.answering.loaded_run import LoadedRun
from zsl.names import name_key
from zsl.options import Input, ScoringOptions
from zsl.storage.figures import Figures
from zsl.storage.run import PREDICTIONS, Run
from zsl.zero_shot import metrics

MAX_CHANGES = 10


class Results(NamedTuple):
    """By each photo's id and its class's key: the share of its trials in which it was named rightly."""

    right: dict[tuple[str, str], float]
    names: dict[str, str]  # of the classes that the run may answer, by key


def compare(first: Run, second: Run, data: Input | None, options: ScoringOptions) -> dict[str, Any]:
    runs = first, second
    if data is None and (options.boxes or options.event):
        raise ZslError("`--boxes` and `--event` are for your own labelled photos. Give those as DATA.")
    if data is not None:
        results, photos = [_results(answer_data(LoadedRun(run), data, options)) for run in runs], "photos of DATA"
    elif all(run.record.has_test_split for run in runs):
        results, photos = [_results(_answer_withheld(run, options)) for run in runs], "photos that both runs withheld"
    else:
        results, photos = [_validation_results(run, options) for run in runs], "validation or test photos of both runs"
    names = results[0].names | results[1].names
    if not (
        shared := sorted(photo for photo in results[0].right.keys() & results[1].right.keys() if photo[1] in names)
    ):
        raise ZslError(
            f"Runs {first.id} and {second.id} have no labelled photo on which both can be scored. Give some as DATA."
        )
    figures = {"runs": [first.id, second.id], "photos": photos} | _paired(results, shared, names)
    n_left_out = len(results[0].right.keys() | results[1].right.keys()) - len(shared)
    return figures | {"n_left_out": n_left_out}


def _paired(results: list[Results], shared: list[tuple[str, str]], names: dict[str, str]) -> dict[str, Any]:
    keys, labels = np.unique([key for _, key in shared], return_inverse=True)
    right = [np.array([each.right[photo] for photo in shared]) for each in results]
    before, after = (np.array(list(metrics.by_class(each, labels).values())) for each in right)
    changed = [k for k in np.argsort(-np.abs(after - before), kind="stable")[:MAX_CHANGES] if after[k] != before[k]]
    return {
        "accuracy": [float(before.mean()), float(after.mean())],
        "difference": float((after - before).mean()),
        "interval": metrics.paired_interval(right[1] - right[0], labels),
        "n_photos": len(shared),
        "n_classes": len(keys),
        "changes": [{"class_name": names[keys[k]], "accuracy": [before[k].item(), after[k].item()]} for k in changed],
    }


def _results(answered: Answered) -> Results:
    """A class that the run lacks counts as missed: the other run may have gained it."""
    is_known = answered.labels >= 0
    rows = (answered.given != "") & ~answered.is_trained_on & (answered.allowed[answered.labels] | ~is_known)
    is_right = answered.answers[:, 0] == answered.labels
    classes = np.where(is_known, np.array(answered.names, object)[answered.labels], answered.given)
    photos = zip(answered.ids[rows], map(name_key, classes[rows]), strict=True)
    names = {name_key(name): name for name in compress(answered.names, answered.allowed)}
    return Results(dict(zip(photos, is_right[rows].astype(float), strict=True)), names)


def _answer_withheld(run: Run, options: ScoringOptions) -> Answered:
    loaded = LoadedRun(run)
    return answer(top_ranker(loaded, options), loaded.withheld())


def _validation_results(run: Run, options: ScoringOptions) -> Results:
    """Among all classes, or, for photos whose class played unseen, among the unseen ones."""
    among = str(options.among).lower()
    if (is_behind := Figures.of(run).is_outdated) or among not in ("all", "unseen"):
        what = "what was last added to it" if is_behind else f"`--among {options.among}`"
        raise ZslError(f"Run {run.id}'s validation photos do not cover {what}. Give labelled photos as DATA.")
    among_unseen, trials = among == "unseen", defaultdict(list)
    for row in run.table(PREDICTIONS).to_pylist():
        if row["seen"] != among_unseen:
            predicted = row["predicted_among_unseen" if among_unseen else "predicted"]
            trials[row["id"], name_key(row["label"])].append(predicted == row["label"])
    names = {name_key(name): name for name in run.record.classes}
    return Results({photo: sum(each) / len(each) for photo, each in trials.items()}, names)
