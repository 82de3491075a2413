"""The photos that the log brings, in a run's views."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from features.errors import ZslError
from features.strips import may_be_strip
from zsl.data.labels import Entry, Label, latest_labels
from zsl.data.photo_set import ADDED, BOX, TRAINING, Arrays, PhotoSet
from zsl.embedding.boxes import with_box_views
from zsl.embedding.embedder import Embedder, presumed
from zsl.options import HardwareOptions
from zsl.registry import BACKBONE, CROP_OF, FRAME_OF, MIDDLE, VLM
from zsl.storage.label_log import copy_of, file_of

MAX_PHOTOS_TO_GUESS_FROM = 20_000


def embedder_for(embedder: Embedder, settings: dict[str, Any], entries: Sequence[Entry]) -> Embedder:
    """Without DATA, a run has a backbone once the log has a labelled photo that can give its view.

    It has the middle view if all of them can give that.
    """
    if settings["data"]:
        return embedder
    latest, embedder = latest_labels(entries), embedder.in_views(VLM)
    labelled = [(entry, label) for entry in entries for label in entry.brought if latest[label.key].name]
    if not any(label.file or BACKBONE in entry.views for entry, label in labelled):
        return embedder
    own = (entry.models[BACKBONE] for entry, _ in labelled if BACKBONE in entry.views)
    same = (model for model in own if (model.name, model.mirrored, model.fast) == presumed(settings))
    embedder = embedder.with_backbone(settings, next(same, None))
    can_give = all(MIDDLE in entry.views or file_of(embedder.workspace, label) for entry, label in labelled)
    return embedder.with_middle() if can_give else embedder


def brought_photos(entries: Sequence[Entry], embedder: Embedder, data: PhotoSet, hardware: HardwareOptions) -> PhotoSet:
    """A row for each content. A view that an entry lacks is extracted from the photo's copy, if it is needed."""
    found = {label.key: (entry, row, label) for entry in entries for row, label in enumerate(entry.brought)}
    latest, in_data = latest_labels(entries), found.keys() & set(data.keys)
    needed = [key for key in found if latest[key].name and key not in in_data]
    views = {view: _view(view, found, needed, embedder, hardware) for view in embedder.models}
    if lacking := [key for key in needed if key not in views.get(BACKBONE, needed)]:
        raise _not_at_hand(*found[lacking[0]])
    for view, sources in ((VLM, [BACKBONE]), (MIDDLE, [BACKBONE, VLM])):
        if lacking := [key for key in needed if key not in views.get(view, needed)]:
            if not (BACKBONE in views and len(data)):
                raise _not_at_hand(*found[lacking[0]])
            known = {each: np.stack([views[each][key] for key in lacking]) for each in sources}
            views[view] |= zip(lacking, _guessed(view, known, data), strict=True)
    if any(BOX in found[key][2].metadata or not CROP_OF.keys().isdisjoint(found[key][0].views) for key in needed):
        frames = {FRAME_OF[view]: _view(FRAME_OF[view], found, needed, embedder, hardware) for view in views}
        views |= {
            frame: views[CROP_OF[frame]] | each for frame, each in frames.items()
        }  # A bare photo is its own frame.
    widths = {view: embedder.widths.get(view) or len(next(iter(each.values()))) for view, each in views.items()}
    arrays = {
        view: np.array([views[view].get(key, np.zeros(width)) for key in found], np.float32).reshape(-1, width)
        for view, width in widths.items()
    }
    labels, ids = [label for *_, label in found.values()], dict[str, None]()
    for label in labels:
        id = label.file or f"{ADDED}:{label.id}"
        ids[f"{id}#{label.key[:8]}" if id in ids else id] = None  # A later photo may have had the same name.
    files = [str(copy) if (copy := copy_of(embedder.workspace, each)).is_file() else each.file for each in labels]
    titles = {title for label in labels for title in label.metadata}
    metadata = {title: [label.metadata.get(title, "") for label in labels] for title in titles}
    return PhotoSet.of(list(ids), arrays, keys=list(found), files=files).knowing(metadata)


def _view(
    view: str,
    found: dict[str, tuple[Entry, int, Label]],
    needed: Collection[str],
    embedder: Embedder,
    hardware: HardwareOptions,
) -> dict[str, np.ndarray]:
    """By key, the vectors that can be had."""
    model = CROP_OF.get(view, view)
    vectors = {
        key: vector
        for key, (entry, row, _) in found.items()
        if view in entry.views and entry.models[model].matches(embedder.models[model])
        if len(vector := entry.views[view][row]) == embedder.widths.get(view, len(vector)) and np.isfinite(vector[0])
    }
    alike = {key for key in vectors if found[key][0].models[model].keeps_ends == embedder.models[model].keeps_ends}
    at_hand = {key: file_of(embedder.workspace, found[key][2]) for key in needed if key not in alike}
    files = {key: file for key, file in at_hand.items() if file and (key not in vectors or may_be_strip(file))}
    boxes = {key: cell for key in files if (cell := found[key][2].metadata.get(BOX))}
    if boxes:
        rows = PhotoSet.of(list(boxes), {}, files=[str(files[key]) for key in boxes]).knowing({BOX: [*boxes.values()]})
        photos = with_box_views(rows, embedder.workspace, embedder.in_views(model).backbones(), hardware).photos
        vectors |= zip(photos.ids, photos.take().get(view, ()), strict=True)
    if view == model and (files := {key: file for key, file in files.items() if key not in boxes}):
        photos = embedder.in_views(view).embed(files, hardware)
        vectors |= zip(photos.ids, photos.take()[view], strict=True)
    return vectors


def _guessed(view: str, known: Arrays, data: PhotoSet) -> np.ndarray:
    """Returns (n_photo, width), for photos that came as features without this view."""
    import torch

    from zsl.zero_shot.guess import Guess
    from zsl.zero_shot.spaces import on_device

    data, cpu = data[data.are(TRAINING)], torch.device("cpu")
    sample = on_device(data.take(np.arange(0, len(data), 1 + len(data) // MAX_PHOTOS_TO_GUESS_FROM)), cpu)
    return Guess.fit({each: sample[each] for each in known}, sample[view])(on_device(known, cpu)).numpy()


def _not_at_hand(entry: Entry, row: int, label: Label) -> ZslError:
    problem = (
        f"{label.file} is gone or has changed. Put it back" if label.file else "They came as features. Use their models"
    )
    return ZslError(
        f'The photos added to "{label.name}" are needed again for other models. {problem}, or take them back with: '
        f"zsl add --undo {entry.id}"
    )
