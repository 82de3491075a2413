"""A COCO file, or a folder with one in each of train/, val/ and test/. Each box is a photo of its category."""

import json
import math
import mmap
import re
from pathlib import Path
from typing import Any

from features.errors import ZslError
from zsl.data.crops import Box
from zsl.data.folders import has_class_folders, locate, part_of, split_folders
from zsl.data.sheets.grid import read_text, text_of
from zsl.data.source import Source
from zsl.names import listing
from zsl.options import InMemory

MAX_BYTES = 10**9
KEYS = ("images", "annotations", "categories")
MAX_NAME = 50  # characters of a photo's name in its crops' ids, which are the names of files


def accepts(given: Path | InMemory) -> bool:
    return isinstance(given, Path) and bool(_files(given))


def read_source(given: Path, encoding: str | None = None) -> Source:
    boxes: dict[str, Box] = {}
    warnings: list[str] = []
    labels, test = {}, set()
    for file in _files(given):
        parts = [part_of(name) for name in (file.parent.name, file.stem, file.stem.rpartition("_")[2])]
        is_test = given.is_dir() and "test" in parts[file.parent == given :]
        try:
            found = _boxes(file, _content(file, encoding), warnings)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            problem = f"an entry lacks {error}" if isinstance(error, KeyError) else error
            raise ZslError(f"{file} is not a whole COCO file ({problem}). Export it again.") from error
        for number, label, box in found:
            name = re.sub(r"^\W|[/\\\0]", "_", f"{box.photo.name[-MAX_NAME:]}#{number[:MAX_NAME]}")
            id = next(id for n in range(len(boxes) + 1) if (id := f"{name}{f'-{n + 1}' if n else ''}.png") not in boxes)
            boxes[id], labels[id] = box, label
            test |= {id} if is_test else set()
    if not boxes:
        raise ZslError(f"{given} has no box with a photo. {' '.join(warnings) or 'Export it with its annotations.'}")
    return Source(given, boxes=boxes, labels=labels, test_ids=frozenset(test), warnings=warnings)


def _files(given: Path) -> list[Path]:
    if not given.is_dir():
        return [given] if given.suffix.lower() == ".json" and _is_coco(given) else []
    folders = [given, given / "annotations", *(given / name for name in split_folders(given))]
    files = [file for folder in folders for file in sorted(folder.glob("*.json"))]
    files = [] if not files or has_class_folders(given) else list(filter(_is_coco, files))
    return [file for file in files if file.name.startswith("instances")] or files


def _is_coco(path: Path) -> bool:
    if not path.is_file() or not path.stat().st_size or path.name.startswith("."):
        return False
    if path.stat().st_size > MAX_BYTES:
        raise ZslError(f"{path} has more than {MAX_BYTES:,} bytes, the limit for a COCO file. Export a part of it.")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return all(content.find(f'"{key}"'.encode()) >= 0 for key in ("images", "file_name"))


def _content(path: Path, encoding: str | None) -> dict[str, Any]:
    def without_outline(entry: dict[str, Any]) -> dict[str, Any]:
        outline = entry.pop("segmentation", None)  # Most of the file, and needed only where there is no box.
        if outline and isinstance(outline, list) and not entry.get("bbox"):
            xs, ys = ([value for polygon in outline for value in polygon[axis::2]] for axis in (0, 1))
            entry["bbox"] = [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
        return entry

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


def _boxes(path: Path, content: dict[str, Any], warnings: list[str]) -> list[tuple[str, str, Box]]:
    """Each annotation's number, label and box."""
    images = {_id(image["id"]): image for image in content["images"]}
    names = {_id(category["id"]): _id(category["name"]) for category in content["categories"]}
    if len(images) < len(content["images"]) or len(names) < len(content["categories"]):
        raise ValueError("two images or two categories have one id")
    paths = locate([str(image["file_name"]) for image in images.values()], path)
    found, lost, unusable = [], set(), []
    for position, annotation in enumerate(content["annotations"], start=1):
        number = _id(annotation.get("id", position))
        image, label = images.get(_id(annotation["image_id"])), names.get(_id(annotation["category_id"]))
        if image is None or label is None:
            raise ValueError(f"annotation {number} names an image or category that it does not list")
        left, top, width, height = map(float, annotation.get("bbox") or (0, 0, 1, 1))
        area = (left, top, width, height) if annotation.get("bbox") else None
        sides = float(image.get("width") or 0), float(image.get("height") or 0)
        if str(image["file_name"]) not in paths:
            lost.add(str(image["file_name"]))
        elif annotation.get("iscrowd") or not (width > 0 and height > 0 and math.isfinite(left + top + width + height)):
            unusable.append(number)
        else:
            size = sides if min(sides) >= 1 and math.isfinite(sum(sides)) else None
            found.append((number, label, Box(paths[str(image["file_name"])], area, size)))
    if (areas := [box.area for *_, box in found if box.area]) and max(map(max, areas)) <= 1:
        raise ZslError(f"{path}: the boxes are shares of the photo. Export them in pixels: left, top, width, height.")
    if lost:
        warnings.append(
            f"{path}: there is no photo {listing(sorted(lost))}. Put the photos beside the file, or in images/."
        )
    if unusable:
        warnings.append(f"{path}: the annotations {listing(unusable)} are left out, as crowds or empty boxes.")
    return found
