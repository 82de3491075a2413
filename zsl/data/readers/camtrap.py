"""A Camtrap DP package: `datapackage.json`, with tables of media and of observations."""

import os
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from features.errors import ZslError
from features.video import is_video
from zsl.data.choices import NO_CHOICES, Choices
from zsl.data.crops import Box
from zsl.data.documents import parse_json
from zsl.data.frames import ZONE
from zsl.data.locating import Finder, is_photo, lies_in
from zsl.data.photo_set import TAKEN
from zsl.data.readers.annotations import SHARES, Annotation, lost_photos, source_of
from zsl.data.readers.photo_table import MAX_ROWS
from zsl.data.sheets.formats import read_grids
from zsl.data.sheets.grid import Form, read_text, text_of
from zsl.data.source import Source
from zsl.data.times import taken_at
from zsl.names import listing

PACKAGE = "datapackage.json"
KINDS = ("human", "vehicle", "blank")  # The other types of observation say nothing without a scientific name.
CORNERS = ("bboxX", "bboxY", "bboxWidth", "bboxHeight")
OWN_ID, CLASS_TAG = "zsl-", "class:"  # how the observations that zsl writes begin, and the tag that names their class
# A package of zsl's holds no files. Its paths begin with MEDIA, and a key of its description says where that folder is.
MEDIA, MEDIA_FOLDER = "media/", "zslMediaFolder"
NA = ("", "NA", "NaN", "nan")
REMEDY = "Download each to a folder beside the package, named by its fileName or its mediaID."
OWN_REMEDY = f'If the photos have moved, write their folder as "{MEDIA_FOLDER}" in {PACKAGE}.'

Record = dict[str, str]


class Unlabelled(ZslError):
    """The package has no photo with a class, though it may have photos."""


class Package(NamedTuple):
    file: Path
    tables: frozenset[Path]
    media: dict[str, Record]  # all by the media's ids
    photos: dict[str, Path]
    seen: dict[str, list[Record]]
    columns: dict[str, Record]
    remedy: str  # for a photo that is not there


def read_source(given: Path, choices: Choices = NO_CHOICES) -> Source | None:
    with _opened(given, choices) as package:
        return package and _source(package)


def read_listing(given: Path, choices: Choices = NO_CHOICES) -> Source | None:
    """Return the package's photos with their deployments, events and times, and without labels."""
    with _opened(given, choices) as package:
        if package and not package.photos and not given.is_dir():
            raise ZslError(f"{package.file} has no photo at hand. {package.remedy}")
        if not (package and package.photos):
            return None
        lost = [(each["filePath"], "") for id, each in package.media.items() if id not in package.photos]
        return _whole_photos(package, {}, lost_photos(package.file, lost, set(), package.remedy))


@contextmanager
def _opened(given: Path, choices: Choices) -> Iterator[Package | None]:
    files = given.glob("[dD]*") if given.is_dir() else filter(Path.is_file, [given])
    file = next((each for each in files if each.name.lower() == PACKAGE), None)
    try:
        yield _package(file, choices.encoding, choices.takes_videos) if file else None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        problem = f"an entry lacks {error}" if isinstance(error, KeyError) else error
        raise ZslError(f"{file} is not a whole Camtrap DP 1.0 package ({problem}). Export it again.") from error


def _package(file: Path, encoding: str | None, takes_videos: bool) -> Package | None:
    content = parse_json(file, read_text(file, encoding), "Export the package again.")
    resources = {each.get("name"): each for each in content["resources"]}
    if "observations" not in resources:  # a data package of something else
        return None
    media = {each["mediaID"]: each for each in _records(file, resources["media"], encoding)}
    seen, events = _by_medium(media, _records(file, resources["observations"], encoding))
    columns = {
        id: {
            "deploymentid": each["deploymentID"],
            "eventid": each.get("eventID") or events.get(id, ""),
            TAKEN: taken_at(each["timestamp"], each["deploymentID"]),
            ZONE: f"{datetime.fromisoformat(each['timestamp']):%z}",
        }
        for id, each in media.items()
    }
    tables = frozenset({file, *(table for each in resources.values() for table in _files(file, each))})
    home = content.get(MEDIA_FOLDER)
    own = _files_below(file.parent / home, media, takes_videos) if home else {}
    return Package(
        file, tables, media, _photos(file, media, takes_videos, own), seen, columns, OWN_REMEDY if home else REMEDY
    )


def _files(package: Path, resource: dict[str, Any]) -> list[Path]:
    paths = resource.get("path", [])
    return [package.parent / path for path in ([paths] if isinstance(paths, str) else paths)]


def _records(package: Path, resource: dict[str, Any], encoding: str | None) -> list[Record]:
    form = Form(encoding or resource.get("encoding"), max_rows=MAX_ROWS)
    tables = [read_grids(file, form)[0].rows for file in _files(package, {"path": resource["path"]})]
    return [
        {
            text_of(title): text_of(cell)
            for at, title in header.cells.items()
            if (cell := row.cells.get(at, "")) not in NA
        }
        for header, *rows in tables
        for row in rows
    ]


