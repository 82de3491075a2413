"""Reading a survey: its frames with their columns and times, their boxes, and the boxes' views."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from features.errors import ZslError
from features.extract import Progress
from features.photos import ENDINGS as PHOTO_ENDINGS
from features.photos import find_photos, printable_id, stamp, text_digest
from features.pictures import KEY_LENGTH, picture_key
from features.video import ENDINGS as VIDEO_ENDINGS
from features.video import can_read_videos, is_video, sampled_frames
from zsl.data.boxes import Box, as_subjects, box_rows, kind_of, numbered
from zsl.data.choices import Choices
from zsl.data.detections import Detected, Detection, Detections
from zsl.data.events import events_of
from zsl.data.groups import with_exif_times
from zsl.data.memory import Query
from zsl.data.photo_set import EVENT, PhotoSet
from zsl.data.readers import feature_table, open_listing
from zsl.data.source import Source
from zsl.data.subjects import picture_of
from zsl.data.times import with_times
from zsl.embedding.boxes import with_box_views
from zsl.embedding.embedder import REMEDY, Embedder
from zsl.embedding.queries import as_table, read_queries
from zsl.options import ScoringOptions, absolute

log = logging.getLogger("zsl")

STAMP = "Stamp"


@dataclass(frozen=True)
class Survey:
    frames: PhotoSet  # the photos and videos, each with its event
    rows: PhotoSet  # what the model is to judge, with views: boxes, frames of videos, and photos
    skipped: dict[str, str]  # by id, why a frame has no answer
    detections: Detections | None = None
    detected: dict[str, Detected] = field(default_factory=dict)  # by id
    n_extracted: int = 0
    # What the detector answers alone, without views or keys: frames without a box, and the boxes of passers-by.
    unjudged: PhotoSet = field(default_factory=lambda: PhotoSet.of([], {}))


def has_videos(queries: Sequence[Query]) -> bool:
    paths = [each.expanduser() for each in queries if isinstance(each, Path)]
    found = (
        path if is_video(path) else path.is_dir() and next(find_photos(path, VIDEO_ENDINGS), None) for path in paths
    )
    if (has_any := any(found)) and not can_read_videos() and not any(map(is_video, paths)):
        log.warning('The videos are left out, as they need PyAV. Install it with: pip install "av>=14"')
        return False
    return has_any


def list_frames(embedder: Embedder, queries: Sequence[Query], options: ScoringOptions) -> PhotoSet:
    """With all the columns of a table that names them. Those that come as vectors have their views."""
    parts, others = [], []
    for query in queries:
        if table := as_table(query):
            photos = read_queries(embedder, [query], options, options.encoding)
            source = Source(table, columns=feature_table.columns_of(table, photos))
            parts.append(with_all_columns(photos, with_times(source, Choices.of(options).titles("time"))))
        elif isinstance(query, Path) and (frames := _at(query, len(queries) > 1, Choices.of(options))) is not None:
            parts.append(frames)
        else:
            others.append(query)
    parts += [read_queries(embedder, others, options, options.encoding)] if others else []
    if any(part.views for part in parts) and (options.boxes or not all(part.views for part in parts)):
        problem = "`--boxes` needs the photos' files" if options.boxes else "Events cannot mix files with other inputs"
        raise ZslError(f"{problem}. Give photos, their folder, or a table that names them.")
    frames = PhotoSet.join(parts)
    return frames[np.sort(np.unique(frames.ids, return_index=True)[1])]


def _at(given: Path, with_folder: bool, choices: Choices) -> PhotoSet | None:
    path = given.expanduser().absolute()
    if path.is_file() and path.name.lower().endswith(PHOTO_ENDINGS + VIDEO_ENDINGS):
        return PhotoSet.of([printable_id(given.as_posix())], {}, files=str(path))
    source = open_listing(path.resolve(), choices)
    if path.is_dir():
        ids = sorted(each.id for each in find_photos(path, PHOTO_ENDINGS + VIDEO_ENDINGS * can_read_videos()))
    elif source and source.photos:
        path, ids, with_folder = source.photos, source.photo_ids(), False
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
    needs_times: bool = False,
    progress: Progress | None = None,
) -> Survey:
    """An empty frame meets no model, nor does a person or a vehicle unless it is among the `judged_kinds`."""
    if needs_times or (options.event or "")[:1].isdigit():
        frames = with_exif_times(frames, n_probed=len(frames))
    frames = frames.knowing({EVENT: events_of(frames, options.event)})
    if frames.views:
        return Survey(frames, frames, {})
    models = embedder.backbones()
    if options.boxes:
        detections = Detections.read(absolute(options.boxes), options.box_threshold)
        detected, skipped = detections.of(dict(zip(frames.ids, frames.files, strict=True)))
        boxes = {
            id: [box for box in numbered(each.boxes) if kind_of(box.detection) in {"", *judged_kinds}]
            for id, each in detected.items()
        }
        rows, broken, n_extracted = with_box_views(
            box_rows(frames, boxes), embedder.workspace, models, options, progress
        )
        others = {
            id: [box for box in numbered(each.boxes) if box not in boxes[id]]
            for id, each in detected.items()
            if id not in broken
        }
        is_blank = np.array([id in detected and not detected[id].boxes for id in frames.ids], bool)
        unjudged = PhotoSet.join([box_rows(frames, others), frames[is_blank]])
        rows = embedder.checked(rows, lambda view: "The model")
        return Survey(frames, rows, skipped | broken, detections, detected, n_extracted, unjudged)
    is_photo = np.array([not is_video(file) for file in frames.files], bool)
    clips, skipped = _sampled(frames[~is_photo])
    rows, broken, _ = with_box_views(clips, embedder.workspace, models, options)
    parts = [rows.in_views(list(models))] if len(rows) else []
    if len(photos := frames[is_photo]):
        read = embedder.embed(dict(zip(photos.ids, map(Path, photos.files), strict=True)), options)
        kept = set(read.ids)
        parts.append(
            replace(photos[np.array([id in kept for id in photos.ids], bool)], views=read.views, keys=read.keys)
        )
    return Survey(frames, PhotoSet.join(parts or [rows]), skipped | broken)


def with_picture_keys(rows: PhotoSet, earlier: PhotoSet | None = None) -> PhotoSet:
    """Unjudged rows with their subjects' keys and their files' stamps. Files that `earlier` has so are not read."""
    stamps = {file: stamp(Path(file)) for file in rows.files}
    known = zip(earlier.files, earlier.metadata[STAMP], earlier.keys, strict=True) if earlier else ()
    pictures = {file: picture_of(key) for file, then, key in known if stamps.get(file) == then}
    for file in stamps.keys() - pictures.keys():
        try:
            pictures[file] = picture_key(Path(file))
        except OSError:
            pictures[file] = text_digest(printable_id(file))[:KEY_LENGTH]  # The detector has answered it all the same.
    return as_subjects(rows, pictures).knowing({STAMP: [stamps[file] for file in rows.files]})


def _sampled(videos: PhotoSet) -> tuple[PhotoSet, dict[str, str]]:
    from features.decode import BrokenPhoto

    boxes, skipped = {}, {}
    for id, file in zip(videos.ids, videos.files, strict=True):
        try:
            boxes[id] = [Box(0, Detection(None, frame=number)) for number in sampled_frames(Path(file))]
        except BrokenPhoto as error:
            skipped[id] = str(error)
    return box_rows(videos, boxes), skipped
