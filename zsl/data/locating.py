"""Finding the photos that a table or a COCO file names."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from urllib.parse import unquote

from features.photos import ENDINGS, is_hidden
from features.video import ENDINGS as VIDEO_ENDINGS
from zsl.data.folders import is_derived, is_tools, part_of, subfolders
from zsl.data.sheets.naming import title_key
from zsl.names import name_key

N_PROBES = 50
UPLOADED = re.compile(r"^[\da-f]{8}-")  # what Label Studio puts before the name of a photo that is uploaded to it
ORIGINALS = (*ENDINGS, ".cr2", ".cr3", ".nef", ".arw", ".dng", ".raf", ".orf", ".rw2", ".dcm", ".ppm", ".pgm")

Parts = tuple[str, ...]
Fits = list[Sequence[Path]]  # the photos that each row of a table may mean


def is_photo(name: str) -> bool:
    return name.lower().endswith(ENDINGS)


def stem_of(name: str) -> str:
    """Return a name without the ending of a photo, or of a file that photos are converted from."""
    return name.rpartition(".")[0] if name.lower().endswith(ORIGINALS) else name


def parts_of(path: str) -> Parts:
    """Return the keys of a path's parts. It may have backslashes, or be a URL."""
    if "://" in path or "?d=" in path:
        path = unquote(path if is_photo(path) else path.partition("?")[0])
    return tuple(name_key(part) for part in path.replace("\\", "/").split("/") if part not in ("", ".", ".."))


_folder_parts = lru_cache(maxsize=2**14)(parts_of)


def _folder_of(photo: Path) -> str:
    return str(photo).rpartition(os.sep)[0]


def _folders_of(photo: Path) -> Parts:
    return _folder_parts(_folder_of(photo))


def lies_in(photo: Path, folder: str) -> bool:
    """Return whether the photo lies in or below a folder, whose path may begin on another machine."""
    return _is_within(_folder_of(photo), folder)


def _is_within(inner: str, folder: str) -> bool:
    own, wanted = _folder_parts(inner), _folder_parts(folder)
    if folder.startswith(("/", "\\")) or folder[1:2] == ":":
        wanted = wanted[next((at for at, part in enumerate(wanted) if part in own), 0) :]
    return any(own[at : at + len(wanted)] == wanted for at in range(len(own)))


def shared(fits: Fits) -> dict[int, Sequence[Path]]:
    """Return the distinct lists of photos by their identity. Rows of one name share one, and it may be long."""
    return {id(photos): photos for photos in fits}


def in_folders(fits: Fits, cells: Sequence[str]) -> Fits:
    """Return each row's photos that lie in the folder of its cell, without trying every photo for every row."""
    by_folder = {key: {_folder_of(photo): photo for photo in photos} for key, photos in shared(fits).items()}
    holders = defaultdict(set)
    for folder in {folder for own in by_folder.values() for folder in own}:
        for part in _folder_parts(folder):
            holders[part].add(folder)

    @cache
    def folders(cell: str) -> set[str]:
        return {each for each in holders.get(_folder_parts(cell)[-1], ()) if _is_within(each, cell)}

    @cache
    def kept(key: int, cell: str) -> list[Path]:
        return [by_folder[key][folder] for folder in sorted(by_folder[key].keys() & folders(cell))]

    return [kept(id(own), cell) if _folder_parts(cell) else own for own, cell in zip(fits, cells, strict=True)]


