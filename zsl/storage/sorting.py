"""`--sort`: a folder for each class, with copies of its photos or links to them."""

import hashlib
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pyarrow as pa

from features.errors import ZslError
from features.files import locked, numbered, read_json, replacing, write_json
from features.photos import digest, is_hidden
from features.pictures import picture_key
from zsl.data.frames import Frame, State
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


class Written(NamedTuple):
    """A copy or a link that `--sort` made. A folder that releases up to 0.3 sorted has only the sources."""

    source: str
    digest: str = ""  # of the source's bytes at the time
    picture: str = ""  # its key

    @staticmethod
    def of(file: str) -> "Written":
        return Written(file, digest(Path(file)), picture_key(Path(file)))


def sort_frames(folder: Path, frames: Iterable[Frame], link: bool) -> None:
    """A frame goes to each class that it shows, or else to the folder of its state. One that failed goes nowhere."""
    photos = dict[tuple[str, str, bool], Sorted]()
    for frame in frames:
        for each in frame.answers:
            if each.state.is_sighting or each.state is frame.state:
                key = frame.id, each.name, each.state is State.UNKNOWN
                checked = each.checked or (key in photos and photos[key].checked)
                photos[key] = Sorted(frame.id, frame.file, *key[1:], checked)
    sort_photos(folder, list(photos.values()), link)


def sort_photos(folder: Path, photos: list[Sorted], link: bool) -> None:
    """An earlier call's copy of one of these photos goes if its class has changed, unless someone has changed it.

    Copies are known by their content, so the photos may have moved. The manifest names each one before it is made.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / ".lock"):
        own, names = _read_manifest(folder), _folder_names(photos)
        sources = {file: Written.of(file) for file in {each.file for each in photos}}
        wanted = [
            PurePosixPath(names[each.class_name, each.is_unknown]).joinpath(
                *(_safe(part) for part in PurePosixPath(each.id).parts if part not in ("/", ".."))
            )
            for each in photos
        ]
        _remove_stale(folder, own, [(path, sources[each.file]) for path, each in zip(wanted, photos, strict=True)])
        taken = dict[str, str]()
        places = [_place(folder, path, sources[each.file], taken) for path, each in zip(wanted, photos, strict=True)]
        own |= {name: sources[file] for name, file in taken.items() if name in own or not (folder / name).exists()}
        files, contents = ({name: each[part] for name, each in own.items()} for part in (0, slice(1, None)))
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, "files": files, "contents": contents})
        for name, file in taken.items():
            if not (folder / name).exists():
                _put(Path(file), folder / name, link)
        columns = {title: [getattr(each, title) for each in photos] for title in ("id", "class_name", "checked")}
        write_table(folder / LISTING, pa.table(columns | {"file": places}))


def _read_manifest(folder: Path) -> dict[str, Written]:
    def parse(found: dict[str, Any]) -> dict[str, Written]:
        contents = dict(found.get("contents", {}))
        return {name: Written(source, *contents.get(name, ())) for name, source in dict(found["files"]).items()}

    if (folder / MANIFEST).exists():
        return read_json(folder / MANIFEST, FORMAT_VERSION, "Delete it.", parse)
    if (folder / LISTING).exists():
        raise ZslError(f"{folder} holds {LISTING}, which `--sort` did not write. Give it another folder.")
    return {}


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


def _place(folder: Path, wanted: PurePosixPath, source: Written, taken: dict[str, str]) -> str:
    """Return a name that is free, or that has this photo already, and note it as `taken`."""
    if not _is_inside(folder, wanted):
        raise ZslError(
            f"{folder / wanted.parent} leads outside {folder} by a link. Remove the link, or sort into another folder."
        )
    name = next(
        each
        for each in map(str, numbered(wanted))
        if each not in taken and (not os.path.lexists(folder / each) or _digest(folder / each) == source.digest)
    )
    taken[name] = source.source
    return name


def _is_inside(folder: Path, name: PurePosixPath | str) -> bool:
    return (folder / name).parent.resolve().is_relative_to(folder.resolve())


def _digest(path: Path) -> str:
    return digest(path) if path.is_file() else ""


def _put(source: Path, target: Path, link: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if link:
        target.symlink_to(source.resolve())
    else:
        with replacing(target) as partial:
            shutil.copy2(source, partial)


def _remove_stale(folder: Path, own: dict[str, Written], wanted: list[tuple[PurePosixPath, Written]]) -> None:
    """Remove the unedited copies of these photos that are under another class or out of date, and their dead links."""
    by_digest, classes = {each.digest: each for _, each in wanted}, defaultdict(set)
    sources = {os.path.realpath(each.source) for _, each in wanted}
    for path, each in wanted:
        classes[each.picture].add(path.parts[0])
    for name, then in list(own.items()):
        copy, parts = folder / name, PurePosixPath(name).parts
        if not os.path.lexists(copy):
            del own[name]
            continue
        if not _is_inside(folder, name) or (not copy.is_symlink() and os.path.realpath(copy) in sources):
            continue
        if now := by_digest.get(found := _digest(copy)):
            is_stale = parts[0] not in classes[now.picture]
        else:  # The photo has been given keywords since, or its link leads nowhere.
            is_stale = then.picture in classes and found in ("", then.digest)
        if is_stale:
            with suppress(OSError):
                copy.unlink()
                del own[name]
                for parent in Path(name).parents[:-1]:
                    (folder / parent).rmdir()  # once it is empty
