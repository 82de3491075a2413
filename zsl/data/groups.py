"""Which photos belong together, such as a sequence or a site, and so must stay on one side of every fold."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from features.errors import ZslError
from zsl.data.events import folder_of
from zsl.data.folders import part_of
from zsl.data.photo_set import BOX, FOLDER, IN_FRAME, TAKEN, PhotoSet
from zsl.data.rules import GROUP_TITLE as TITLE
from zsl.data.source import Source
from zsl.names import listing, name_key, suggestion
from zsl.sampling import apart

MIN_GROUPS = 5
BURST_GAP = np.timedelta64(60, "s")
PHOTOS_TO_PROBE = 50  # If none of these has a time, the others are not opened.


class Grouping(NamedTuple):
    numbers: np.ndarray  # (n_photo,), −1 for a photo that is by itself
    by: str | None = None  # "column", "folder", "time" or "frame"
    column: str | None = None
    passed_over: str | None = None  # what would have been used, had it left enough groups

    def recorded(self) -> dict[str, Any]:
        n_groups = int(self.numbers.max(initial=-1) + 1)
        return {"by": self.by, "column": self.column, "n_groups": n_groups, "passed_over": self.passed_over}


def check_column(source: Source | None, column: str | None) -> None:
    if column and not (source and name_key(column) in source.columns):
        titles = [title for title in source.columns if title not in ("id", "label", TAKEN)] if source else []
        has = f" It has {listing(titles)}.{suggestion(column, titles)}" if titles else ""
        raise ZslError(
            f'`--group`: {source.path if source else "DATA"} has no column "{column}".{has} It takes a column of a '
            "table of labels or of features. An empty name gives the default."
        )


def check_enough(photos: PhotoSet, column: str | None) -> None:
    """Of all DATA. A split or a rejection may leave too few later, and then the run's notes say so."""
    if column and grouping_of(photos, column).column != column:
        raise ZslError(
            f'`--group`: no class has photos with two values of "{column}", so none could be tested on another '
            "group. Choose a finer column, or leave it out."
        )


def group_columns(source: Source, column: str | None) -> dict[str, dict[str, str]]:
    """The cells, by id, of each column that may hold groups."""
    wanted = (t for t in source.columns if TITLE.fullmatch(t) or t in (name_key(column or ""), TAKEN))
    return {title: source.columns[title]() for title in wanted}


def with_columns(photos: PhotoSet, source: Source, column: str | None) -> PhotoSet:
    found = group_columns(source, column)
    ids = photos.metadata[IN_FRAME] if BOX in photos.metadata else photos.ids
    return photos.knowing({title: [cells.get(id, "") for id in ids] for title, cells in found.items()})


def folders_of(ids: np.ndarray, labels: np.ndarray) -> list[str]:
    """Each photo's folder, with "//" before the part that lies below its class's. Empty if there is no such part."""

    def marked(folder: str, label: str) -> str:
        parts = [part for part in folder.split("/") if not part_of(part)]
        depth = next((at + 1 for at, part in enumerate(parts) if name_key(part) == name_key(label)), 0)
        return f"{'/'.join(parts[:depth])}//{'/'.join(parts[depth:])}" if any(parts[depth:]) else ""

    pairs = [(folder_of(id), label) for id, label in zip(ids, labels, strict=True)]
    found = {pair: marked(*pair) for pair in set(pairs)}
    return [found[pair] for pair in pairs]


def _time_of(file: str) -> str:
    from features.exif import taken

    return f"{found[0].isoformat()} {found[1]}" if file and (found := taken(Path(file))) else ""