def _source(package: Package) -> Source:
    file, tables, media, photos, seen, columns, remedy = package
    found, mixed = [], []
    for id, photo in photos.items():
        boxed = [each for each in seen[id] if all(title in each for title in CORNERS)]
        if not boxed and len({each["label"] for each in seen[id]}) > 1:
            mixed.append(photo.name)
            continue
        for number, each in enumerate(boxed or seen[id][:1], start=1):
            x, y, width, height = (float(each.get(title, 0)) for title in CORNERS)
            box = Box(photo, (x, y, width, height) if boxed else None, SHARES)
            found.append(
                Annotation(f"{photo.name}#{number}", str(number), each["label"], box, True, False, columns[id])
            )
    lost = [(media[id]["filePath"], each["label"]) for id in media if id not in photos for each in seen[id]]
    warnings = lost_photos(file, lost, {each.label for each in found}, remedy)
    warnings += [f"{file}: left out, as they show several classes: {listing(mixed)}."] if mixed else []
    if not found:
        raise Unlabelled(f"{file} has no photo with a class. {' '.join(warnings) or 'Export it with its species.'}")
    if any(each.box.area for each in found):
        source = source_of(Source(file, warnings=warnings), found, remedy)
    else:
        source = _whole_photos(package, {each.box.photo: each.label for each in found}, warnings)
    return replace(source, origin=f"the observations of {file}", used=tables)


def _whole_photos(package: Package, labels: dict[Path, str], warnings: list[str]) -> Source:
    root = Path(os.path.commonpath({package.file.parent, *(photo.parent for photo in package.photos.values())}))
    ids = {medium: photo.relative_to(root).as_posix() for medium, photo in package.photos.items()}
    columns: dict[str, Callable[[], dict[str, str]]] = {
        title: {id: package.columns[medium][title] for medium, id in ids.items()}.copy
        for title in ("deploymentid", "eventid", TAKEN, ZONE)
    }
    by_id = {id: labels.get(package.photos[medium], "") for medium, id in ids.items()}
    return Source(package.file, photos=root, labels=by_id, columns=columns, warnings=warnings)


def _files_below(home: Path, media: dict[str, Record], takes_videos: bool) -> dict[str, Path]:
    """Return the files of a package that zsl wrote, as far as they still lie where they did."""
    home, names = home.resolve(), {id: each.get("filePath", "").removeprefix(MEDIA) for id, each in media.items()}
    files = {id: home / unquote(name, errors="surrogateescape") for id, name in names.items()}
    wanted = {id: file for id, file in files.items() if is_photo(file.name) or (takes_videos and is_video(file))}
    return {id: file for id, file in wanted.items() if os.path.isfile(file)}  # noqa: PTH113, as a name may be too long


def _photos(package: Path, media: dict[str, Record], takes_videos: bool, known: dict[str, Path]) -> dict[str, Path]:
    """A medium that is a URL is looked for among the files. Cameras repeat names, so no file may stand for two."""
    found, finder = dict(known), Finder(package.parent, takes_videos=takes_videos)
    for title in ("filePath", "fileName", "mediaID"):
        names = {id: each[title] for id, each in media.items() if title in each and id not in found}
        fits = finder.fits(package, dict.fromkeys(names.values())) if names else {}
        paths: dict[str, Path] = {}
        for id, name in names.items():
            own = (
                fits[name] if len(fits[name]) < 2 else [p for p in fits[name] if lies_in(p, media[id]["deploymentID"])]
            )
            paths |= {id: own[0]} if len(own) == 1 else {}
        counts = Counter([*found.values(), *paths.values()])
        found |= {id: path for id, path in paths.items() if counts[path] == 1}
    return found


def _by_medium(media: dict[str, Record], observations: list[Record]) -> tuple[dict[str, list[Record]], dict[str, str]]:
    """Return each medium's observations that name a class, and its event.

    A person's outrank a machine's, even if the person could name nothing. Then a photo's own outrank its event's.
    """
    by_rank, events = defaultdict[tuple[str, bool, bool, bool], list[Record]](list), dict[str, str]()
    times = sorted((each["deploymentID"], _time(each["timestamp"]), id) for id, each in media.items())
    for each in observations:
        kind = each.get("observationType", "")
        ids, each = {each.get("mediaID", "")}, each | {"label": each.get("scientificName") or kind * (kind in KINDS)}
        if is_own := each.get("observationID", "").startswith(OWN_ID):  # None of zsl's overrules another.
            if each.get("observationLevel") == "event":
                continue  # It sums up those of its photos.
            each["label"] = each.get("observationTags", "").removeprefix(CLASS_TAG).partition("|")[0] or each["label"]
        if is_of_event := each.get("observationLevel") == "event" or "mediaID" not in each:
            start, end = ((each["deploymentID"], _time(each[title])) for title in ("eventStart", "eventEnd"))
            ids |= {id for *_, id in times[bisect(times, start) : bisect(times, end, key=lambda row: row[:2])]}
            each.pop(CORNERS[0], None)  # A box is of one photo.
        events |= dict.fromkeys(ids, each["eventID"]) if "eventID" in each else {}
        for id in ids if each["label"] or kind != "unclassified" else ():
            is_nameless = not each["label"] and kind != "animal"  # An animal without a name still is no blank.
            by_rank[id, is_own or each.get("classificationMethod") == "machine", is_nameless, is_of_event].append(each)
    seen = defaultdict[str, list[Record]](list)
    for rank in sorted(by_rank, reverse=True):  # the best last
        id, own = rank[0], by_rank[rank]
        if not all(each["label"] for each in own):
            by_event = by_rank.get((*rank[:3], True), [])
            own = [each for each in own if each["label"]] or by_event
            own = [each for each in own if each["label"] not in ("", "blank")]
        seen[id] = own
    return seen, events


def _time(cell: str) -> float:
    return datetime.fromisoformat(cell).timestamp()