class Finder:
    """The photos in and below some folders, which are listed only if a name is no path from its own file's folder."""

    def __init__(self, *roots: Path, takes_videos: bool = False) -> None:
        self.roots, self._endings = roots, ENDINGS + VIDEO_ENDINGS * takes_videos
        self._listings: dict[str, dict[str, str]] = {}

    @staticmethod
    def beside(file: Path, takes_videos: bool = False) -> "Finder":
        """Return a finder for a file's folder and neighbours such as ../images, or for all those of annotations/."""
        home, hint = file.parent, file.stem.rpartition("_")[2]
        if is_derived(home.name) or name_key(home.name) in ("meta", "metadata"):
            return Finder(home.parent, takes_videos=takes_videos)
        near = (each for each in subfolders(home.parent) if each.name == hint or is_tools(each.name))
        return Finder(home, *(each for each in near if each != home), takes_videos=takes_videos)

    @cached_property
    def by_name(self) -> dict[str, list[Path]]:
        """By the key of a photo's name, with and without its ending."""
        found = defaultdict(list)
        for folder, names in (each for root in self.roots for each in _walk(root, frozenset(), self._endings)):
            paths = {name: folder / name for name in names}
            for key, name in _by_key(names).items():
                found[key].append(paths[name])
        return dict(found)

    @cached_property
    def _by_parent(self) -> dict[tuple[str, str], list[Path]]:
        """The photos whose names recur, by their folder's name too."""
        found = defaultdict(list)
        for key, photos in self.by_name.items():
            for photo in photos if photos[1:] else ():
                found["".join(_folders_of(photo)[-1:]), key].append(photo)
        return dict(found)

    @cached_property
    def folder_names(self) -> set[str]:
        folders = {_folder_of(photo) for photos in self.by_name.values() for photo in photos}
        return {part for folder in folders for part in _folder_parts(folder)[self._depth :]}

    def count(self) -> int:
        return sum(len(photos) for key, photos in self.by_name.items() if key.endswith(self._endings))

    def is_at(self, home: Path, name: str) -> Path | None:
        """Return the photo of which `name` is the path from `home`, but for its letter case and ending."""
        above, _, file = name.replace("\\", "/").rpartition("/")
        folder = os.path.normpath(os.path.join(home, above))  # noqa: PTH118, as pathlib takes ten times as long
        if folder not in self._listings:
            names = _listed(Path(folder), self._endings)[1]
            self._listings[folder] = _by_key(names) | dict(zip(names, names, strict=True))
        found = self._listings[folder].get(file) or self._listings[folder].get(name_key(file))
        return Path(folder, found) if found else None

    def has(self, home: Path, name: str) -> bool:
        return bool(name and (self.is_at(home, name) or self.fitting(name) or self.fitting(stem_of(name))))

    def fits(self, file: Path, names: Collection[str], has_folders: bool = False) -> dict[str, list[Path]]:
        """Return the photos that each of a file's names may mean. With `has_folders`, a bare name may lie anywhere.

        Only if no name fits are the photos taken to be converted, and found by their stems.
        """
        fits = self._fits(file, names, has_folders)
        if any(fits.values()):
            return fits
        by_stem = self._fits(file, dict.fromkeys(map(stem_of, names)), has_folders)
        return {name: by_stem[stem_of(name)] for name in names}

    def _fits(self, file: Path, names: Collection[str], has_folders: bool) -> dict[str, list[Path]]:
        probes = [name for name in names if name][:: max(1, len(names) // N_PROBES)]
        found = [name for name in probes if self.is_at(file.parent, name)]
        are_paths = 2 * sum("/" in name for name in found) > len(probes)
        if are_paths or (len(found) == len(probes) and not has_folders):
            return {name: list(filter(None, [self.is_at(file.parent, name)])) for name in names}
        exact = {name: self.is_at(file.parent, name) for name in names if not has_folders or parts_of(name)[1:]}
        fits = {name: [photo] if (photo := exact.get(name)) else self.fitting(name) for name in names}
        # If some paths fit further up than others, those others are of folders that are not at hand.
        gaps = {name: self._gap(name, photos[0]) for name, photos in fits.items() if photos and parts_of(name)[1:]}
        least = min((gap for gap, n_shared in gaps.values() if n_shared), default=math.inf)
        return fits | {name: [] for name, (gap, _) in gaps.items() if gap > least}

    def _gap(self, name: str, photo: Path) -> tuple[int, int]:
        """Return in how many folders a path and a photo's own differ, and in how many they agree."""
        folders, own = parts_of(name)[:-1], _folders_of(photo)
        n_shared = _n_shared(folders, own)
        return max(0, len(own) - self._depth - n_shared) * (n_shared < len(folders)), n_shared

    def fitting(self, name: str) -> list[Path]:
        """Return the photos whose paths end most as `name` does. Masks count only if nothing else fits."""
        *folders, last = parts_of(name) or ("",)
        if "upload" in folders and last not in self.by_name:
            folders, last = [], UPLOADED.sub("", last)
        by_fit = defaultdict(list)
        for photo in self._by_parent.get(("".join(folders[-1:]), last)) or self.by_name.get(last, []):
            own = _folders_of(photo)
            n_shared = _n_shared(folders, own)
            other = folders[-1 - n_shared] if n_shared < len(folders) else ""
            # Cameras number their photos alike: north/1.jpg is not south/1.jpg, if there is a folder north.
            if other in own or other not in self.folder_names or is_tools(other) or self._is_root(own, n_shared):
                by_fit[n_shared, not any(map(is_derived, own[self._depth :]))].append(photo)
        return by_fit[max(by_fit)] if by_fit else []

    @cached_property
    def _depth(self) -> int:
        return len(parts_of(os.path.commonpath(self.roots)))

    def _is_root(self, folders: Parts, n_shared: int) -> bool:
        return n_shared > 0 and len(folders) - n_shared <= self._depth


def nearest(file: Path, photos: list[Path]) -> list[Path]:
    """Return those of several photos that lie in the file's own folder, or else in the part that it is named after."""
    hint = name_key(file.stem.rpartition("_")[2])
    part = next(filter(None, map(part_of, [file.stem, *title_key(file.stem).split()])), None)
    tests = (
        lambda photo: photo.parent == file.parent,
        lambda photo: photo.is_relative_to(file.parent),
        lambda photo: not {name_key(file.stem), hint}.isdisjoint(_folders_of(photo)[-2:]),
        lambda photo: part is not None and part in map(part_of, photo.parent.parts[-2:]),
    )
    for test in tests:
        if len(photos) > 1:
            photos = list(filter(test, photos)) or photos
    return photos


def _n_shared(first: Sequence[str], second: Sequence[str]) -> int:
    """Return in how many of their last parts two paths agree."""
    pairs = zip(reversed(first), reversed(second), strict=False)
    return next((at for at, (a, b) in enumerate(pairs) if a != b), min(len(first), len(second)))


def _by_key(names: list[str]) -> dict[str, str]:
    """Of a.jpg and a.png, the stem stands for the first."""
    stems = {name_key(name.rpartition(".")[0]): name for name in reversed(names)}
    return stems | {name_key(name): name for name in names}


def _listed(folder: Path, endings: tuple[str, ...]) -> tuple[list[Path], list[str]]:
    """Return a folder's folders and its photos' names. One that cannot be listed has none."""
    try:
        with os.scandir(folder) as entries:
            shown = sorted((each.name, each.is_dir()) for each in entries if not is_hidden(each.name))
    except (OSError, ValueError):
        return [], []
    names = [name for name, is_dir in shown if name.lower().endswith(endings) and not is_dir]
    return [folder / name for name, is_dir in shown if is_dir], names


def _walk(folder: Path, ancestors: frozenset[Path], endings: tuple[str, ...]) -> Iterator[tuple[Path, list[str]]]:
    if (real := folder.resolve()) not in ancestors:
        below, names = _listed(folder, endings)
        yield folder, names
        for each in below:
            yield from _walk(each, ancestors | {real}, endings)
