"""A Camtrap DP package: `datapackage.json`, with tables of media and of observations."""

import json
import os
from bisect import bisect
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from features.errors import ZslError
from zsl.data.crops import Box
from zsl.data.folders import locate
from zsl.data.readers.annotations import SHARES, Annotation, lost_photos, source_of
from zsl.data.readers.label_table import MAX_ROWS
from zsl.data.sheets.formats import read_grids
from zsl.data.sheets.grid import Form, read_text, text_of
from zsl.data.source import Source
from zsl.names import listing

PACKAGE = "datapackage.json"
KINDS = ("human", "vehicle", "blank")  # The other types of observation say nothing without a scientific name.
CORNERS = ("bboxX", "bboxY", "bboxWidth", "bboxHeight")
NA = ("", "NA", "NaN", "nan")
GROUPS = ("deploymentID", "eventID")
REMEDY = "Download each to a folder beside the package, named by its fileName or its mediaID."

Record = dict[str, str]


def read_source(given: Path, encoding: str | None = None) -> Source | None:
    files = given.glob("[dD]*") if given.is_dir() else filter(Path.is_file, [given])
    if not (package := next((file for file in files if file.name.lower() == PACKAGE), None)):
        return None
    try:
        resources = {each.get("name"): each for each in json.loads(read_text(package, encoding))["resources"]}
        if "observations" not in resources:  # a data package of something else
            return None
        media, observations = (_records(package, resources[n]["path"], encoding) for n in ("media", "observations"))
        return _source(package, {each["mediaID"]: each for each in media}, observations)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        problem = f"an entry lacks {error}" if isinstance(error, KeyError) else error
        raise ZslError(f"{package} is not a whole Camtrap DP 1.0 package ({problem}). Export it again.") from error


def _records(package: Path, paths: str | list[str], encoding: str | None) -> list[Record]:
    files = [package.parent / path for path in ([paths] if isinstance(paths, str) else paths)]
    tables = [read_grids(file, Form(encoding, max_rows=MAX_ROWS))[0].rows for file in files]
    return [
        {
            text_of(title): text_of(cell)
            for at, title in header.cells.items()
            if (cell := row.cells.get(at, "")) not in NA
        }
        for header, *rows in tables
        for row in rows
    ]


def _source(package: Path, media: dict[str, Record], observations: list[Record]) -> Source:
    photos, seen = _photos(package, media), _by_medium(media, observations)
    found, records, mixed = [], {}, []
    for id, photo in photos.items():
        boxed = [each for each in seen[id] if all(title in each for title in CORNERS)]
        if not boxed and len({each["label"] for each in seen[id]}) > 1:
            mixed.append(photo.name)
            continue
        for number, each in enumerate(boxed or seen[id][:1], start=1):
            x, y, width, height = (float(each.get(title, 0)) for title in CORNERS)
            box, records[photo] = Box(photo, (x, y, width, height) if boxed else None, SHARES), each | media[id]
            found.append(Annotation(f"{photo.name}#{number}", str(number), each["label"], box, True))
    lost = [(media[id]["filePath"], each["label"]) for id in media if id not in photos for each in seen[id]]
    warnings = lost_photos(package, lost, {each.label for each in found}, REMEDY)
    warnings += [f"{package}: left out, as they show several classes: {listing(mixed)}."] if mixed else []
    if not found:
        raise ZslError(f"{package} has no photo with a class. {' '.join(warnings) or 'Export it with its species.'}")
    if any(each.box.area for each in found) and (source := source_of(package, found, warnings, REMEDY)):
        files = {id: box.photo for id, box in (source.boxes or {}).items()}
    else:
        root = Path(os.path.commonpath({package.parent, *(photo.parent for photo in photos.values())}))
        files = {photo.relative_to(root).as_posix(): photo for photo in photos.values()}
        labels = {id: records.get(photo, {}).get("label", "") for id, photo in files.items()}
        source = Source(package, photos=root, labels=labels, warnings=warnings)
    columns = {title: {id: records.get(file, {}).get(title, "") for id, file in files.items()} for title in GROUPS}
    return replace(source, columns={title.lower(): cells.copy for title, cells in columns.items()})


def _photos(package: Path, media: dict[str, Record]) -> dict[str, Path]:
    """A medium that is a URL is looked for among the files. Cameras repeat names, so no file may stand for two."""
    found: dict[str, Path] = {}
    for title in ("filePath", "fileName", "mediaID"):
        names = {id: each[title] for id, each in media.items() if title in each and id not in found}
        paths = locate(names.values(), package)
        counts = Counter([*found.values(), *map(paths.get, names.values())])
        found |= {id: paths[name] for id, name in names.items() if name in paths and counts[paths[name]] == 1}
    return found


def _by_medium(media: dict[str, Record], observations: list[Record]) -> dict[str, list[Record]]:
    """The observations that name a class. A person's outrank a machine's, and a photo's own outrank its event's."""
    by_rank = defaultdict[tuple[str, bool, bool], list[Record]](list)
    times = sorted((each["deploymentID"], _time(each["timestamp"]), id) for id, each in media.items())
    for each in observations:
        label = each.get("scientificName") or each["observationType"] * (each["observationType"] in KINDS)
        ids, each = {each.get("mediaID", "")}, each | {"label": label}
        if is_of_event := each.get("observationLevel") == "event" or "mediaID" not in each:
            start, end = ((each["deploymentID"], _time(each[title])) for title in ("eventStart", "eventEnd"))
            ids |= {id for *_, id in times[bisect(times, start) : bisect(times, end, key=lambda row: row[:2])]}
            each.pop(CORNERS[0], None)  # A box is of one photo.
        for id in ids if label else ():
            by_rank[id, each.get("classificationMethod") == "machine", is_of_event].append(each)
    return defaultdict(list, {rank[0]: by_rank[rank] for rank in sorted(by_rank, reverse=True)})


def _time(cell: str) -> float:
    return datetime.fromisoformat(cell).timestamp()
