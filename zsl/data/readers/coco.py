"""A COCO file, or a folder with one in each of train/, val/ and test/. Each box is a photo of its category."""

import math
import mmap
import re
from collections import defaultdict
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from features.errors import ZslError
from zsl.data import rules
from zsl.data.choices import NO_CHOICES, Choices
from zsl.data.crops import Area, Box
from zsl.data.documents import parse_json
from zsl.data.folders import has_class_folders, part_of, split_folders
from zsl.data.locating import Finder, nearest
from zsl.data.photo_set import TAKEN
from zsl.data.readers.annotations import SHARES, Annotation, bounds, rotated, source_of
from zsl.data.sheets.grid import read_text, text_of
from zsl.data.source import Source
from zsl.data.times import taken_at
from zsl.names import listing, name_key

MAX_BYTES = 10**9
KEYS = ("images", "annotations", "categories")
ANGLES = ("rotation", "angle")
NO_AREA = (0, 0, 0, 0)
OUTLINED = "had a segmentation"
COLUMNS = ("seq_id", "location", "datetime")  # of an image of COCO Camera Traps


def read_source(given: Path, choices: Choices = NO_CHOICES) -> Source | None:
    found, warnings = list[Annotation](), list[str]()
    if not (files := files_in(given)):
        return None
    for file in files:
        parts = [part_of(name) for name in (file.parent.name, file.stem, file.stem.rpartition("_")[2])]
        is_test = given.is_dir() and "test" in parts[file.parent == given :]
        finder = Finder(given) if given.is_dir() else Finder.beside(file)
        try:
            boxes = _boxes(file, _content(file, choices.encoding), finder, warnings)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            problem = f"an entry lacks {error}" if isinstance(error, KeyError) else error
            raise ZslError(f"{file} is not a whole COCO file ({problem}). Export it again.") from error
        found += (each._replace(is_test=is_test) for each in boxes)
    origin = f"the categories of {listing(map(str, files))}"
    source = Source(given, origin=origin, used=frozenset(_coco_files(given)), warnings=warnings, choices=choices)
    return source_of(source, found, "Put the photos beside the file, or in images/.")


def files_in(given: Path) -> list[Path]:
    """Return the files to read. Beside COCO's instances lie captions and key points of the same photos."""
    files = _coco_files(given)
    return [file for file in files if file.name.startswith("instances")] or files


def _coco_files(given: Path) -> list[Path]:
    if not given.is_dir():
        return [given] if given.suffix.lower() == ".json" and _is_coco(given) else []
    folders = [given, given / "annotations", *(given / name for name in split_folders(given))]
    keys = KEYS if has_class_folders(given) else ()  # Beside those, a file without classes is no fault.
    return [file for folder in folders for file in sorted(folder.glob("*.[jJ][sS][oO][nN]")) if _is_coco(file, *keys)]


def _is_coco(path: Path, *keys: str) -> bool:
    if not path.is_file() or not path.stat().st_size or path.name.startswith("."):
        return False
    if path.stat().st_size > MAX_BYTES:
        raise ZslError(f"{path} has more than {MAX_BYTES:,} bytes, the limit for a COCO file. Export a part of it.")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        needed = ("images", "file_name", "annotations|categories", *keys)
        return all(re.search(rf'"({key})"\s*:'.encode(), content) for key in needed)


def _content(path: Path, encoding: str | None) -> dict[str, Any]:
    def without_outline(entry: dict[str, Any]) -> dict[str, Any]:
        outline = entry.pop("segmentation", None)  # Most of the file, and needed only without an upright box.
        if outline:
            entry[OUTLINED] = True
        if not outline or (len(entry.get("bbox") or ()) == 4 and not any(map(entry.get, ANGLES))):
            return entry
        area = _mask_bounds(outline) if isinstance(outline, dict) else bounds(list(chain(*outline)))
        return entry | {"bbox": area, "attributes": None} | dict.fromkeys(ANGLES)

    content = parse_json(path, read_text(path, encoding), "Export the COCO file again.", object_hook=without_outline)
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
    if not (numbers := annotation.get("bbox") or annotation.get("bbox_relative")):
        return None
    left, top, width, height, *angle = map(float, numbers)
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


