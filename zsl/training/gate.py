"""Whether a run that nobody watches may take the published one's place."""

from collections import Counter

import numpy as np

from features.errors import ZslError
from zsl.data.renames import are_related
from zsl.names import listing, name_key
from zsl.report.figures import percent
from zsl.storage.run import PREDICTIONS, VALIDATION, Run
from zsl.zero_shot import metrics

LEAST_SHARED = 0.25  # of the published run's scored photos, for a comparison on the shared ones alone
MAX_SHARE_LOST = 0.2

Accuracies = dict[str, float | None]


def reason_to_hold_back(published: Run, draft: Run, followed: dict[str, str], margin: float) -> str | None:
    """`followed` has the new names of the published run's classes. One of other classes and paths is no yardstick."""
    before, now = Counter[str](), draft.n_photos()
    for name, count in published.n_photos().items():
        before[followed.get(name, name)] += count
    paths = [{run.record.settings[name] for name in ("data", "attributes")} - {"", None} for run in (published, draft)]
    if not are_related(before, now) and paths[0].isdisjoint(paths[1]):
        return None
    now = {name_key(name): count for name, count in now.items()}
    if lost := [name for name in before if name_key(name) not in now]:
        return f"it lacks the class{'es' * (len(lost) > 1)} {listing(lost)}"
    if lost := [name for name, count in before.items() if count and not now[name_key(name)]]:
        return f"it has no photos of {listing(lost)} any more"
    if (n_lost := sum(max(0, n - now[name_key(name)]) for name, n in before.items())) > MAX_SHARE_LOST * before.total():
        return f"it has lost {n_lost:,} of {before.total():,} training photos"
    is_tested = published.record.has_test_split and draft.record.has_test_split
    common = {name_key(name) for name, n in before.items() if is_tested or bool(n) == bool(now[name_key(name)])}
    try:
        old, new = _on_common_ground(published, draft, PREDICTIONS if is_tested else VALIDATION, followed, common)
    except ZslError:
        return f"it cannot be compared with run {published.id}, which is damaged"
    for figure, classes in (("zero_shot", "held-out"), ("seen", "seen")):
        if (was := old[figure]) is not None and (value := new[figure]) is not None and value < was - margin:
            kind = "test" if is_tested else "validation"
            return f"{kind} accuracy on {classes} classes fell from {percent(was)} to {percent(value)}"
    return None


def _on_common_ground(
    published: Run, draft: Run, file: str, followed: dict[str, str], common: set[str]
) -> tuple[Accuracies, Accuracies]:
    """From the answers that each run's figures rest on, for the photos that both have."""
    if not (published.has(VALIDATION) and draft.has(VALIDATION)):
        return published.record.validation, draft.record.validation
    old, new = (run.table(file).to_pydict() for run in (published, draft))
    keys = set(old["key"]) & set(new["key"])
    if len(keys) < LEAST_SHARED * len(set(old["key"])):  # Other features have other keys, and large folds are samples.
        keys = {*old["key"], *new["key"]}
    return _figures(old, keys, followed, common), _figures(new, keys, {}, common)


def _figures(rows: dict[str, list], keys: set[str], followed: dict[str, str], common: set[str]) -> Accuracies:
    """An answer that names a class of which only one run has photos counts neither way."""
    figures: Accuracies = {}
    for figure, column in (("zero_shot", "predicted_among_unseen"), ("seen", "predicted_among_seen")):
        pairs = [
            [name_key(followed.get(name, name)) for name in (label, answer)]
            for key, label, answer in zip(rows["key"], rows["label"], rows[column], strict=True)
            if answer is not None and key in keys
        ]
        labels, answers = np.array([each for each in pairs if common.issuperset(each)] or np.zeros((0, 2))).T
        figures[figure] = metrics.accuracy(labels == answers, np.unique(labels, return_inverse=True)[1]).mean
    return figures
