"""The audit: drawing a random sample of the inbox, and what people's answers on it say of a run.

The inbox has one random order, and every audit is a stretch from its start. So a label counts however it was given, a
photo that the review took first is not missed, and a later audit builds on the earlier ones.
"""

import hashlib
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from features.errors import ZslError
from zsl.answering.held_out import fair_guesses, fold_answers
from zsl.answering.loaded_run import LoadedRun
from zsl.data.photo_set import EVENT, PhotoSet
from zsl.labelling.reviewed import labels_by_key
from zsl.registry import BACKBONE, FRAME_OF
from zsl.storage.audits import Audit, Member, read_audits, write_audit
from zsl.storage.figures import ANSWERS_TO_OUTRANK_FOLDS, AUDIT, BOXED, Accuracy
from zsl.storage.scores import FOLD_ANSWERS, update_figures
from zsl.storage.workspace import Workspace
from zsl.zero_shot.acceptance import RIGHT, UNCHECKED, WRONG, Trials, n_promising
from zsl.zero_shot.metrics import exact_interval

N_QUESTIONS = 100
ERRORS_ALLOWED_FOR = 10  # With `accept`, the sample is so large that the precision allows this many errors.
LEAST_SHARE, LEAST_MEMBERS = 0.1, 100  # to draw among, even if the probabilities promise less
MEMBERS_SCORED = 5000
MAX_SKIPPED = 0.1  # of the questions so far, beyond which later answers are no part of the sample
MIN_ANSWERS = 5  # for an accuracy


def suited_to_inbox(loaded: LoadedRun, inbox: PhotoSet) -> tuple[LoadedRun, str]:
    """The fit that answers these photos, and its name in `Figures.trials`."""
    has_boxes = not set(FRAME_OF.values()).isdisjoint(inbox.views)
    own = loaded if has_boxes else loaded.unboxed
    return own, trials_name(own, has_boxes)


def trials_name(loaded: LoadedRun, has_boxes: bool) -> str:
    """Folds of whole photos say nothing of boxes."""
    return BOXED * (has_boxes and not loaded.run.record.has_boxes) + loaded.fit


def draw(loaded: LoadedRun, accept: float | None, size: int | None, device: torch.device) -> list[str]:
    """The keys of the photos to ask about. A sample of this kind that is not yet answered to its end goes on."""
    workspace, inbox = Workspace.of(loaded.run), loaded.labelled.inbox()
    if not len(inbox):
        raise ZslError("An audit draws from the inbox, which has no photos. Run `zsl inbox FOLDER` first.")
    present = set(inbox.keys)
    if (left := [key for key in open_questions(loaded, accept) if key in present]) and len(left) >= (size or 0):
        return left[:size]
    if len(loaded.labelled.fitted) and not loaded.run.has(FOLD_ANSWERS):
        raise ZslError(f"Run {loaded.run.id} is of an older release, and cannot be audited. Run `zsl train` first.")
    size = size or (round(ERRORS_ALLOWED_FOR / (1 - accept)) if accept else N_QUESTIONS)
    own, fit = suited_to_inbox(loaded, inbox)
    photos = inbox[_random_order(inbox, set(loaded.labelled.fitted.keys))[: max(MEMBERS_SCORED, 20 * size)]]
    names, probabilities = fair_guesses(own, photos, device)
    said = labels_by_key(loaded.labelled, photos.keys)
    is_asked = np.array([key not in said for key in photos.keys])
    if accept:
        falling = np.sort(probabilities)[::-1]
        count = max(n_promising(falling, accept), round(LEAST_SHARE * len(falling)), min(LEAST_MEMBERS, len(falling)))
        is_asked &= (probabilities >= falling[count - 1]) & (probabilities > 0)
    n_member = int(np.searchsorted(is_asked.cumsum(), size)) + 1
    members = map(Member, photos.keys[:n_member], names, probabilities.round(8).tolist(), is_asked.tolist())
    write_audit(workspace, audit := Audit(loaded.run.id, fit, accept, list(members)))
    if not (asked := [each.key for each in audit.members if each.is_asked]):
        record_audits(loaded, device)  # No new run will, as there is nothing to answer.
    return asked


def open_questions(loaded: LoadedRun, accept: float | None) -> list[str]:
    """The keys that the newest audit of this kind has yet to ask about. An earlier run's must have been begun."""
    if not (audit := next((each for each in read_audits(Workspace.of(loaded.run)) if each.accept == accept), None)):
        return []
    said = labels_by_key(loaded.labelled, (each.key for each in audit.members))
    if not (reached := _reached(audit, said)) and audit.run_id != loaded.run.id:
        return []
    rest = (each.key for each in audit.members[len(reached) :] if each.is_asked)
    return [key for key in rest if key not in said]


