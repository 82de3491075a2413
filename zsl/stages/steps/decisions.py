"""From a table of decisions to the photos that they are about."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from features.errors import ZslError
from features.photos import digest
from zsl.data.decisions import Decision
from zsl.names import name_key, suggestion
from zsl.stages.steps.inheritance import Inheritance, known_id
from zsl.stages.steps.known_photos import known_photos
from zsl.storage.additions import REJECT, load_additions, load_corrections
from zsl.storage.ledger import ADDED, INBOX, TRAINING, Photo, mark_of
from zsl.storage.run import Run

CPU = torch.device("cpu")


def decided_photos(
    run: Run, inheritance: Inheritance, decisions: list[Decision], classes: list[str]
) -> tuple[list[Photo], np.ndarray]:
    """What the record does not say yet, and the features (n_new, n_feature) of the inbox's photos among it."""
    known, spelling = known_photos(run), {name_key(name): name for name in classes}
    earlier = _earlier_photos(run, inheritance)
    rows = [known.row_of(each.id) for each in decisions]
    rows = [known.row_of(_bare(each.id)) if row is None else row for each, row in zip(decisions, rows, strict=True)]
    wanted = sorted({row for row in rows if row is not None})
    vectors = dict(zip(wanted, known.vectors.take(np.array(wanted, int)), strict=True))
    added_keys = {
        mark_of(vector.numpy()): key
        for each in load_additions(run, CPU)
        for key, vector in zip(each.keys, each.features, strict=False)
    }

    def photo_at(row: int, label: str | None) -> Photo:
        id, origin, vector = known.ids[row], known.origins[row], vectors[row]
        if origin == TRAINING and id in earlier and earlier[id].origin == TRAINING:
            return earlier[id]
        is_confirmed = origin == TRAINING and label == known.labels[row]
        file = known.files[row] if not is_confirmed and Path(known.files[row]).is_file() else ""
        key = digest(Path(file)) if file else mark_of(vector)
        if origin == TRAINING:
            return Photo(
                origin, id, None, key, file, known.labels[row], mark_of(vector[: run.record.n_backbone_features])
            )
        return Photo(origin, id, None, added_keys.get(mark_of(vector), key) if origin == ADDED else key, file)

    chosen: dict[tuple[str, str], tuple[Photo, Decision, int | None]] = {}
    for decision, row in zip(decisions, rows, strict=True):
        label = _label(decision, spelling)
        photo = earlier.get(decision.id, earlier.get(_bare(decision.id))) if row is None else photo_at(row, label)
        if photo is None:
            raise ZslError(
                f'{decision.place}: run {run.id} knows no photo "{decision.id}" among those that it was trained on, '
                "was given or has in its inbox. Use the ids that `zsl review` gives."
            )
        first, before, _ = chosen.setdefault((photo.origin, photo.id), (replace(photo, label=label), decision, row))
        if first.label != label:
            raise ZslError(
                f'{decision.place}: "{decision.id}" is labelled "{decision.label}", and "{before.label}" in '
                f"{before.place}. Keep one."
            )
    said = {each.get("key", id): each["label"] for id, each in inheritance.recorded(run.record).decisions.items()}
    new = [
        (photo, row)
        for photo, _, row in chosen.values()
        if said.get(photo.id if photo.origin == TRAINING else photo.key, "") != photo.label
    ]
    features = [vectors[row] for photo, row in new if photo.origin == INBOX and row is not None]
    return [photo for photo, _ in new], np.array(features, np.float32).reshape(-1, run.record.n_features)


def _earlier_photos(run: Run, inheritance: Inheritance) -> dict[str, Photo]:
    """By any id that they have had: a photo that was rejected or has left the inbox can be decided on again."""
    found = {
        id: replace(photo, origin=ADDED, id=known_id(photo))
        for _, photo, _ in inheritance.photos().values()
        for id in [known_id(photo), *[photo.id] * (photo.origin == INBOX)]
    }
    record = run.record
    for each in load_corrections(run, CPU):
        file = str(Path(record.photo_root, each.id)) if record.photo_root else ""
        mark = mark_of(each.features.numpy()[: record.n_backbone_features])
        found[each.id] = Photo(TRAINING, each.id, each.label, each.key, file, each.given, mark)
    return found


def _label(decision: Decision, spelling: dict[str, str]) -> str | None:
    """A class may be named "reject" too, so there is a second way to say it."""
    for key in map(name_key, (decision.label, _bare(decision.label))):
        if key in spelling:
            return spelling[key]
        if key in (REJECT, f"({REJECT})"):
            return None
    hint = suggestion(decision.label, [*spelling.values(), REJECT])
    raise ZslError(
        f'{decision.place}: no class is named "{decision.label}".{hint} '
        f'Give a class, "{REJECT}" or nothing. A new class needs `--attributes` or `--photos`.'
    )


def _bare(cell: str) -> str:
    """Without the apostrophe that zsl's CSV files put before what looks like a formula."""
    return cell.removeprefix("'")
