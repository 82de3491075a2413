"""How tools arrange photos: folders for the parts of a split, for classes, and for masks and thumbnails."""

import os
import re
from functools import cache
from pathlib import Path

from features.photos import find_photos, is_hidden
from zsl.names import name_key

PART = re.compile(
    r"(?:[a-z0-9]+[_ -])?(?:(?P<train>train|training)|val|valid|validation|dev|(?P<test>test|testing))"
    r"(?:[_ -]?(?:set|data|dataset|images|\d+))?"
)
# What tools call their own folders. The pictures in a `DERIVED` one are no photos.
DERIVED = r"masks|labels|annotations?|thumbnails?|thumbs|previews|ground[ -]?truth|gt|trimaps|segmentation.*"
TOOLS = rf"{DERIVED}|(jpeg|png)?images?|imgs?|imagesets|voc(devkit)?"
WITH_AFFIXES = r"((train|val|valid|test)[ -])?({})([ -]?(\d+|train|val|valid|test))?"


def part_of(name: str) -> str | None:
    """The part "train", "val" or "test", for a name such as "seg_train", "valid" or "test2017"."""
    match = PART.fullmatch(name.lower())
    return match and (match.lastgroup or "val")


@cache
def is_tools(folder: str, names: str = TOOLS) -> bool:
    return bool(re.fullmatch(WITH_AFFIXES.format(names), name_key(folder)))


def is_derived(folder: str) -> bool:
    return is_tools(folder, DERIVED)


def subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return sorted(Path(each) for each in entries if each.is_dir() and not is_hidden(each.name))
    except OSError:  # Listing the photos says what is wrong.
        return []


def has_photos(folder: Path) -> bool:
    return next(find_photos(folder), None) is not None


def split_folders(root: Path) -> dict[str, bool]:
    """The folders above the classes, and whether each is for testing. A class may be called "train" too."""
    folders = subfolders(root)
    parts = {each.name: part for each in folders if (part := part_of(each.name)) and has_photos(each)}
    if not parts:
        return {}
    has_others = any(has_photos(each) for each in folders if each.name not in parts)
    n_nested = sum(any(map(has_photos, subfolders(root / name))) for name in parts)
    is_split = len(set(parts.values())) > 1 and n_nested > 0 if has_others else True
    is_plain = any(name.lower() == part for name, part in parts.items())  # unlike "freight train" and "steam train"
    return (
        {name: part == "test" for name, part in parts.items()}
        if is_split and (is_plain or len(set(parts.values())) > 1)
        else {}
    )


def has_class_folders(root: Path) -> bool:
    parts = [root / name for name in split_folders(root)] or [root]
    inside = ([each for each in subfolders(part) if not is_tools(each.name)] for part in parts)
    return any(sum(map(has_photos, folders)) > 1 for folders in inside)
