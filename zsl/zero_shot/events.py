"""Pooling the evidence of an event's frames. docs/evidence/surveys.md has the method."""

import math

import numpy as np

FLOOR = math.log(1e-3)  # No single frame rules a class out.
SECOND_CLASS = 3.5  # the log odds by which some frames must prefer another class, to be given it


def pooled(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores for one event's boxes, and for each the number of the subject that it shows.

    logs: (n_box, n_class), log-probabilities. Returns (n_box, n_class) and (n_box,). Frames err together, so n of them
    count as √n.
    """
    if len(logs) == 1:
        return logs, np.zeros(1, int)
    is_candidate, logs = np.isfinite(logs).any(0), logs.clip(min=FLOOR)
    chosen = [int(logs.sum(0).argmax())]
    while True:
        gains = (logs - logs[:, chosen].max(1, keepdims=True)).clip(min=0)
        leads = gains.sum(0) / np.sqrt((gains > 0).sum(0).clip(min=1))
        if leads.max() < SECOND_CLASS:
            break
        chosen.append(int(leads.argmax()))
    subjects = logs[:, chosen].argmax(1)
    sums = np.stack(
        [logs[own].sum(0) / max(1, own.sum()) ** 0.5 for own in subjects == np.arange(len(chosen))[:, None]]
    )
    return np.where(is_candidate, sums, -np.inf).astype(logs.dtype)[subjects], subjects


def pooled_events(logs: np.ndarray, familiarity: np.ndarray, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of several events. A subject is as familiar as its clearest box. familiarity, events: (n_box,)."""
    logs, familiarity, order = logs.copy(), familiarity.copy(), events.argsort(stable=True)
    for rows in np.split(order, np.flatnonzero(np.diff(events[order])) + 1) if len(order) else ():
        logs[rows], subjects = pooled(logs[rows])
        best = np.zeros(subjects.max() + 1, familiarity.dtype)
        np.maximum.at(best, subjects, familiarity[rows])
        familiarity[rows] = best[subjects]
    return logs, familiarity
