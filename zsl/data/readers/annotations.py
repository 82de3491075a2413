"""What the formats with boxes share: each box is a photo of its class."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from features.errors import ZslError
from zsl.data.choices import FOR_ANNOTATIONS, FOR_FOLDERS, Doubt
from zsl.data.crops import Area, Box
from zsl.data.folders import has_class_folders, is_tools, part_of
from zsl.data.readers import photo_folder
from zsl.data.source import Source
from zsl.names import listing, name_key
from zsl.options import ANNOTATIONS

MAX_NAME = 50  # characters of a photo's name in its crops' ids, which are the names of files
SHARES = (1.0, 1.0)  # the size of a photo whose boxes are shares of its sides


class Annotation(NamedTuple):
    name: str  # for a message
    number: str
    label: str
    box: Box
    has_photo: bool
    is_test: bool = False
    columns: Mapping[str, str] = {}  # of its photo, as in `Source`


def bounds(points: list[float]) -> Area:
    """points: x and y by turns."""
    xs, ys = points[::2], points[1::2]
    return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)


def rotated(area: Area, degrees: float) -> Area:
    """The upright bounds of a box that is turned about its centre."""
    (left, top, width, height), angle = area, math.radians(degrees)
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    across, down = width * cos + height * sin, width * sin + height * cos
    return (left + (width - across) / 2, top + (height - down) / 2, across, down) if degrees else area


def lost_photos(place: object, lost: list[tuple[str, str]], kept: set[str], remedy: str) -> list[str]:
    """A warning, if any is `lost`: its name and its class. `kept` are the classes of the others."""
    emptied = listing(sorted({label for _, label in lost} - kept - {""}))
    classes = f" That leaves none of {emptied}." if emptied and kept else ""
    return [f"{place}: there is no photo {listing(dict(lost))}.{classes} {remedy}"] if lost else []


def source_of(source: Source, every: list[Annotation], remedy: str) -> Source:
    """Return the source with these boxes, or with its folders if they are the classes.

    `remedy` is for a photo that is not there.
    """
    given, warnings = Path(str(source.path)), source.warnings
    found, lost = [e for e in every if e.has_photo], [(str(e.box.photo), e.label) for e in every if not e.has_photo]
    has_rival = given.is_dir() and source.choices.labels_from != ANNOTATIONS and has_class_folders(given)
    if has_rival and _folders_are_classes(given, found):
        return replace(photo_folder.read_source(given), used=source.used)
    warnings += lost_photos(given, lost, {each.label for each in found}, remedy)
    by_id, unusable = dict[str, Annotation](), []
    for each in found:
        if (area := each.box.area) and not (min(area[2:]) > 0 and math.isfinite(sum(area))):
            unusable.append(each.name)
            continue
        name = re.sub(r"^\W|[/\\\0]", "_", f"{each.box.photo.name[-MAX_NAME:]}#{each.number[:MAX_NAME]}")
        ids = (f"{name}{f'-{n + 1}' if n else ''}.png" for n in range(len(by_id) + 1))
        by_id[next(id for id in ids if id not in by_id)] = each
    if unusable:
        warnings.append(f"{given}: the annotations {listing(unusable)} are left out, as crowds or empty boxes.")
    if not by_id:
        raise ZslError(f"{given} has no box with a photo. {' '.join(warnings) or 'Export it with its annotations.'}")
    boxes, labels = {id: each.box for id, each in by_id.items()}, {id: each.label for id, each in by_id.items()}
    test = frozenset(id for id, each in by_id.items() if each.is_test)
    titles = {title for each in by_id.values() for title in each.columns}
    columns = {title: {id: each.columns.get(title, "") for id, each in by_id.items()}.copy for title in titles}
    return replace(source, boxes=boxes, labels=labels, test_ids=test, columns={**columns})


def _folders_are_classes(root: Path, found: list[Annotation]) -> bool:
    """They are if the boxes agree with them or tell no classes apart, and are not if a folder mixes other classes."""
    labels = defaultdict[str, set[str]](set)
    for each in found:
        above = each.box.photo.parts[len(root.parts) : -1]
        folder = next((name for name in above if not (part_of(name) or is_tools(name))), "")
        labels[folder].add(name_key(each.label))
    others = {folder: own for folder, own in labels.items() if name_key(folder) not in own}
    if not others or len(every := set().union(*labels.values())) < 2:
        return True
    if "" in others or max(map(len, others.values())) > 1:
        return False
    raise Doubt(
        f"{root}: the folders {listing(others)} and the boxes, of {listing(sorted(every))}, may each be the classes.",
        [FOR_FOLDERS, FOR_ANNOTATIONS],
    )
