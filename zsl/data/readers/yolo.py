"""YOLO's lines of boxes, its lists of classes, and the parts of a split that its `data.yaml` names."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from features.errors import ZslError
from zsl.data.crops import Box
from zsl.data.documents import parse_json, parse_yaml
from zsl.data.locating import Finder, nearest
from zsl.data.readers.annotations import SHARES, bounds
from zsl.data.sheets.grid import PADDING, read_text
from zsl.names import listing

YAML, NOTES, NAME_LISTS = (".yaml", ".yml"), ("notes.json",), (".names", ".labels", "classes.txt", "labels.txt")
PARTS = ("train", "val", "validation", "test")
MAX_SHARE = 1.5  # The corners of a turned box may lie outside the photo.

Settings = dict[str, Any]
Lines = list[tuple[int, list[str]]]  # each one's number and words


def with_names(files: list[Path], encoding: str | None) -> Settings:
    """Return the content of data.yaml, or else the names of a list. `file` is where they are from.

    Label Studio numbers its classes as notes.json says, whatever their order in its classes.txt.
    """
    for endings in (YAML, NOTES, NAME_LISTS):
        own = (file for file in files if file.name.lower().endswith(endings))
        if found := {file: each for file in own if "names" in (each := settings_in(file, encoding))}:
            if len({str(each["names"]) for each in found.values()}) > 1:
                raise ZslError(f"{listing(map(str, found))} name other classes. Give one data.yaml or folder as DATA.")
            file, first = next(iter(found.items()))
            names = first["names"]
            numbered = names if isinstance(names, dict) else {str(number): each for number, each in enumerate(names)}
            return first | {"file": file, "names": numbered}
    return {}


def settings_in(file: Path, encoding: str | None) -> Settings:
    text = read_text(file, encoding)
    if file.name.lower().endswith(NOTES):
        notes = parse_json(file, text, "Export it again.")
        try:
            return {"names": {str(each["id"]): each["name"] for each in notes["categories"]}}
        except (LookupError, TypeError):  # notes of something else
            return {}
    if file.suffix.lower() not in YAML:
        return {"names": [line.strip(PADDING) for line in text.strip(PADDING).splitlines()]}
    content = parse_yaml(file, text, "Mend it, as in: names: [Wren, Robin]")
    return content if isinstance(content, dict) and isinstance(content.get("names", []), list | dict) else {}


def parts_in(settings: Settings, root: Path, photos: list[Path], encoding: str | None) -> dict[str, set[Path] | None]:
    """Return the photos of each part that data.yaml names, or None for a part of which a place is not at hand.

    A part is a folder, a text file of paths, or a list of those.
    """
    parts: dict[str, set[Path] | None] = {}
    for part in PARTS:
        given = settings.get(part) or []
        places = [_place(str(each), settings, root) for each in (given if isinstance(given, list) else [given])]
        if given and given not in ("null", "~", "None"):
            found = {photo for place in filter(None, places) for photo in _photos_at(place, root, photos, encoding)}
            parts[part] = found if found and (all(places) or part == "test") else None
    return parts


def _place(given: str, settings: Settings, root: Path) -> Path | None:
    """A path may be from another machine, and Roboflow starts each with ../ though it lies beside data.yaml."""
    home = settings["file"].parent
    bases = [home / str(settings.get("path") or "."), home, root]
    parts = [part for part in PurePosixPath(given.replace("\\", "/")).parts if part not in ("/", "..")]
    tails = (base.joinpath(*parts[start:]) for start in range(len(parts) or 1) for base in bases)
    try:
        return next((path.resolve() for path in tails if path.exists()), None)
    except (OSError, ValueError):  # no path that this system could have
        return None


def _photos_at(place: Path, root: Path, photos: list[Path], encoding: str | None) -> list[Path]:
    if place.is_dir():
        folders = {folder for folder in {photo.parent for photo in photos} if folder.resolve().is_relative_to(place)}
        return [photo for photo in photos if photo.parent in folders]
    return listed_in(place, Finder(root), encoding)


def listed_in(file: Path, finder: Finder, encoding: str | None) -> list[Path]:
    """Return the photos of a text file with a path or a stem on each line."""
    names = [line.strip(PADDING) for line in read_text(file, encoding).splitlines() if line.strip(PADDING)]
    return [photo for photos in finder.fits(file, names).values() for photo in nearest(file, photos)]


def boxes_in(files: list[Path], settings: Settings, encoding: str | None) -> dict[Path, list[tuple[str, Box]]]:
    """Return each file's classes and boxes. A polygon or a turned box gives its bounds.

    A line may end with key points, a confidence and a track's number. Only all the lines together show whether a last
    "1" is a track, or a point at the photo's edge.
    """
    lines = {file: _lines(file, encoding) for file in files}
    long = [words for own in lines.values() for _, words in own if len(words) > 6]
    has_tracks = all(words[-1].isdecimal() and words[-1] != "0" for words in long)
    sizes = {len(words) - 1 - has_tracks for words in long}
    if len(long) > 2 and len(sizes) == 1 and "kpt_shape" not in settings and (n := min(sizes)) > 9 and n % 6 == 1:
        raise ZslError(f"{files[0].parent} seems to hold key points. Add kpt_shape: [{(n - 4) // 3}, 3] to data.yaml.")
    return {file: list(_boxes(file, own, settings, has_tracks)) for file, own in lines.items()}


def _lines(file: Path, encoding: str | None) -> Lines:
    lines = enumerate(read_text(file, encoding).splitlines(), start=1)
    return [(number, words) for number, line in lines if (words := line.strip(PADDING).split())]


def _boxes(file: Path, lines: Lines, settings: Settings, has_tracks: bool) -> Iterator[tuple[str, Box]]:
    for number, words in lines:
        is_tracked = len(words) > 6 and (has_tracks or (words[-1].isdecimal() and words[-1] not in "01"))
        words = words[:5] if "kpt_shape" in settings else words[: len(words) - is_tracked]
        try:
            kind, *values = map(float, words)
            values = values[: len(values) // 2 * 2]  # without a confidence
            x, y, width, height, *more = values
            if not all(abs(value) < MAX_SHARE for value in values):
                raise ValueError(words)
        except ValueError as error:
            raise ZslError(
                f"{file}, line {number} is no box or polygon of YOLO's. Write the class's number, then the centre, "
                "width and height as shares of the photo: 0 0.5 0.5 0.2 0.3"
            ) from error
        if not ((name := settings["names"].get(f"{kind:g}")) and isinstance(name, str)):
            raise ZslError(f"{file}, line {number}: class {kind:g} has no name. Add it; the names count from 0.")
        yield name, Box(file, bounds(values) if more else (x - width / 2, y - height / 2, width, height), SHARES)
