"""A frame's boxes as photos of their own, and what a detector's categories mean in a catalogue."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from features.errors import ZslError
from zsl.data.catalogue import Catalogue
from zsl.data.detections import Detection, Detections
from zsl.data.photo_set import BOX, IN_FRAME, PhotoSet
from zsl.data.source import Source
from zsl.data.subjects import Subject
from zsl.names import listing, name_key
from zsl.options import BoxOptions, absolute

EMPTY, PERSON, VEHICLE = "empty", "person", "vehicle"
SPELLINGS = {
    EMPTY: {"empty", "blank", "nothing", "none", "no animal", "no animals", "false trigger", "misfire", "background"},
    PERSON: {"person", "persons", "people", "human", "humans", "homo sapiens"},
    VEHICLE: {"vehicle", "vehicles"},
}
# A class whose name ends in one of these is of that kind.
FINER = {
    PERSON: "man|woman|child|hiker|walker|cyclist|rider|ranger|hunter|poacher|staff|worker|visitor",
    VEHICLE: "car|truck|lorry|van|bus|tractor|quad|atv|motorcycle|motorbike|bicycle|bike",
}
# The titles of columns that say what a class is.
WHAT = re.compile(
    r"((detector|detection|observation|object) ?)?(kind|type|category|group|class|label|species|taxon)"
    r"|(scientific|latin|common|english) ?name"
)


class Box(NamedTuple):
    number: int  # from 0, for its frame's largest
    detection: Detection

    @staticmethod
    def of(cell: str) -> "Box":
        """From a photo's metadata. One that has none is a whole frame."""
        if not cell:
            return Box(0, Detection(None))
        number, (area, *rest) = json.loads(cell)
        return Box(number, Detection(area and tuple(area), *rest))

    @property
    def shown(self) -> int | None:
        """Its number in the column `box`, where a whole frame has none."""
        return self.number if self.detection.area else None


def frame_id(id: str, detection: Detection) -> str:
    return id if detection.frame is None else f"{id}#{detection.frame}"


def numbered(detections: Iterable[Detection]) -> list[Box]:
    """detections: of one file, the largest first. Each frame of a video counts for itself."""
    counts, boxes = Counter[int | None](), []
    for each in detections:
        boxes.append(Box(counts[each.frame], each))
        counts[each.frame] += 1
    return sorted(boxes, key=lambda box: box.detection.frame or 0)


def box_rows(frames: PhotoSet, boxes: Mapping[str, Sequence[Box]]) -> PhotoSet:
    """A row for each box, without views."""
    pairs = [(row, box) for row, id in enumerate(frames.ids) for box in boxes.get(id, ())]
    rows = frames[np.array([row for row, _ in pairs], int)]
    ids = [frame_id(id, box.detection) for id, (_, box) in zip(rows.ids, pairs, strict=True)]
    return rows.having(ids=ids).knowing({IN_FRAME: ids, BOX: [json.dumps(box) for _, box in pairs]})


def boxes_of(photos: PhotoSet) -> list[Box]:
    """Each row's box. That of a whole photo has no area."""
    return list(map(Box.of, photos.metadata[BOX])) if BOX in photos.metadata else [Box.of("")] * len(photos)


def box_at(photos: PhotoSet, row: int) -> Box:
    return Box.of(photos.metadata[BOX][row] if BOX in photos.metadata else "")


def as_subjects(rows: PhotoSet, pictures: Mapping[str, str]) -> PhotoSet:
    """The rows with their subjects' keys. `pictures` has the pictures' keys by file."""
    keys = [
        Subject(pictures[file] + f"@{box.frame}" * (box.frame is not None), box.area).key
        for file, (_, box) in zip(rows.files, boxes_of(rows), strict=True)
    ]
    return rows.having(keys=keys)


def kind_of(detection: Detection) -> str:
    """A person, a vehicle, or "" for a subject of the catalogue."""
    return next((kind for kind in FINER if detection.kind in SPELLINGS[kind]), "")


def kind_by_name(name: str) -> str:
    words = name_key(name)
    return next((k for k in FINER if words in SPELLINGS[k] or re.search(f"(^| )({FINER[k]})$", words)), "")


def kinds_of_classes(labels: Iterable[str], kinds: Iterable[str]) -> dict[str, str]:
    """The classes most of whose boxes or frames show a person, or a vehicle."""
    counts = defaultdict[str, Counter[str]](Counter)
    for label, kind in zip(labels, kinds, strict=True):
        counts[label][kind] += 1
    usual = {label: max(own, key=lambda kind: (own[kind], not kind)) for label, own in counts.items()}
    return {label: kind for label, kind in usual.items() if kind}


def classes_of_kind(catalogue: Catalogue, learnt: Mapping[str, str], kind: str) -> list[str]:
    """By their boxes, their names, or a column that says what they are. A wolf whose threat is "humans" is none."""
    return [
        name
        for name, each in catalogue.classes.items()
        if kind in (learnt.get(name), kind_by_name(name))
        or any(name_key(cell) in SPELLINGS[kind] and WHAT.fullmatch(name_key(t)) for t, cell in each.cells.items())
    ]


def kind_meant(label: str, classes: Mapping[str, Collection[str]], present: Collection[str]) -> str:
    """Which of the kinds of box that are `present` a whole frame's label is for. `classes` has each kind's names."""
    own = next((kind for kind, names in classes.items() if label in names), kind_by_name(label))
    return own if own in present else min(present)


def spelling_of_empty(names: Iterable[str]) -> str | None:
    found = sorted(
        (name for name in set(names) if name_key(name) in SPELLINGS[EMPTY]),
        key=lambda name: (name_key(name) != EMPTY, name),
    )
    return found[0] if found else None


def frames_of(source: Source) -> PhotoSet:
    if not source.photos:
        raise ZslError(f"`--boxes` needs the photos themselves, and {source.path} is no folder or table of photos.")
    frames = source.listing()
    return frames.having(files=[f"{source.photos}/{id}" for id in frames.ids])


def labelled_boxes(frames: PhotoSet, options: BoxOptions) -> tuple[PhotoSet, list[str]]:
    """The boxes that a photo's label holds for, and warnings. The person beside a deer is no deer."""
    detections = Detections.read(absolute(str(options.boxes)), options.box_threshold)
    found, lacking = detections.of(dict(zip(frames.ids, frames.files, strict=True)))
    label_of = dict(zip(frames.ids, frames.labels, strict=True))
    shown = {id: min(map(kind_of, each.boxes)) for id, each in found.items() if each.boxes}
    kinds = kinds_of_classes(map(label_of.__getitem__, shown), shown.values())
    boxes = {}
    for id, each in found.items():
        wanted = kinds.get(label_of[id]) or kind_by_name(label_of[id])
        wanted = wanted if wanted in map(kind_of, each.boxes) else ""
        boxes[id] = [box for box in numbered(each.boxes) if kind_of(box.detection) == wanted]
    if not len(rows := box_rows(replace(frames, views={}), boxes)):
        raise ZslError(
            f"{detections.path} has no box above {options.box_threshold:g} in these photos. Lower `--box-threshold`."
        )
    missed = [id for id, own in boxes.items() if not own and label_of[id] and not spelling_of_empty([label_of[id]])]
    problems = (("it lacks them, or the detector failed on them", lacking), ("they have a class but no box", missed))
    return rows, [
        f"{detections.path}: {len(ids)} photos are left out, as {why}: {listing(ids)}." for why, ids in problems if ids
    ]
