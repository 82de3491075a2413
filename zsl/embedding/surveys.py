"""Reading a survey: its frames with their columns and times, their boxes, and the boxes' views."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from features.errors import ZslError
from features.extract import Progress
from features.photos import ENDINGS as PHOTO_ENDINGS
from features.photos import find_photos, printable_id, stamp, text_digest
from features.pictures import KEY_LENGTH, picture_key
from features.video import ENDINGS as VIDEO_ENDINGS
from features.video import INSTALL, can_read_videos, clip_of, is_video
from zsl.data.boxes import Box, as_subjects, box_rows, boxes_of, kind_of, numbered
from zsl.data.choices import Choices
from zsl.data.detections import Detected, Detection, Detections
from zsl.data.events import with_events
from zsl.data.frames import DOUBT, FAILURE, column, file_id
from zsl.data.memory import Query
from zsl.data.photo_set import PhotoSet
from zsl.data.readers import feature_table, open_listing
from zsl.data.source import Source
from zsl.data.subjects import file_key
from zsl.data.times import with_times
from zsl.embedding.boxes import with_box_views
from zsl.embedding.embedder import REMEDY, Embedder
from zsl.embedding.queries import as_table, read_queries
from zsl.options import ScoringOptions, absolute

log = logging.getLogger("zsl")

STAMP = "Stamp"
UNREADABLE = "it is no readable photo"
CUT_SHORT = "the video is cut short, and the rest of it has no answer"


@dataclass(frozen=True)
class EmbeddedSurvey:
    frames: PhotoSet  # the photos and videos, each with its camera, its event and any failure
    rows: PhotoSet  # what the model is to judge, with views: boxes, frames of videos, and photos
    # What meets no model, without views: frames that have no box or have failed, and the boxes of passers-by.
    unjudged: PhotoSet
    has_boxes: bool = False
    detections: Detections | None = None  # The inbox keeps neither this nor the next.
    detected: dict[str, Detected] = field(default_factory=dict)  # by id
    n_extracted: int = 0

    @property
    def skipped(self) -> dict[str, str]:
        """By id, why a frame or a part of a video has no answer."""
        return {id: why for id, why in zip(self.frames.ids, column(self.frames, FAILURE), strict=True) if why}


def has_videos(queries: Sequence[Query]) -> bool:
    paths = [each.expanduser() for each in queries if isinstance(each, Path)]
    found = (
        path if is_video(path) else path.is_dir() and next(find_photos(path, VIDEO_ENDINGS), None) for path in paths
    )
    if (has_any := any(found)) and not can_read_videos() and not any(map(is_video, paths)):
        log.warning("The videos are left out, as they need PyAV. %s", INSTALL)
        return False
    return has_any


def list_frames(embedder: Embedder, queries: Sequence[Query], options: ScoringOptions) -> PhotoSet:
    """With all the columns of a table that names them. Those that come as vectors have their views."""
    parts, others = [], []
    for query in queries:
        if table := as_table(query):
            photos = read_queries(embedder, [query], options, options.encoding)
            source = Source(table, columns=feature_table.columns_of(table, photos))
            photos = with_all_columns(photos, with_times(source, Choices.of(options).titles("time")))
            is_named = len(queries) > 1 and isinstance(query, Path)  # Two cameras' tables may have the same ids.
            parts.append(photos.having(ids=[f"{query}/{id}" for id in photos.ids]) if is_named else photos)
        elif isinstance(query, Path) and (frames := _at(query, len(queries) > 1, Choices.of(options))) is not None:
            parts.append(frames)
        else:
            others.append(query)
    parts += [read_queries(embedder, others, options, options.encoding)] if others else []
    if any(part.views for part in parts) and (options.boxes or not all(part.views for part in parts)):
        problem = "`--boxes` needs the photos' files" if options.boxes else "Events cannot mix files with other inputs"
        raise ZslError(f"{problem}. Give photos, their folder, or a table that names them.")
    frames = PhotoSet.join(parts)
    real = cache(os.path.realpath)  # A photo that two inputs name counts once.
    places = (os.path.split(file) for file in frames.files)
    names = [f"{real(up)}/{name}" if name else id for id, (up, name) in zip(frames.ids, places, strict=True)]
    return frames[np.sort(np.unique(np.array(names, object), return_index=True)[1])]


def _at(given: Path, with_folder: bool, choices: Choices) -> PhotoSet | None:
    path = given.expanduser().absolute()
    if path.is_file() and path.name.lower().endswith(PHOTO_ENDINGS + VIDEO_ENDINGS):
        return PhotoSet.of([printable_id(given.as_posix())], {}, files=str(path))
    source = open_listing(path.resolve(), replace(choices, takes_videos=can_read_videos()))
    are_elsewhere = source and source.photos and not source.photos.is_relative_to(path.resolve())  # as a package's are
    if path.is_dir() and not are_elsewhere:
        ids = sorted(each.id for each in find_photos(path, PHOTO_ENDINGS + VIDEO_ENDINGS * can_read_videos()))
    elif source and source.photos:
        path, ids = source.photos, source.photo_ids()
        given = path if given.expanduser().is_absolute() else Path(os.path.relpath(path))
    else:
        return None
    if not ids:
        raise ZslError(f"{path} holds no photos. {REMEDY}")
    frames = PhotoSet.of(ids, {}, files=[f"{path}/{id}" for id in ids])
    for warning in source.warnings if source else ():
        log.warning("%s", warning)
    frames = with_all_columns(frames, source) if source else frames
    return frames.having(ids=[printable_id((given / id).as_posix() if with_folder else id) for id in ids])


def with_all_columns(frames: PhotoSet, source: Source) -> PhotoSet:
    columns = ((title, read()) for title, read in source.columns.items())
    return frames.knowing({title: [cells.get(id, "") for id in frames.ids] for title, cells in columns})


def read_survey(
    embedder: Embedder,
    frames: PhotoSet,
    options: ScoringOptions,
    judged_kinds: set[str],
    progress: Progress | None = None,
) -> EmbeddedSurvey:
    """An empty frame meets no model, nor does a person or a vehicle unless it is among the `judged_kinds`.

    frames: with their times, if they are to be joined into events.
    """
    frames = with_events(frames, options.event)
    if frames.views:
        return EmbeddedSurvey(replace(frames, views={}), frames, replace(frames, views={})[:0])
    detections = Detections.read(absolute(options.boxes), options.box_threshold) if options.boxes else None
    detected, failed = detections.of(dict(zip(frames.ids, frames.files, strict=True))) if detections else ({}, {})
    boxes = {id: numbered(each.boxes) for id, each in detected.items()}
    failed = _look_into_videos(frames, boxes, are_sampled=not detections) | failed
    judged = {id: [b for b in own if kind_of(b.detection) in {"", *judged_kinds}] for id, own in boxes.items()}
    models, wanted = embedder.backbones(), box_rows(frames, judged)
    rows, broken, n_extracted = with_box_views(wanted, embedder.workspace, models, options, progress)
    failed |= {
        file_id(id, box): broken[id] for id, box in zip(wanted.ids, boxes_of(wanted), strict=True) if id in broken
    }
    if detections:
        rows = embedder.checked(rows, lambda view: "The model")
    else:
        photos = _embedded(embedder, asked := _among(frames, lambda id, file: not is_video(file)), options)
        failed |= dict.fromkeys(set(asked.ids) - set(photos.ids), UNREADABLE)
        rows = PhotoSet.join([photos, rows.in_views(list(models))] if len(rows) else [photos])
    others = {id: [b for b in own if b not in judged[id]] for id, own in boxes.items() if id not in broken}
    answered = {file_id(*each) for each in zip(rows.ids, boxes_of(rows), strict=True)}
    answered |= {id for id, own in others.items() if own}
    unjudged = PhotoSet.join([box_rows(frames, others), _among(frames, lambda id, file: id not in answered)])
    doubts = [str(detected[id].doubt or "") if id in detected else "" for id in frames.ids]
    frames = frames.knowing({FAILURE: [failed.get(id, "") for id in frames.ids], DOUBT: doubts})
    return EmbeddedSurvey(frames, rows, unjudged, bool(detections), detections, detected, n_extracted)


def _among(frames: PhotoSet, is_wanted: Callable[[str, str], bool]) -> PhotoSet:
    return frames[np.array(list(map(is_wanted, frames.ids, frames.files)), bool)]


def _embedded(embedder: Embedder, photos: PhotoSet, options: ScoringOptions) -> PhotoSet:
    """Return the photos that can be read, with their views."""
    if not len(photos):
        return photos
    read = embedder.embed(dict(zip(photos.ids, map(Path, photos.files), strict=True)), options)
    kept = set(read.ids)
    return replace(_among(photos, lambda id, file: id in kept), views=read.views, keys=read.keys)


def _look_into_videos(frames: PhotoSet, boxes: dict[str, list[Box]], are_sampled: bool) -> dict[str, str]:
    """Leave each video the `boxes` of the frames that it has, or give it sampled frames. Returns the failures."""
    from features.decode import BrokenPhoto

    failed = {}
    for id, file in zip(frames.ids, frames.files, strict=True):
        if not is_video(file):
            continue
        try:
            clip = clip_of(Path(file))
        except BrokenPhoto as error:
            boxes[id], failed[id] = [], str(error)
            continue
        own = [Box(0, Detection(None, frame=number)) for number in clip.sampled] if are_sampled else boxes.get(id, [])
        boxes[id] = [box for box in own if (box.detection.frame or 0) < clip.n_frame]
        if clip.is_cut_short or len(boxes[id]) < len(own):
            failed[id] = CUT_SHORT
    return failed


def with_picture_keys(rows: PhotoSet, earlier: PhotoSet | None = None) -> PhotoSet:
    """Unjudged rows with their subjects' keys and their files' stamps. Files that `earlier` has so are not read."""
    stamps = {file: stamp(Path(file)) for file in rows.files}
    known = zip(earlier.files, earlier.metadata[STAMP], earlier.keys, strict=True) if earlier else ()
    pictures = {file: file_key(key) for file, then, key in known if stamps.get(file) == then}
    for file in stamps.keys() - pictures.keys():
        try:
            pictures[file] = picture_key(Path(file))
        except OSError:
            pictures[file] = text_digest(printable_id(file))[:KEY_LENGTH]  # The detector has answered it all the same.
    return as_subjects(rows, pictures).knowing({STAMP: [stamps[file] for file in rows.files]})