def _boxes(path: Path, content: dict[str, Any], finder: Finder, warnings: list[str]) -> list[Annotation]:
    images, names = {_id(image["id"]): image for image in content["images"]}, _names(path, content, warnings)
    if len(images) < len(content["images"]) or len(names) < len(content["categories"]):
        raise ValueError("two images or two categories have one id")
    photos, about = _photos(path, images, finder), content.get("info")
    is_upright = isinstance(about, dict) and about.get("contributor") == "Label Studio"
    columns, found, largest = {id: _columns(image) for id, image in images.items()}, defaultdict(list), 0.0
    for position, annotation in enumerate(content["annotations"], start=1):
        number, id = _id(annotation.get("id", position)), _id(annotation["image_id"])
        image, label = images.get(id), names.get(_id(annotation["category_id"]))
        if image is None or label is None:
            raise ValueError(f"annotation {number} names an image or category that it does not list")
        sides = float(image.get("width") or 0), float(image.get("height") or 0)
        area, size = _area(annotation, number), sides if min(sides) >= 1 and math.isfinite(sum(sides)) else None
        if area and not annotation.get("bbox"):
            size = SHARES
        elif area:
            largest = max(largest, *area)
        # Label Studio draws on the upright photo and gives the stored size, by which it scales polygons alone.
        if area and size and is_upright and annotation.get(OUTLINED):
            area, size = (area[0] / size[0], area[1] / size[1], area[2] / size[0], area[3] / size[1]), SHARES
        box = Box(photos.get(id) or Path(str(image["file_name"])), area, size, is_upright)
        found[id].append(Annotation(number, number, label, box, id in photos, columns=columns[id]))
    if 0 < largest <= 1:
        raise ZslError(f"{path}: the boxes are shares of the photo. Export them in pixels: left, top, width, height.")
    return _without_mixed(path, found, warnings)


def _photos(path: Path, images: dict[str, dict[str, Any]], finder: Finder) -> dict[str, Path]:
    """Return the photos by the images' ids, as far as they are there."""
    names = [str(image["file_name"]) for image in images.values()]
    by_name = finder.fits(path, dict.fromkeys(names), has_folders=len(set(names)) < len(names))
    others = {key: [_id(image.get(key)) for image in images.values()] for key in ("location", "seq_id")}
    settled, _ = rules.one_photo_each([by_name[name] for name in names], others)
    fits = {id: nearest(path, list(photos)) for id, photos in zip(images, settled, strict=True)}
    if id := next((id for id, photos in fits.items() if len(photos) > 1), None):
        raise rules.several_photos(f"{path}, image {id}", images[id]["file_name"], fits[id])
    found, first = {id: photos[0] for id, photos in fits.items() if photos}, dict[Path, str]()
    for id, photo in found.items():
        if (name := images[id]["file_name"]) != (other := first.setdefault(photo, name)):
            raise ZslError(f'{path}: "{other}" and "{name}" both fit {photo}. Put the photos into those folders.')
    return found


def _columns(image: dict[str, Any]) -> dict[str, str]:
    cells = {name_key(key): _id(image[key]) for key in COLUMNS if key in image}
    return cells | ({TAKEN: taken_at(cells["datetime"], cells.get("location", ""))} if "datetime" in cells else {})


def _without_mixed(path: Path, by_image: dict[str, list[Annotation]], warnings: list[str]) -> list[Annotation]:
    """An annotation without a box stands for the whole photo, unless the photo has another class too."""
    kept, mixed = [], []
    for own in by_image.values():
        whole, is_mixed = [each for each in own if not each.box.area], len({each.label for each in own}) > 1
        kept += [each for each in own if each.box.area or (each is whole[0] and not is_mixed)]
        mixed += [own[0].box.photo.name] * (is_mixed and bool(whole))
    if mixed:
        warnings.append(f"{path}: left out as whole photos, as they show several classes: {listing(mixed)}.")
    return kept
