"""A file of boxes for each photo: YOLO's text files, with a list of the classes' names, or Pascal VOC's XML."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from features.errors import ZslError
from features.photos import find_photos
from zsl.data.choices import NO_CHOICES, Choices
from zsl.data.crops import Box
from zsl.data.folders import TOOLS, has_class_folders, is_derived, is_tools, part_of
from zsl.data.locating import Finder
from zsl.data.readers import yolo
from zsl.data.readers.annotations import Annotation, rotated, source_of
from zsl.data.sheets.grid import read_text
from zsl.data.source import Source
from zsl.names import listing, name_key

LISTS = (*yolo.YAML, *yolo.NOTES, *yolo.NAME_LISTS)
SIGNS = {".xml": rb"<annotation[\s>]", ".txt": rb"\A\W*\d[\d.]*([\s,;]+-?\.?\d[\d.e-]*){4}"}  # in a file's first bytes
CORNERS = ("xmin", "ymin", "xmax", "ymax")
N_PROBES, HEAD = 100, 1000


def read_source(given: Path, choices: Choices = NO_CHOICES) -> Source | None:
    root, encoding = given, choices.encoding
    if given.is_file() and given.suffix.lower() in yolo.YAML:
        below = str(yolo.settings_in(given, encoding).get("path"))
        root = (given.parent / below).resolve() if os.path.isdir(given.parent / below) else given.parent  # noqa: PTH112
    files = sorted(root / each.id for each in find_photos(root, (*SIGNS, *LISTS))) if root.is_dir() else []
    xml, texts = ([file for file in files if file.suffix.lower() == ending] for ending in SIGNS)
    if not ((is_voc := root == given and _hold_boxes(xml)) or _hold_boxes(texts)):
        return None
    photos = [root / each.id for each in find_photos(root) if not any(map(is_derived, each.id.split("/")[:-1]))]
    photo_of = _paired(xml if is_voc else texts, photos)
    folders = {file.parent for file in photo_of}
    own = xml if is_voc else [file for file in texts if file.parent in folders or is_derived(file.parent.name)]
    settings = {} if is_voc else yolo.with_names([given] if given.is_file() else files, encoding)
    if not settings and not is_voc:
        if has_class_folders(root) or not _hold_boxes(own):
            return None
        raise ZslError(f"{root} has YOLO's boxes, but not their classes' names. Add its data.yaml or classes.txt.")
    if not (own := [file for file in own if file in photo_of or _hold_boxes([file])] if _hold_boxes(own) else []):
        return None
    test, unlisted = _parts(root, photos, texts, settings, encoding)
    kept = [file for file in own if photo_of.get(file) not in unlisted]
    boxes = {file: list(_voc(file, encoding)) for file in own} if is_voc else yolo.boxes_in(kept, settings, encoding)
    named = [box.photo for file in own if is_voc and file not in photo_of for _, box in boxes[file]]
    renamed, found = _paired(named, list(set(photos) - set(photo_of.values()))), []
    for file in kept:
        for number, (label, box) in enumerate(dict.fromkeys(boxes[file]), start=1):
            photo = photo_of.get(file) or renamed.get(box.photo)
            box = box._replace(photo=photo or Path(file.stem))
            found.append(Annotation(f"{file.name}#{number}", str(number), label, box, bool(photo), photo in test))
    left_out = {
        "for want of a box": sorted(photo.name for photo in set(photos) - unlisted - {e.box.photo for e in found}),
        "as data.yaml does not list them": sorted(photo.relative_to(root).as_posix() for photo in unlisted),
    }
    warnings = [f"{given}: left out {why}: {listing(names)}." for why, names in left_out.items() if names]
    lists = (file for file in files if file.name.lower().endswith(LISTS) or file.parent.parent.name == "ImageSets")
    origin = "the boxes of Pascal VOC's files" if is_voc else f"YOLO's boxes, named by {settings['file']}"
    source = Source(given, origin=origin, used=frozenset({*own, *lists}), warnings=warnings, choices=choices)
    return source_of(source, found, "Name each photo as its file of boxes is named.")


def _hold_boxes(files: list[Path]) -> bool:
    filled = [file for file in files if file.is_file() and file.stat().st_size]
    for file in filled[:: 1 + len(filled) // N_PROBES]:
        with file.open("rb") as content:
            if re.search(SIGNS[file.suffix.lower()], content.read(HEAD).replace(b"\0", b"")):
                return True
    return False


def _key(path: Path) -> tuple[str, ...]:
    """Equal for images/train/a.jpg and labels/train/a.txt, or JPEGImages/a.jpg and Annotations/a.xml."""
    folders = (re.sub(TOOLS, "", name_key(name)).strip(" -") if is_tools(name) else name for name in path.parent.parts)
    return *filter(None, folders), path.stem


def _paired(files: list[Path], photos: list[Path]) -> dict[Path, Path]:
    """Each file's photo lies in the matching folder or, if no folder matches, is the only one of that name."""
    for key in (_key, attrgetter("stem")):
        counts, by_key = Counter(keys := list(map(key, photos))), dict(zip(keys, photos, strict=True))
        if found := {file: by_key[key(file)] for file in files if counts[key(file)] == 1}:
            break
    return found


def _parts(
    root: Path, photos: list[Path], texts: list[Path], settings: yolo.Settings, encoding: str | None
) -> tuple[set[Path], set[Path]]:
    """Return the photos that are for testing, and those that are in none of the parts that data.yaml names.

    They are for testing by their folder, by a list named test.txt, or by data.yaml, unless that trains on them too.
    """
    parts, finder = yolo.parts_in(settings, root, photos, encoding), Finder(root)
    lists = [] if "test" in parts else [file for file in texts if file.name == "test.txt"]
    test = {photo for file in lists for photo in yolo.listed_in(file, finder, encoding)}
    test |= {photo for photo in photos if "test" in map(part_of, photo.relative_to(root).parts)}
    listed = {photo for own in parts.values() for photo in own or ()}
    is_whole = "train" in parts and all(own for part, own in parts.items() if part != "test")
    test = (test | (parts.get("test") or set())) - (parts.get("train") or set()).intersection(parts.get("test") or ())
    return test, set(photos) - listed - test if is_whole else set()


def _voc(file: Path, encoding: str | None) -> Iterator[tuple[str, Box]]:
    """Pixels count from 1, and both corners belong to the box."""
    try:
        content = ElementTree.fromstring(read_text(file, encoding) if encoding else file.read_bytes())
        sides = float(content.findtext("size/width") or 0), float(content.findtext("size/height") or 0)
        photo = file.parent / PureWindowsPath(content.findtext("filename", "").strip()).name
        for each in content.findall("object"):
            left, top, right, bottom = (float(each.findtext(f"bndbox/{tag}") or "nan") for tag in CORNERS)
            if not ((name := each.findtext("name", "").strip()) and left + top + right + bottom > len(CORNERS)):
                raise ValueError("an object lacks its name, or a bndbox in pixels")
            turn = float(each.findtext("attributes/attribute[name='rotation']/value") or 0)  # as CVAT writes it
            area = rotated((left - 1, top - 1, right - left + 1, bottom - top + 1), turn)
            yield name, Box(photo, area, sides if min(sides) >= 1 else None)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise ZslError(f"{file} is not a whole Pascal VOC file ({error}). Export it again, as UTF-8.") from error
