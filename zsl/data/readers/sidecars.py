"""A file of boxes for each photo: YOLO's text files, with a list of the classes' names, or Pascal VOC's XML."""

import re
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree import ElementTree

import yaml

from features.errors import ZslError
from features.photos import find_photos
from zsl.data.crops import Box
from zsl.data.folders import TOOLS, has_class_folders, is_derived, is_tools, part_of
from zsl.data.readers.annotations import SHARES, Annotation, bounds, rotated, source_of
from zsl.data.sheets.grid import PADDING, read_text
from zsl.data.source import Source
from zsl.names import listing, name_key

YAML, NAME_LISTS = (".yaml", ".yml"), (".names", ".labels", "classes.txt", "labels.txt")
SIGNS = {".xml": rb"<annotation[\s>]", ".txt": rb"\A\W*\d[\d.]*([\s,;]+-?\.?\d[\d.e-]*){4}"}  # in a file's first bytes
CORNERS = ("xmin", "ymin", "xmax", "ymax")
N_PROBES, HEAD = 100, 1000
MAX_SHARE = 1.5  # The corners of a turned box may lie outside the photo.


def read_source(given: Path, encoding: str | None = None) -> Source | None:
    root = given
    if given.is_file() and given.suffix.lower() in YAML:
        root = next(filter(Path.is_dir, [given.parent / str(_settings(given, encoding).get("path")), given.parent]))
    files = sorted(root / each.id for each in find_photos(root, (*SIGNS, *YAML, *NAME_LISTS))) if root.is_dir() else []
    xml, texts = ([file for file in files if file.suffix.lower() == ending] for ending in SIGNS)
    if not ((is_voc := root == given and _hold_boxes(xml)) or _hold_boxes(texts)):
        return None
    photos = [root / each.id for each in find_photos(root) if not any(map(is_derived, each.id.split("/")[:-1]))]
    photo_of = _paired(xml if is_voc else texts, photos)
    folders = {file.parent for file in photo_of}
    own = xml if is_voc else [file for file in texts if file.parent in folders or is_derived(file.parent.name)]
    if not (settings := {} if is_voc else _with_names(given, files, encoding)) and not is_voc:
        if has_class_folders(root) or not _hold_boxes(own):
            return None
        raise ZslError(f"{root} has YOLO's boxes, but not their classes' names. Add its data.yaml or classes.txt.")
    own = [file for file in own if file in photo_of or _hold_boxes([file])] if _hold_boxes(own) else []
    boxes = {file: dict.fromkeys(_voc(file, encoding) if is_voc else _yolo(file, settings, encoding)) for file in own}
    named = [box.photo for file in own if is_voc and file not in photo_of for _, box in boxes[file]]
    renamed = _paired(named, list(set(photos) - set(photo_of.values())))
    found, test = [], _for_testing(root, photos, texts, settings, encoding)
    for file in own:
        for number, (label, box) in enumerate(boxes[file], start=1):
            photo = photo_of.get(file) or renamed.get(box.photo)
            box = box._replace(photo=photo or Path(file.stem))
            found.append(Annotation(f"{file.name}#{number}", str(number), label, box, bool(photo), photo in test))
    bare = sorted(photo.name for photo in set(photos) - {each.box.photo for each in found})
    warnings = [f"{given}: left out for want of a box: {listing(bare)}."] if bare else []
    return source_of(given, found, warnings, "Name each photo as its file of boxes is named.") if own else None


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


def _for_testing(
    root: Path, photos: list[Path], texts: list[Path], settings: dict[str, Any], encoding: str | None
) -> set[Path]:
    """By their folder, by a list named test.txt, or by `test` in data.yaml unless that is trained on too."""
    place = str(settings.get("test", "")).strip("./") * (settings.get("test") != settings.get("train")) or "test.txt"
    lists = (read_text(file, encoding) for file in texts if file.name == Path(place).name)
    listed = {_key(Path(line.strip().replace("\\", "/")))[-2:] for each in lists for line in each.splitlines()}
    test = {photo for photo in photos if not listed.isdisjoint([_key(photo)[-2:], (photo.stem,)])}
    below = {photo: photo.relative_to(root) for photo in photos}
    return test | {photo for photo, id in below.items() if "test" in map(part_of, id.parts) or id.is_relative_to(place)}


def _with_names(given: Path, files: list[Path], encoding: str | None) -> dict[str, Any]:
    """The content of data.yaml, or else of a list such as classes.txt. Empty if there is neither."""
    for endings in (YAML, NAME_LISTS):
        own = (file for file in ([given] * given.is_file() or files) if file.name.lower().endswith(endings))
        if found := {file: each for file in own if "names" in (each := _settings(file, encoding))}:
            if len({str(each["names"]) for each in found.values()}) > 1:
                raise ZslError(f"{listing(map(str, found))} name other classes. Give one data.yaml or folder as DATA.")
            names = (first := next(iter(found.values())))["names"]
            return first | {"names": {str(n): x for n, x in enumerate(names)} if isinstance(names, list) else names}
    return {}


def _settings(file: Path, encoding: str | None) -> dict[str, Any]:
    if file.suffix.lower() not in YAML:
        return {"names": [line.strip(PADDING) for line in read_text(file, encoding).strip(PADDING).splitlines()]}
    try:
        content = yaml.load(read_text(file, encoding), yaml.BaseLoader)  # It leaves "no" and "007" as text.
    except yaml.YAMLError as error:
        place = "".join(re.findall(r", line \d+", str(error))[-1:])
        raise ZslError(f"{file}{place} is not YAML. Mend it, as in: names: [Wren, Robin]") from error
    return content if isinstance(content, dict) and isinstance(content.get("names", []), list | dict) else {}


def _yolo(file: Path, settings: dict[str, Any], encoding: str | None) -> Iterator[tuple[str, Box]]:
    """A box may be followed by a confidence, a track or key points. A polygon or a turned box gives its bounds."""
    for number, line in enumerate(read_text(file, encoding).splitlines(), start=1):
        if not (words := line.strip(PADDING).split()):
            continue
        try:
            kind, *values = map(float, words[:5] if "kpt_shape" in settings or len(words) == 6 else words)
            x, y, width, height, *more = values
            if len(more) % 2 or not max(map(abs, values)) < MAX_SHARE:
                raise ValueError(line)
        except ValueError as error:
            raise ZslError(
                f"{file}, line {number} is no box or polygon of YOLO's. Write the class's number, then the centre, "
                "width and height as shares of the photo: 0 0.5 0.5 0.2 0.3"
            ) from error
        if not ((name := settings["names"].get(f"{kind:g}")) and isinstance(name, str)):
            raise ZslError(f"{file}, line {number}: class {kind:g} has no name. Add it; the names count from 0.")
        yield name, Box(file, bounds(values) if more else (x - width / 2, y - height / 2, width, height), SHARES)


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
