"""Which frames are one event."""

import math
from datetime import datetime

import numpy as np

from features.errors import ZslError
from features.video import is_video
from zsl.data.photo_set import TAKEN, PhotoSet
from zsl.names import listing, name_key, suggestion

BY_FOLDER = "folder"


def folder_of(id: str) -> str:
    return id.rpartition("/")[0]


def events_of(frames: PhotoSet, event: str | None) -> list[str]:
    """Each frame's event, by a name that stays when others are added. A video is one, as is a frame that joins none."""
    joined = _joined(frames, event.strip()) if event else [""] * len(frames)
    is_column = bool(event) and name_key(event or "") in frames.metadata
    return [
        id if not name or (is_video(id) and not is_column) else name
        for id, name in zip(frames.ids, joined, strict=True)
    ]


def _joined(frames: PhotoSet, event: str) -> list[str]:
    if name_key(event) in frames.metadata:
        spelling = dict[str, str]()
        return [spelling.setdefault(name_key(cell), cell) for cell in frames.metadata[name_key(event)]]
    if event.lower() == BY_FOLDER:
        return [folder_of(id) or "." for id in frames.ids]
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
    return _by_time(frames, seconds)


def _by_time(frames: PhotoSet, seconds: float) -> list[str]:
    """Within one folder and camera. An event has the id of its first frame."""
    if TAKEN not in frames.metadata and not all(map(is_video, frames.ids)):
        raise ZslError('`--event` was given seconds, and no photo has a time in its EXIF. Give "folder" or a column.')
    taken, names = frames.metadata.get(TAKEN, np.full(len(frames), "")), [""] * len(frames)
    order = sorted(
        ((folder_of(id), each[19:]), datetime.fromisoformat(each[:19]), id, row)
        for row, (id, each) in enumerate(zip(frames.ids, taken, strict=True))
        if each
    )
    for before, (series, time, id, row) in zip([None, *order], order, strict=False):
        follows = before and before[0] == series and (time - before[1]).total_seconds() <= seconds
        names[row] = names[before[3]] if before and follows else id
    return names
