"""The photos that the log brings, in a run's views."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from features.errors import ZslError
from features.strips import may_be_strip
from zsl.data.boxes import Box
from zsl.data.entries import Entry, statements_of
from zsl.data.labels import Statement, Words, labels_now, not_undone, word_on
from zsl.data.photo_set import ADDED, BOX, TRAINING, Arrays, PhotoSet
from zsl.data.subjects import picture_of
from zsl.embedding.boxes import with_box_views
from zsl.embedding.embedder import Embedder, presumed
from zsl.options import HardwareOptions
from zsl.registry import BACKBONE, CROP_OF, FRAME_OF, MIDDLE, VLM
from zsl.storage.label_log import copy_of, file_of
from zsl.storage.workspace import Workspace

MAX_PHOTOS_TO_GUESS_FROM = 20_000


class Brought(NamedTuple):
    entry: Entry
    row: int  # in the entry's views
    statement: Statement


Found = dict[str, list[Brought]]  # by subject, the oldest first


def embedder_for(embedder: Embedder, settings: dict[str, Any], entries: Sequence[Entry]) -> Embedder:
    """Without DATA, a run has a backbone once the log has a labelled photo that can give its view.

    It has the middle view if all of them can give that.
    """
    if settings["data"]:
        return embedder
    words, embedder = labels_now((), statements_of(entries)), embedder.in_views(*{VLM} & embedder.models.keys())
    labelled = [
        (entry, each)
        for entry in entries
        for each in entry.statements
        if each.brings_photo and (word := word_on(words, each.subject)) and word.label
    ]
    if not any(each.file or BACKBONE in entry.views for entry, each in labelled):
        return embedder
    own = (entry.models[BACKBONE] for entry, _ in labelled if BACKBONE in entry.views)
    same = (model for model in own if (model.name, model.mirrored, model.fast) == presumed(settings))
    embedder = embedder.with_backbone(settings, next(same, None))
    can_give = all(MIDDLE in entry.views or file_of(embedder.workspace, each) for entry, each in labelled)
    return embedder.with_middle() if can_give else embedder


def brought_photos(
    entries: Sequence[Entry], words: Words, embedder: Embedder, data: PhotoSet, hardware: HardwareOptions
) -> PhotoSet:
    """A row for each subject. A view that the entries lack is extracted from the photo's copy, if it is needed."""
    found = _brought(entries)
    in_data = found.keys() & set(data.keys)
    needed = [key for key in found if key not in in_data and (word := word_on(words, key)) and word.label]
    views = {view: _view(view, found, needed, embedder, hardware) for view in embedder.models}
    if lacking := [key for key in needed if key not in views.get(BACKBONE, needed)]:
        raise _not_at_hand(found[lacking[0]][-1])
    for view, sources in ((VLM, [BACKBONE]), (MIDDLE, [BACKBONE, VLM])):
        if lacking := [key for key in needed if key not in views.get(view, needed)]:
            if not (BACKBONE in views and len(data)):
                raise _not_at_hand(found[lacking[0]][-1])
            known = {each: np.stack([views[each][key] for key in lacking]) for each in sources}
            views[view] |= zip(lacking, _guessed(view, known, data), strict=True)
    every = (each for key in needed for each in found[key])
    if any(BOX in each.statement.metadata or not CROP_OF.keys().isdisjoint(each.entry.views) for each in every):
        frames = {FRAME_OF[view]: _view(FRAME_OF[view], found, needed, embedder, hardware) for view in views}
        views |= {
            frame: views[CROP_OF[frame]] | each for frame, each in frames.items()
        }  # A bare photo is its own frame.
    widths = {view: embedder.widths.get(view) or len(next(iter(each.values()))) for view, each in views.items()}
    arrays = {
        view: np.array([views[view].get(key, np.zeros(width)) for key in found], np.float32).reshape(-1, width)
        for view, width in widths.items()
    }
    return listed([own[0].statement for own in found.values()], embedder.workspace, arrays)


def listed(statements: Sequence[Statement], workspace: Workspace, views: Arrays) -> PhotoSet:
    """The subjects of these statements as added photos. A picture's boxes share its first id, and differ in number."""
    ids, numbers, metadata = dict[str, str](), defaultdict[str, set[int]](set), []
    for each in statements:
        ids.setdefault(picture := picture_of(each.subject), each.file or f"{ADDED}:{each.id}")
        metadata.append(own := dict(each.metadata))
        if BOX in own:  # Two detectors may have given one number to different boxes.
            box, taken = Box.of(own[BOX]), numbers[picture]
            taken.add(number := max(taken) + 1 if box.number in taken else box.number)
            own[BOX] = json.dumps(box._replace(number=number))
    keys, titles = [each.subject for each in statements], {title for own in metadata for title in own}
    files = [str(copy) if (copy := copy_of(workspace, each)).is_file() else each.file for each in statements]
    photos = PhotoSet.of([ids[picture_of(key)] for key in keys], views, keys=keys, files=files, origins=ADDED)
    return photos.knowing({title: [own.get(title, "") for own in metadata] for title in titles})


def views_to_keep(photos: PhotoSet) -> Arrays:
    """The views for an entry. A photo without a label may have zeros for want of a vector, and an entry has NaN."""
    return {view: np.where(each.any(1, keepdims=True), each, np.nan) for view, each in photos.take().items()}


def _brought(entries: Sequence[Entry]) -> Found:
    rows = {entry.id: {subject: row for row, subject in enumerate(entry.brought)} for entry in entries}
    entry_of, found = {(each.subject, each.time): entry for entry in entries for each in entry.statements}, Found()
    for each in not_undone(statements_of(entries)):
        if each.brings_photo:
            entry = entry_of[each.subject, each.time]
            found.setdefault(each.subject, []).append(Brought(entry, rows[entry.id][each.subject], each))
    return found


def _view(
    view: str, found: Found, needed: Collection[str], embedder: Embedder, hardware: HardwareOptions
) -> dict[str, np.ndarray]:
    """By subject, the vectors that can be had."""
    model, vectors, alike = CROP_OF.get(view, view), dict[str, np.ndarray](), set[str]()
    for key, (entry, row, _) in ((key, each) for key, own in found.items() for each in own):
        if key not in alike and view in entry.views and entry.models[model].matches(embedder.models[model]):
            vector = entry.views[view][row]
            if len(vector) == embedder.widths.get(view, len(vector)) and np.isfinite(vector[0]):
                vectors[key] = vector
                alike |= {key} if entry.models[model].keeps_ends == embedder.models[model].keeps_ends else set()
    at_hand = {
        key: next(filter(None, (file_of(embedder.workspace, each.statement) for each in found[key])), None)
        for key in needed
        if key not in alike
    }
    files = {key: file for key, file in at_hand.items() if file and (key not in vectors or may_be_strip(file))}
    boxes = {key: cell for key in files if (cell := found[key][0].statement.metadata.get(BOX))}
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


def _not_at_hand(brought: Brought) -> ZslError:
    entry, _, statement = brought
    problem = f"{statement.file} is gone or has changed. Put it back"
    remedy = "in the page's History" if entry.waits else f"with: zsl add --undo {entry.id}"
    return ZslError(
        f'The photos added to "{statement.label}" are needed again for other models. '
        f"{problem if statement.file else 'They came as features. Use their models'}, or take them back {remedy}"
    )
