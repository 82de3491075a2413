"""Which camera took each frame, and what its clock did."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from features.video import clip_of, is_video
from zsl.data.cards import CARD_FILE, card_of
from zsl.data.frames import CAMERA, LENGTH, SITE, ZONE, column, in_one_spelling, time_of
from zsl.data.photo_set import TAKEN, PhotoSet
from zsl.names import name_key

log = logging.getLogger("zsl")

COUNTER = re.compile(r"(\D*)(\d{1,5})\.\w+")
DEPLOYMENT_TITLE = re.compile(r"deployment ?(id|name)?")
CAMERA_TITLE = re.compile(r"(camera|trap) ?(id|name|code|number)?")
SITE_TITLE = re.compile(r"((camera|trap|study) )?(site|location|station) ?(id|name|code)?")
SAME_MOMENT = timedelta(seconds=60)  # Renamed files may be this far out of order.
MAX_ZONE = timedelta(hours=14)
LEAP = 100  # in a camera's counter. No burst skips so many frames in fewer seconds.
VIDEO_DELAY = range(-5, 16)  # seconds after a photo, in which a camera that takes both starts its video


class Shot(NamedTuple):
    row: int
    name: str  # of its file
    time: datetime


def with_file_times(frames: PhotoSet) -> PhotoSet:
    """Return the frames with the times in their files, where no table has given one, and the videos' lengths."""
    from features.decode import BrokenPhoto
    from features.exif import taken

    times, zones, lengths = (column(frames, title) for title in (TAKEN, ZONE, LENGTH))
    in_utc = []
    for row, file in enumerate(frames.files):
        if is_video(file):
            with suppress(BrokenPhoto):  # That is said when its frames are read.
                clip = clip_of(Path(file))
                lengths[row] = str(int(clip.seconds))
                if clip.start and not times[row]:
                    times[row] = f"{clip.start.replace(tzinfo=None).isoformat()} "
                    zones[row] = clip.start.isoformat()[19:] if clip.start.utcoffset() else ""
                    in_utc += [row] if clip.start.tzinfo == UTC else []
        elif file and not times[row] and (found := taken(Path(file))):
            times[row], zones[row] = f"{found.time.isoformat()} {found.camera}", found.zone
    for row, shift in _video_shifts(frames.ids, times, set(in_utc)).items():
        times[row] = f"{(datetime.fromisoformat(times[row][:19]) + shift).isoformat()} "
    return frames.knowing({TAKEN: times, ZONE: zones, LENGTH: lengths})


def _video_shifts(ids: np.ndarray, times: list[str], in_utc: set[int]) -> dict[int, timedelta]:
    """Return what to add to videos' times, where a card's photos show that its videos alone are timed in UTC.

    That is so if most videos that follow a photo start just after it, but for the same number of half hours.
    """
    shifts = dict[int, timedelta]()
    for card, shots in _in_file_order(ids, times, map(card_of, ids)).items() if in_utc else ():
        steps = [
            round((video.time - photo.time).total_seconds())
            for photo, video in pairwise(shots)
            if video.row in in_utc and not is_video(photo.name)
        ]
        halves = Counter(round(step / 1800) for step in steps if step - 1800 * round(step / 1800) in VIDEO_DELAY)
        for n_half, n_video in halves.most_common(1):
            if n_half and 2 * n_video > len(steps) and abs(shift := timedelta(minutes=-30 * n_half)) <= MAX_ZONE:
                hours = shift.total_seconds() / 3600
                log.warning('The videos in "%s" are timed in UTC, and are moved %+g hours to its photos.', card, hours)
                shifts |= {shot.row: shift for shot in shots if shot.row in in_utc}
    return shifts


def with_cameras(frames: PhotoSet, events: Sequence[str]) -> PhotoSet:
    """Return the frames with their cameras and sites.

    A deployment in the table is a camera. Otherwise frames have the same camera if they agree in their folder, in the
    table's site and camera, and in the EXIF. A folder that is named after its frames' event or class does not count.
    """
    deployments, cameras, sites = (_cells(frames, title) for title in (DEPLOYMENT_TITLE, CAMERA_TITLE, SITE_TITLE))
    folders = list(map(_folder, frames.ids, frames.files, events, frames.labels))
    names = [
        deployment or "/".join(dict.fromkeys([*(part for part in own if part not in folder.split("/")), folder]))
        for deployment, folder, *own in zip(deployments, folders, sites, cameras, strict=True)
    ]
    names, bodies = [name.strip("/") for name in names], [" ".join(each[19:].split()) for each in column(frames, TAKEN)]
    n_bodies = Counter(name for name, body in set(zip(names, bodies, strict=True)) if body)
    places = zip(sites, deployments, cameras, folders, strict=True)
    return frames.knowing(
        {
            CAMERA: [f"{n} ({body})" if body and n_bodies[n] > 1 else n for n, body in zip(names, bodies, strict=True)],
            SITE: [next(filter(None, each), "") for each in places],
        }
    )


