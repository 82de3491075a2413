"""What a label, an answer and a question are about: a picture, or a region of one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from features.cuts import Area
from zsl.data.photo_set import BOX, PhotoSet

LEAST_OVERLAP = 0.5  # intersection over union, from which two detectors have drawn the same thing


class Subject(NamedTuple):
    picture: str  # its key. A video's frame has its number after "@".
    region: Area | None = None

    @property
    def key(self) -> str:
        """The subject as text, as `PhotoSet.keys` and the log have it."""
        return f"{self.picture}#{'_'.join(f'{each:.4f}' for each in self.region)}" if self.region else self.picture

    @staticmethod
    def of(key: str) -> "Subject":
        picture, _, region = key.partition("#")
        if not region:
            return Subject(picture)
        left, top, width, height = map(float, region.split("_"))
        return Subject(picture, (left, top, width, height))


def picture_of(key: str) -> str:
    """The key of the picture that a subject is in."""
    return key.partition("#")[0]


def file_key(key: str) -> str:
    """The key of the file that a subject is in. A video has a picture for each frame."""
    return picture_of(key).partition("@")[0]


def by_picture(keys: Iterable[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for key in dict.fromkeys(keys):
        found[picture_of(key)].append(key)
    return dict(found)


def overlap(one: str, other: str) -> float:
    """The intersection over union of two subjects of one picture. A whole picture overlaps itself alone."""
    first, second = Subject.of(one).region, Subject.of(other).region
    if one == other or not (first and second):
        return float(one == other)
    across, down = (
        max(0, min(first[at] + first[at + 2], second[at] + second[at + 2]) - max(first[at], second[at]))
        for at in (0, 1)
    )
    return across * down / max(first[2] * first[3] + second[2] * second[3] - across * down, 1e-12)


def matched(boxes: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """For a frame's boxes, the known subjects of its picture that they show. No subject goes to two different boxes."""
    subjects, found = list(known), dict[str, str]()
    pairs = sorted((-overlap(box, each), box, each) for box in set(boxes) for each in subjects)
    for distance, box, subject in pairs:
        if -distance >= LEAST_OVERLAP and box not in found and subject not in found.values():
            found[box] = subject
    return found


def found_again(photos: PhotoSet, known: Mapping[str, Iterable[str]]) -> PhotoSet:
    """The photos, with each box under the key of the subject that it shows. `known` has subjects' keys by picture.

    A box that shows none of those is known from then on, so that the copies of a picture agree.
    """
    if BOX not in photos.metadata:
        return photos
    frames, keys, subjects = defaultdict(list), np.array(photos.keys), dict[str, set[str]]()
    for row, key in enumerate(keys):
        frames[picture_of(key), photos.origins[row], photos.ids[row]].append(row)
    for (picture, *_), rows in frames.items():
        if own := subjects.setdefault(picture, set(known.get(picture, ()))):
            found = matched(keys[rows], own)
            keys[rows] = [found.get(key, key) for key in keys[rows]]
        own.update(keys[rows])
    return photos.having(keys=keys)
