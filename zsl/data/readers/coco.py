"""A COCO file, or a folder with one in each of train/, val/ and test/. Each box is a photo of its category."""

import json
import math
import mmap
import re
from collections import defaultdict
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from features.errors import ZslError
from zsl.data.crops import Area, Box
from zsl.data.folders import has_class_folders, locate, part_of, split_folders
from zsl.data.readers.annotations import Annotation, bounds, rotated, source_of
from zsl.data.sheets.grid import read_text, text_of
from zsl.data.source import Source
from zsl.names import listing

MAX_BYTES = 10**9
KEYS = ("images", "annotations", "categories")
ANGLES = ("rotation", "angle")
NO_AREA = (0, 0, 0, 0)


def read_source(given: Path, encoding: str | None = None) -> Source | None:
    found, warnings = list[Annotation](), list[str]()
    for file in (files := files_in(given)):
        parts = [part_of(name) for name in (file.parent.name, file.stem, file.stem.rpartition("_")[2])]
        is_test = given.is_dir() and "test" in parts[file.parent == given :]
        try:
            found += (each._replace(is_test=is_test) for each in _boxes(file, _content(file, encoding), warnings))
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            problem = f"an entry lacks {error}" if isinstance(error, KeyError) else error
            raise ZslError(f"{file} is not a whole COCO file ({problem}). Export it again.") from error
    return source_of(given, found, warnings, "Put the photos beside the file, or in images/.") if files else None


def files_in(given: Path) -> list[Path]:
    if not given.is_dir():
        return [given] if given.suffix.lower() == ".json" and _is_coco(given) else []
    folders = [given, given / "annotations", *(given / name for name in split_folders(given))]
    keys = KEYS if has_class_folders(given) else ()  # Beside those, a file without classes is no fault.
    files = [file for folder in folders for file in sorted(folder.glob("*.[jJ][sS][oO][nN]")) if _is_coco(file, *keys)]
    return [file for file in files if file.name.startswith("instances")] or files


def _is_coco(path: Path, *keys: str) -> bool:
    if not path.is_file() or not path.stat().st_size or path.name.startswith("."):
        return False
    if path.stat().st_size > MAX_BYTES:
        raise ZslError(f"{path} has more than {MAX_BYTES:,} bytes, the limit for a COCO file. Export a part of it.")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return all(content.find(f'"{key}"'.encode()) >= 0 for key in ("images", "file_name", *keys))


def _content(path: Path, encoding: str | None) -> dict[str, Any]:
    def without_outline(entry: dict[str, Any]) -> dict[str, Any]:
        outline = entry.pop("segmentation", None)  # Most of the file, and needed only without an upright box.
        if not outline or (len(entry.get("bbox") or ()) == 4 and not any(map(entry.get, ANGLES))):
            return entry
        area = _mask_bounds(outline) if isinstance(outline, dict) else bounds(list(chain(*outline)))
        return entry | {"bbox": area, "attributes": None} | dict.fromkeys(ANGLES)

    try:
        content = json.loads(read_text(path, encoding), object_hook=without_outline)
    except json.JSONDecodeError as error:
        raise ZslError(f"{path}, line {error.lineno}: {error.msg}. Export the COCO file again.") from error
    if missing := [key for key in KEYS if key not in content]:
        raise ZslError(f'{path} has no "{missing[0]}". A COCO file has {listing(KEYS)}.')
    return content


def _id(value: Any) -> str:
    """One spelling for 7, 7.0 and "7"."""
    return "" if value is None else text_of(value) if isinstance(value, float) else str(value).strip()


def _mask_bounds(mask: dict[str, Any]) -> Area:
    """The runs go down each column in turn, and every second one is of the object."""
    height, runs = int(mask["size"][0]), mask["counts"]
    if isinstance(runs, str):  # Five bits to a character, and from the fourth on a difference from the last but one.
        numbers, runs = re.findall(r"[P-o]*[0-O]", runs), []
        for number in numbers:
            value = sum((ord(char) - 48 & 31) << 5 * at for at, char in enumerate(number))
            value -= (number[-1] >= "@") << 5 * len(number)
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
    ends, points = list(accumulate(map(int, runs))), list[float]()
    for start, end in zip(ends[::2], ends[1::2], strict=False):
        (left, top), (right, bottom) = divmod(start, height), divmod(end - 1, height)
        points += [left, top * (left == right), right + 1, bottom + 1 if left == right else height] * (end > start)
    return bounds(points) if points else NO_AREA


def _area(annotation: dict[str, Any], number: str) -> Area | None:
    """CVAT turns a box about its centre. Other tools' angles differ in unit and origin, and cannot be told apart."""
    if _id(annotation.get("iscrowd")).lower() not in ("", "0", "false"):
        return NO_AREA
    if not annotation.get("bbox"):
        return None
    left, top, width, height, *angle = map(float, annotation["bbox"])
    if angle or any(float(annotation.get(key) or 0) for key in ANGLES):
        raise ValueError(f"annotation {number} is a rotated box without an outline; add that as its segmentation")
    attributes = each if isinstance(each := annotation.get("attributes"), dict) else {}
    return rotated((left, top, width, height), float(attributes.get("rotation") or 0))


def _names(path: Path, content: dict[str, Any], warnings: list[str]) -> dict[str, str]:
    """By id. Categories of one name are told apart by their supercategories, if those differ."""
    names, twins = dict[str, str](), defaultdict(list)
    used = {_id(each["category_id"]) for each in content["annotations"]}
    for each in content["categories"]:
        twins[_id(each["name"])].append((_id(each["id"]), _id(each.get("supercategory"))))
    for name, own in twins.items():
        are_apart = len({above for _, above in own} - {"", "none"}) == len(own) > 1
        names |= (new := {id: f"{name} ({above})" if are_apart else name for id, above in own})
        if are_apart or len(used & new.keys()) > 1:
            result = f"become {listing(new.values())}" if are_apart else "are merged. If they differ, rename one"
            warnings.append(f'{path}: the categories {listing(new)} are all named "{name}", and {result}.')
    return names


def _boxes(path: Path, content: dict[str, Any], warnings: list[str]) -> list[Annotation]:
    images, names = {_id(image["id"]): image for image in content["images"]}, _names(path, content, warnings)
    if len(images) < len(content["images"]) or len(names) < len(content["categories"]):
        raise ValueError("two images or two categories have one id")
    paths, found = locate([str(image["file_name"]) for image in images.values()], path), []
    for position, annotation in enumerate(content["annotations"], start=1):
        number = _id(annotation.get("id", position))
        image, label = images.get(_id(annotation["image_id"])), names.get(_id(annotation["category_id"]))
        if image is None or label is None:
            raise ValueError(f"annotation {number} names an image or category that it does not list")
        sides = float(image.get("width") or 0), float(image.get("height") or 0)
        name, size = str(image["file_name"]), sides if min(sides) >= 1 and math.isfinite(sum(sides)) else None
        box = Box(paths.get(name) or Path(name), _area(annotation, number), size)
        found.append(Annotation(number, number, label, box, name in paths))
    if 0 < max((max(each.box.area) for each in found if each.box.area), default=0) <= 1:
        raise ZslError(f"{path}: the boxes are shares of the photo. Export them in pixels: left, top, width, height.")
    return found