def record_audits(loaded: LoadedRun, device: torch.device) -> None:
    """Put what the audits say into the run's figures, and into those of the run that drew the sample."""
    if not (audits := read_audits(workspace := Workspace.of(loaded.run))):
        return
    said = labels_by_key(loaded.labelled, {each.key for audit in audits for each in audit.members})
    if not (audits := [each for each in audits if _reached(each, said)]):
        return
    inbox, labelled = loaded.labelled.inbox(), loaded.labelled.photos
    own, fit = suited_to_inbox(loaded, asked := inbox if len(inbox) else labelled)
    figures, trials = dict[str, Any](), {}
    if audits := [each for each in audits if each.fit.startswith(BOXED) or not fit.startswith(BOXED)]:
        best = max(audits, key=lambda each: each.accept is not None and _is_telling(each, said))
        members = _answered_anew(own, _reached(best, said), [labelled, inbox], device)
        trials, figures["audited_precision"] = {fit: _trials(members, said).stored()}, best.accept
        if loaded.small_fit:
            small, name = suited_to_inbox(loaded.small, asked)
            trials[name] = _small_trials(small, members, said, [labelled, inbox], device).stored()
    if uniform := [each for each in audits if each.accept is None]:
        best = max(uniform, key=lambda each: _is_telling(each, said))
        reached, keys = _reached(best, said), {*labelled.keys, *inbox.keys}
        if all(each.key in keys for each in reached if said.get(each.key)):
            members = _answered_anew(own, reached, [labelled, inbox], device)
            figures["audit"] = _accuracy(members, said, loaded.run.id)
        # After a rename, its answers would seem wrong.
        if best.run_id != loaded.run.id and {each.answer for each in reached} <= set(loaded.names):
            figures["earlier_audit"] = earlier = _accuracy(reached, said, best.run_id)
            for run in workspace.readable_runs():
                if earlier and run.id == best.run_id:
                    update_figures(run, {"audit": earlier})
    update_figures(loaded.run, figures, {fit: {AUDIT: each} for fit, each in trials.items()})
    vars(loaded).pop("figures", None)


def _random_order(inbox: PhotoSet, fitted: set[str]) -> np.ndarray:
    """Rows of the inbox, one for each event, and none for a further copy of a photo.

    An event that the run has learnt from is represented by such a frame, as its other frames would flatter the run.
    """
    order = np.argsort([hashlib.blake2b(key.encode(), digest_size=8, person=b"audit").digest() for key in inbox.keys])
    events, chosen, met = inbox.metadata.get(EVENT, inbox.keys), dict[str, int](), set[str]()
    for row in order.tolist():
        if (key := inbox.keys[row]) not in met:
            met.add(key)
            first = chosen.setdefault(event := events[row] or key, row)
            if key in fitted and inbox.keys[first] not in fitted:
                chosen[event] = row
    return np.array(list(chosen.values()), int)


def _reached(audit: Audit, said: dict[str, str]) -> list[Member]:
    """The members as far as the questions have been answered in their order, with few of them skipped."""
    asked = [place for place, each in enumerate(audit.members) if each.is_asked]
    is_answered = np.array([audit.members[place].key in said for place in asked], bool)
    is_dense = is_answered & ((~is_answered).cumsum() <= MAX_SKIPPED * np.arange(1, len(asked) + 1))
    if not asked or is_dense[-1]:
        return audit.members
    return audit.members[: asked[np.flatnonzero(is_dense)[-1]] + 1] if is_dense.any() else []


def _is_telling(audit: Audit, said: dict[str, str]) -> bool:
    """Whether it has gone far enough to take an older audit's place."""
    return (
        len(reached := _reached(audit, said)) == len(audit.members)
        or sum(each.is_asked for each in reached) >= ANSWERS_TO_OUTRANK_FOLDS
    )


def _answered_anew(
    loaded: LoadedRun, members: list[Member], places: list[PhotoSet], device: torch.device
) -> list[Member]:
    """With this run's answers. A photo that is in none of the `places` any more keeps the answer that it had."""
    anew, wanted = dict[str, tuple[str, float]](), {each.key for each in members}
    for photos in places:
        photos = photos[np.array([key in wanted and key not in anew for key in photos.keys], bool)]
        anew |= zip(photos.keys, zip(*fair_guesses(loaded, photos, device), strict=True), strict=True)
    return [Member(each.key, *anew.get(each.key, (each.answer, each.probability)), each.is_asked) for each in members]


def _trials(members: list[Member], said: dict[str, str]) -> Trials:
    """A photo that was skipped may be a hard one, and a rejected one should not have been accepted: both are wrong."""
    verdicts = [
        RIGHT if said.get(key) == answer else WRONG if is_asked or key in said else UNCHECKED
        for key, answer, _, is_asked in members
    ]
    return Trials.of(np.array([each.probability for each in members]), np.array(verdicts))


def _small_trials(
    small: LoadedRun, members: list[Member], said: dict[str, str], places: list[PhotoSet], device: torch.device
) -> Trials:
    """The small model repeats the full model on the pile that it was taught on, so only its folds' answers count.

    The full model doubted the photos that nobody was asked about, so those count as wrong.
    """
    places = [photos for photos in places if BACKBONE in photos.views]
    present = {key for photos in places for key in photos.keys if not said.get(key)}
    present |= fold_answers(small.run, small.fit).keys()
    members = [each._replace(is_asked=True) for each in members if each.key in present]
    return _trials(_answered_anew(small, members, places, device), said)


def _accuracy(members: list[Member], said: dict[str, str], run_id: str) -> dict[str, Any] | None:
    """On the photos that were given a class. The interval holds whatever the skipped ones show."""
    is_right = [said[each.key] == each.answer for each in members if said.get(each.key)]
    n_right, n_skipped = sum(is_right), sum(each.key not in said for each in members)
    if len(is_right) < MIN_ANSWERS:
        return None
    total = len(is_right) + n_skipped
    interval = [exact_interval(n_right, total)[0], exact_interval(n_right + n_skipped, total)[1]]
    return asdict(Accuracy(n_right / len(is_right), interval, AUDIT, len(is_right), run_id))