def has_times(files: np.ndarray) -> bool:
    return any(map(_time_of, files[:: 1 + len(files) // (PHOTOS_TO_PROBE + 1)]))


def times_of(files: np.ndarray) -> list[str]:
    """The time in ISO form, a space and the camera. Empty where that is not known."""
    return list(map(_time_of, files)) if has_times(files) else [""] * len(files)


def with_exif_times(photos: PhotoSet) -> PhotoSet:
    """Return the photos with the times in their EXIF, where no table has given one."""
    given = photos.metadata.get(TAKEN, np.full(len(photos), "", object))
    found = times_of(np.where(given == "", photos.files, ""))
    return photos.knowing({TAKEN: [own or exif for own, exif in zip(given, found, strict=True)]})


def with_places(photos: PhotoSet) -> PhotoSet:
    """With each one's folder and time."""
    return with_exif_times(photos).knowing({FOLDER: folders_of(photos.ids, photos.labels)})


def grouping_of(photos: PhotoSet, column: str | None) -> Grouping:
    """By `column` or else by the first kind of grouping that leaves enough groups, and of that kind the coarsest."""
    alone = np.full(len(photos), -1)
    if not len(photos) or not (photos.metadata or column):
        return Grouping(alone)
    labels = np.unique(photos.labels, return_inverse=True)[1]
    if column:
        numbers = _numbered(photos.metadata.get(name_key(column), np.full(len(photos), "")))
        if numbers.max() >= 0 and _groups_per_class(numbers, labels).max() > 1:
            return Grouping(numbers, "column", column)
    passed_over = column
    for kind in _candidates(photos, labels):
        kind = [each for each in kind if np.bincount(each.numbers + 1)[1:].max(initial=0) > 1]
        if enough := [each for each in kind if _is_enough(each.numbers, labels)]:
            return min(enough, key=lambda each: each.numbers.max() + (each.numbers < 0).sum())
        passed_over = passed_over or next((each.column or each.by for each in kind), None)
    frames = _numbered(photos.metadata[IN_FRAME]) if IN_FRAME in photos.metadata else alone
    has_several = np.bincount(frames + 1)[1:].max(initial=0) > 1
    return Grouping(frames, "frame", None, passed_over) if has_several else Grouping(alone, passed_over=passed_over)


def _candidates(photos: PhotoSet, labels: np.ndarray) -> Iterator[list[Grouping]]:
    known = photos.metadata
    yield [Grouping(_numbered(known[title]), "column", title) for title in sorted(known) if TITLE.fullmatch(title)]
    if FOLDER in known:
        # A folder's name may be one site's under every class, or mean something else under each.
        paths, at = np.unique(known[FOLDER], return_inverse=True)
        parts = [(above, below.partition("/")[0], below) for above, _, below in (p.partition("//") for p in paths)]
        ways = zip(*((top, below, top and f"{above}/{top}") for above, top, below in parts), strict=True)
        yield [Grouping(_numbered(np.array(way, object)[at]), "folder") for way in (*ways, paths)]
    if TAKEN in known:
        yield [Grouping(_bursts(known[TAKEN], labels), "time")]


def _numbered(values: np.ndarray) -> np.ndarray:
    distinct, at = np.unique(values, return_inverse=True)
    numbers = np.unique(["", *map(name_key, distinct)], return_inverse=True)[1]
    return numbers[1:][at] - 1


def _bursts(taken: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Photos of one class and one camera that follow each other closely."""
    numbers, rows = np.full(len(taken), -1), np.flatnonzero(taken != "")
    times = np.array([each[:19] for each in taken[rows]], "datetime64[s]")
    series = _numbered(np.array([f"{labels[row]}{taken[row][19:]}" for row in rows], object))
    order = np.lexsort((times, series))
    starts = (np.diff(series[order]) != 0) | (np.diff(times[order]) > BURST_GAP)
    numbers[rows[order]] = np.r_[0, starts.cumsum()][: len(rows)]
    return numbers


def _groups_per_class(numbers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.bincount(np.unique(np.stack([labels, apart(numbers)]), axis=1)[0])


def _is_enough(numbers: np.ndarray, labels: np.ndarray) -> bool:
    """A class is tested only if it has two groups. So a column such as a family is passed over."""
    return len(np.unique(apart(numbers))) >= MIN_GROUPS and (_groups_per_class(numbers, labels) > 1).mean() >= 0.5
