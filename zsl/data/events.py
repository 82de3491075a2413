"""Which frames are one event. An event lies within one camera and one stretch of time."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from features.errors import ZslError
from features.video import is_video
from zsl.data.cameras import stretches, with_cameras
from zsl.data.frames import CAMERA, LENGTH, SET_BACK, column, in_one_spelling, time_of
from zsl.data.photo_set import EVENT, TAKEN, PhotoSet
from zsl.names import listing, name_key, suggestion

log = logging.getLogger("zsl")

BY_FOLDER = "folder"
USUAL_GAP = "60"  # seconds
USUAL_TITLES = ("event", "event id", "eventid", "sequence", "sequence id", "seq id")
LONGEST_PAUSE = 6 * 3600  # seconds. Frames that share a column's value but lie further apart reuse that value.


def folder_of(id: str) -> str:
    return id.rpartition("/")[0]


def usual_event(frames: PhotoSet) -> str:
    """Return the value of `--event` for frames that have their times, if none was given."""
    title = next((title for title in USUAL_TITLES if title in frames.metadata), None)
    if not (title or _can_be_timed(frames)):
        raise ZslError(f"No photo has a time in its EXIF, so say what an event is: `--event {BY_FOLDER}`, or a column.")
    return title or USUAL_GAP


def with_events(frames: PhotoSet, event: str | None) -> PhotoSet:
    """Return the frames with their cameras and events. A frame that joins no other is an event of its own id."""
    event = (event or "").strip()
    is_column = name_key(event) in frames.metadata
    is_folder = not is_column and event.lower() == BY_FOLDER
    given = _folders(frames) if is_folder else in_one_spelling(frames, name_key(event))
    frames = with_cameras(frames, given)
    stretch, set_back = stretches(frames)
    series = list(zip(column(frames, CAMERA), stretch, strict=True))
    if is_column:
        names = _named(frames, given, _runs(frames, [(*own, v) for own, v in zip(series, given, strict=True)], None))
    elif event and not is_folder:
        names = [frames.ids[first] for first in _runs(frames, series, _seconds(frames, event))]
    else:
        names = given
    for id, before, now in zip(frames.ids, set_back, column(frames, TAKEN), strict=True):
        if before:
            log.warning("The camera's clock goes back from %s to %s at %s.", time_of(before), time_of(now), id)
    return frames.knowing({EVENT: [name or id for name, id in zip(names, frames.ids, strict=True)], SET_BACK: set_back})


def _can_be_timed(frames: PhotoSet) -> bool:
    return TAKEN in frames.metadata or all(map(is_video, frames.ids))


def _folders(frames: PhotoSet) -> list[str]:
    """A folder of videos is a camera's card, and each of them is an event."""
    return ["" if is_video(id) else folder_of(id) or "." for id in frames.ids]


def _seconds(frames: PhotoSet, event: str) -> float:
    try:
        seconds = float(event.removesuffix("s"))
    except ValueError:
        titles = sorted(title for title in frames.metadata if title.islower())
        has = (
            f" The table has {listing(titles, 10)}.{suggestion(event, titles)}"
            if titles
            else " For a column, give the table that names the photos in place of their folder."
        )
        raise ZslError(f'`--event` cannot be "{event}". Give a column, "folder", or seconds such as 60.{has}') from None
    if not 0 <= seconds < math.inf:
        raise ZslError(f'`--event` cannot be "{event}". Give seconds from 0 up.')
    if not _can_be_timed(frames):
        raise ZslError('`--event` was given seconds, and no photo has a time in its EXIF. Give "folder" or a column.')
    return seconds


def _runs(frames: PhotoSet, series: Sequence[tuple[object, ...]], gap: float | None) -> list[int]:
    """Return the row of each frame's first frame, among those of its series that follow within `gap` seconds.

    Without a gap, a series is one run until it pauses for hours, and a frame without a time joins its neighbour.
    """
    times, lengths = list(map(time_of, column(frames, TAKEN))), column(frames, LENGTH)
    firsts, timed = list(range(len(frames))), defaultdict[object, list[tuple[datetime, str, int]]](list)
    for row, time in enumerate(times):
        if time:
            timed[series[row]].append((time, frames.ids[row], row))
    for own in timed.values():
        first, end = None, datetime.min
        for time, _, row in sorted(own):
            if first is None or (time - end).total_seconds() > (LONGEST_PAUSE if gap is None else gap):
                first = row
            firsts[row], end = first, max(end, time + timedelta(seconds=int(lengths[row] or 0)))
    if gap is None:
        unstretched = [(camera, value) for camera, _, value in series]
        last = {unstretched[row]: firsts[row] for row in reversed(range(len(frames))) if times[row]}
        for row, key in enumerate(unstretched):
            firsts[row] = last[key] = firsts[row] if times[row] else last.get(key, row)
    return firsts


def _named(frames: PhotoSet, values: list[str], firsts: list[int]) -> list[str]:
    """Return each frame's value, with its camera and then its event's first frame if other events have it too."""
    names, cameras = {first: values[first] for first in firsts if values[first]}, column(frames, CAMERA)
    alone = [id for id, value in zip(frames.ids, values, strict=True) if not value]
    for pattern in ("{camera}/{value}", "{camera}/{value} ({id})"):
        uses = Counter([*names.values(), *alone])
        for row in [row for row, name in names.items() if uses[name] > 1]:
            names[row] = pattern.format(camera=cameras[row], value=values[row], id=frames.ids[row]).lstrip("/")
    return [names.get(first, "") for first in firsts]