def _cells(frames: PhotoSet, pattern: re.Pattern[str]) -> list[str]:
    """Return the first column of such a title, names before codes, with each value in one spelling."""
    titles = sorted(filter(pattern.fullmatch, frames.metadata), key=lambda title: (title.endswith("id"), title))
    return in_one_spelling(frames, next(iter(titles), ""))


def _folder(id: str, file: str, event: str, label: str) -> str:
    parts = [part for part in card_of(id).split("/") if not label or name_key(part) != name_key(label)]
    below = parts[:-1] if parts and event and name_key(parts[-1]) == name_key(event.rpartition("/")[2]) else parts
    # Frames that lie directly in the folder that was given go by that folder's name.
    return "/".join(below) or card_of(file.removesuffix(id)).rpartition("/")[2]


def stretches(frames: PhotoSet) -> tuple[list[int], list[str]]:
    """Return each frame's stretch, in which its camera's clock and counter ran on, and the metadata `SET_BACK`."""
    numbers, set_back = [0] * len(frames), [""] * len(frames)
    cards = zip(column(frames, CAMERA), map(card_of, frames.ids), strict=True)
    for shots in _in_file_order(frames.ids, column(frames, TAKEN), map("/".join, cards)).values():
        steps = list(pairwise(shots))
        # Names that are often out of step with the clock say nothing of the order in which they were taken.
        few = max(1, len(steps) / 4)
        is_ordered = sum(one.time > other.time for one, other in steps) <= few
        is_counting = is_ordered and sum(_leaps(*step) for step in steps) <= few
        last = {is_video(each.name): each for each in shots[:1]}  # Videos and photos may be timed in different zones.
        for one, other in steps:
            earlier = (each for each in (one, last.get(is_video(other.name), one)) if _goes_back(each, other))
            is_reset = bool((before := next(earlier, None)) and (is_ordered or _are_from_a_card(before, other)))
            is_break = is_reset or (is_counting and _leaps(one, other))
            set_back[other.row] = one.time.isoformat() if is_reset else ""
            numbers[other.row] = numbers[one.row] + is_break
            last = ({} if is_break else last) | {is_video(other.name): other}
    return numbers, set_back


def _in_file_order(ids: np.ndarray, times: list[str], cards: Iterable[str]) -> dict[str, list[Shot]]:
    """Return each card's frames that have a time, in the order of their folders and of the numbers in their names."""

    def place(shot: Shot) -> list[list[int | str]]:
        folder, _, name = ids[shot.row].rpartition("/")
        name = name[4:] if CARD_FILE.fullmatch(name) else name  # IMG_0001.JPG may be followed by MVI_0002.AVI.
        parts = (re.split(r"([0-9]{1,18})", each) for each in (folder, name))
        return [[int(part) if at % 2 else part for at, part in enumerate(own)] for own in parts]

    found = defaultdict(list)
    for row, (id, taken, card) in enumerate(zip(ids, times, cards, strict=True)):
        if time := time_of(taken):
            found[card].append(Shot(row, id.rpartition("/")[2], time))
    return {card: sorted(shots, key=place) for card, shots in found.items()}


def _are_from_a_card(*shots: Shot) -> bool:
    return all(CARD_FILE.fullmatch(each.name) for each in shots)


def _goes_back(one: Shot, other: Shot) -> bool:
    if one.time <= other.time:
        return False
    if is_video(one.name) != is_video(other.name):
        return one.time - other.time > MAX_ZONE + SAME_MOMENT
    if _are_from_a_card(one, other):
        return True
    is_one_series = len({re.sub(r"\d+", "", each.name).lower() for each in (one, other)}) == 1
    return is_one_series and one.time - other.time > SAME_MOMENT


def _leaps(one: Shot, other: Shot) -> bool:
    """Whether the counter shows that many frames lay between these two, though the clock leaves no time for them."""
    first, second = COUNTER.fullmatch(one.name), COUNTER.fullmatch(other.name)
    if not (first and second and first[1] == second[1]):
        return False
    return int(second[2]) - int(first[2]) > max(LEAP, (other.time - one.time).total_seconds())
