"""`--sort`: a folder for each class, with copies of its photos or links to them."""

import filecmp
import hashlib
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pyarrow as pa

from features.errors import ZslError
from features.files import locked, read_json, replacing, write_json
from features.photos import is_hidden
from zsl.names import name_key
from zsl.storage.tables import write_table

FORMAT_VERSION = 1
MANIFEST, LISTING = ".sorted.json", "sorted.csv"
MAX_BYTES = 150  # of a name
RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # by Windows


class Sorted(NamedTuple):
    id: str
    file: str
    class_name: str
    is_unknown: bool  # as opposed to a class of that name
    checked: bool


def sort_photos(folder: Path, photos: Iterable[Sorted], link: bool) -> None:
    """An earlier call's copy of one of these photos goes if its class has changed, unless someone has changed it."""
    photos = list(photos)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / ".lock"):
        manifest, earlier = folder / MANIFEST, dict[str, str]()
        if manifest.exists():
            earlier = read_json(manifest, FORMAT_VERSION, "Delete it.", lambda content: dict(content["files"]))
        elif (folder / LISTING).exists():
            raise ZslError(f"{folder} holds {LISTING}, which `--sort` did not write. Give it another folder.")
        names, places, written = _folder_names(photos), [], dict[str, str]()
        try:
            for each in photos:
                parts = [_safe(part) for part in PurePosixPath(each.id).parts if part not in ("/", "..")]
                target = _place(
                    folder, folder.joinpath(names[each.class_name, each.is_unknown], *parts), Path(each.file), written
                )
                places.append(target.relative_to(folder).as_posix())
                if not target.exists() or places[-1] in earlier:
                    written[places[-1]] = each.file
                if not target.exists():
                    _put(Path(each.file), target, link)
            asked = {each.file for each in photos}
            _remove_stale(
                folder, {name: earlier.pop(name) for name in earlier.keys() - written.keys() if earlier[name] in asked}
            )
        finally:
            write_json(manifest, {"format_version": FORMAT_VERSION, "files": earlier | written})
        columns = {title: [getattr(each, title) for each in photos] for title in ("id", "class_name", "checked")}
        write_table(folder / LISTING, pa.table(columns | {"file": places}))


def _folder_names(photos: list[Sorted]) -> dict[tuple[str, bool], str]:
    """A name that had to be changed, or that clashes, ends in a digest of itself."""
    names, taken = {}, {name_key(LISTING), *("unknown" for each in photos if each.is_unknown)}
    for name, is_unknown in sorted({(each.class_name, each.is_unknown) for each in photos}):
        is_free = is_unknown or (_safe(name) == name and name_key(name) not in taken)
        names[name, is_unknown] = (
            name if is_free else f"{_safe(name)} ({hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]})"
        )
        taken.add(name_key(name))
    return names


def _safe(name: str) -> str:
    """One visible part of a path, on any system."""
    stem, ending = os.path.splitext(re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", name).rstrip(" ."))  # noqa: PTH122
    safe = stem.encode(errors="replace")[:MAX_BYTES].decode(errors="ignore") + ending[:10]
    return f"_{safe}" if not safe or is_hidden(safe) or RESERVED.fullmatch(safe) else safe


def _place(folder: Path, wanted: Path, source: Path, written: dict[str, str]) -> Path:
    """A name that is free, or that has this photo already."""
    if not wanted.parent.resolve().is_relative_to(folder.resolve()):
        raise ZslError(
            f"{wanted.parent} leads outside {folder} by a link. Remove the link, or sort into another folder."
        )
    targets = (wanted.with_stem(f"{wanted.stem} ({number})") if number > 1 else wanted for number in count(1))
    return next(
        each
        for each in targets
        if written.get(each.relative_to(folder).as_posix(), str(source)) == str(source)
        and (not os.path.lexists(each) or (each.is_file() and filecmp.cmp(source, each, shallow=False)))
    )


def _put(source: Path, target: Path, link: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if link:
        target.symlink_to(source.resolve())
    else:
        with replacing(target) as partial:
            shutil.copy2(source, partial)


def _remove_stale(folder: Path, stale: dict[str, str]) -> None:
    for name, source in stale.items():
        copy = folder / name
        with suppress(OSError):
            is_own = copy.parent.resolve().is_relative_to(folder.resolve()) and not (
                copy.samefile(source) and not copy.is_symlink()
            )
            if is_own and filecmp.cmp(source, copy, shallow=False):
                copy.unlink()
                for parent in Path(name).parents[:-1]:
                    (folder / parent).rmdir()  # once it is empty
