"""A survey as a Camtrap DP 1.0 package. What neither the photos nor the table of deployments tell stays blank.

The package holds no photo and no link to one. Any frame may show a person whom the detector missed, and tools that zip
or upload a folder follow links.
"""

import json
import logging
import mimetypes
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pyarrow as pa

from features.errors import ZslError
from features.files import write_json
from features.photos import text_digest
from features.video import is_video
from zsl.data import deployments as table
from zsl.data.catalogue import Catalogue
from zsl.data.deployments import Deployment, Deployments, zone_of
from zsl.data.frames import SET_BACK, ZONE, Answer, Frame, State
from zsl.data.readers.camtrap import CLASS_TAG, CORNERS, MEDIA, MEDIA_FOLDER, OWN_ID, PACKAGE
from zsl.data.sheets.naming import SCIENTIFIC_TITLE
from zsl.data.sightings import Event, Sighting
from zsl.names import listing, name_key
from zsl.storage.tables import write_table

log = logging.getLogger("zsl")

STANDARD = "https://raw.githubusercontent.com/tdwg/camtrap-dp/1.0.1"
SOURCE, DEPLOYMENTS = "zsl", "deployments.csv"
MEDIA_COLUMNS = [
    *("mediaID", "deploymentID", "captureMethod", "timestamp", "filePath", "filePublic", "fileName", "fileMediatype"),
    *("exifData", "favorite", "mediaComments"),
]
OBSERVATION_COLUMNS = [
    *("observationID", "deploymentID", "mediaID", "eventID", "eventStart", "eventEnd", "observationLevel"),
    *("observationType", "cameraSetupType", "scientificName", "count", "lifeStage", "sex", "behavior", "individualID"),
    *("individualPositionRadius", "individualPositionAngle", "individualSpeed", *CORNERS, "classificationMethod"),
    *("classifiedBy", "classificationTimestamp", "classificationProbability", "observationTags", "observationComments"),
]
TYPES = {
    State.NAMED: "animal",
    State.UNKNOWN: "animal",  # The detector found one, and the model has no name for it.
    State.PERSON: "human",
    State.VEHICLE: "vehicle",
    State.EMPTY: "blank",
    State.REJECTED: "unknown",
    State.FAILED: "unclassified",
}
UNFIT = re.compile(r"%|\.{2,}|[\x00-\x1f\udc80-\udcff]")  # in a path
USERS_PART = ("contributors", "project")  # of datapackage.json, which the standard asks for and zsl cannot know

Record = dict[str, Any]


class Medium(NamedTuple):
    frame: Frame
    deployment: Deployment

    @property
    def id(self) -> str:
        return text_digest(self.frame.id)[:16]

    @property
    def zone(self) -> tzinfo | None:
        with suppress(LookupError, ValueError, OSError):
            return zone_of(self.frame.about[ZONE])
        return self.deployment.zone

    def at(self, moment: datetime | None) -> datetime | None:
        return moment and moment.replace(tzinfo=self.zone)


def files_in(folder: Path | None) -> list[Path]:
    return [folder / name for name in (PACKAGE, "media.csv", "observations.csv", DEPLOYMENTS)] if folder else []


def check_folder(folder: Path) -> None:
    """Refuse a folder that holds anything that a package would replace, unless zsl wrote it."""
    own = (path for path in files_in(folder) if path.name != DEPLOYMENTS)
    if not _earlier(folder) and (other := next(filter(os.path.lexists, own), None)):
        raise ZslError(f"{folder} holds {other.name}, which zsl did not write. Give `--camtrap-dp` another folder.")


def _earlier(folder: Path) -> Record:
    """Return the description of the package that zsl wrote here before, to which its user may have added."""
    try:
        content = json.loads((folder / PACKAGE).read_text("utf-8-sig"))
        return content if any(each["title"] == SOURCE for each in content["sources"]) else {}
    except json.JSONDecodeError as error:
        raise ZslError(f"{folder / PACKAGE}, line {error.lineno}: {error.msg}. Mend it, and run again.") from error
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def write_package(
    folder: Path, events: Sequence[Event], given: Deployments | None, catalogue: Catalogue, run_id: str
) -> None:
    every = [frame for event in events for frame in event.frames]
    if not (frames := [frame for frame in every if frame.start]):
        raise ZslError(
            "Camtrap DP needs each photo's time, and none has one. Give a table that names them, with times."
        )
    if timeless := [frame.id for frame in every if not frame.start]:
        log.warning("%s lacks %s, as Camtrap DP needs a time for each file.", folder, listing(timeless))
    own = {camera: Deployment(camera or "camera") for camera in dict.fromkeys(frame.camera for frame in frames)}
    placed = given.of(frames) if given else [own[frame.camera] for frame in frames]
    media = {frame.id: Medium(frame, each) for frame, each in zip(frames, placed, strict=True)}
    observer, (home, paths) = Observer(media, catalogue, run_id), _file_paths(frames)
    tables = {
        "deployments": (table.COLUMNS, _deployments(given.rows if given else list(own.values()), list(media.values()))),
        "media": (MEDIA_COLUMNS, list(map(_medium, media.values(), paths))),
        "observations": (OBSERVATION_COLUMNS, [each for event in events for each in observer.of(event)]),
    }
    files = {name: f"{name}.csv" for name in tables}
    if (target := folder / DEPLOYMENTS).exists() and not (_earlier(folder) and _is_standard(target)):
        files["deployments"] = f"package-{DEPLOYMENTS}"  # The user's own table stays as it is.
    description = _earlier(folder) | _description(files, *(rows for _, rows in tables.values()))
    description[MEDIA_FOLDER] = os.path.relpath(home, folder.resolve())
    write_json(folder / PACKAGE, description)  # First, so that a killed run's files are known as zsl's.
    for name, (titles, rows) in tables.items():
        write_table(folder / files[name], pa.table({t: [_cell(row.get(t)) for row in rows] for t in titles}))
    _say_what_lacks(folder / files["deployments"], tables["deployments"][1], list(media.values()), observer)
    if lacking := [key for key in USERS_PART if key not in description]:
        log.warning("Before you publish it, add %s to %s. Later runs keep them.", listing(lacking), folder / PACKAGE)


def _is_standard(path: Path) -> bool:
    with suppress(ZslError):
        return Deployments.read(path, None).is_standard
    return False


def _cell(value: Any) -> Any:
    return (
        value.isoformat(timespec="seconds")
        if isinstance(value, datetime)
        else str(value).lower()
        if isinstance(value, bool)
        else value
    )


def _deployments(rows: list[Deployment], media: list[Medium]) -> list[Record]:
    """Also those without a photo, since they count toward the effort."""
    zones, troubled = dict[Deployment, tzinfo | None](), set[Deployment]()
    for each in media:
        zones.setdefault(each.deployment, each.zone)
        if SET_BACK in each.frame.about or (each.frame.start and not each.deployment.lasted_at(each.frame.start)):
            troubled.add(each.deployment)
    return [
        {
            title: cell.replace(tzinfo=row.zone or zones.get(row))
            if isinstance(cell, datetime) and not cell.tzinfo
            else cell
            for title, cell in row.cells.items()
        }
        | {table.ID: row.id}
        | ({"timestampIssues": True} if row in troubled else {})
        for row in rows
    ]


def _medium(medium: Medium, path: str) -> Record:
    frame = medium.frame
    kind = mimetypes.guess_type(frame.file)[0] or ""
    usual = f"{'video' if is_video(frame.file) else 'image'}/{Path(frame.file).suffix[1:].lower()}"
    return {
        "mediaID": medium.id,
        "deploymentID": medium.deployment.id,
        "timestamp": medium.at(frame.start),
        "filePath": path,
        "filePublic": False,
        "fileName": PurePosixPath(frame.id).name,
        "fileMediatype": kind if kind.startswith(("image/", "video/")) else usual,
        "mediaComments": frame.failure or None,
    }


def _file_paths(frames: Sequence[Frame]) -> tuple[Path, list[str]]:
    """Return the folder that holds all the frames' files, and each frame's `filePath`."""
    real = cache(os.path.realpath)
    files = [Path(real(up), name) for up, name in (os.path.split(frame.file) for frame in frames)]
    home = Path(os.path.commonpath({file.parent for file in files}))
    paths = (file.relative_to(home).as_posix() for file in files)
    # The standard allows no ".." anywhere in a path, and the table must be UTF-8.
    escaped = (UNFIT.sub(lambda match: "".join(f"%{byte:02X}" for byte in os.fsencode(match[0])), p) for p in paths)
    return home, [MEDIA + path for path in escaped]


class Observer:
    """Makes an event's observations: one for each sighting, with its count, and one for each box or blank frame."""

    def __init__(self, media: dict[str, Medium], catalogue: Catalogue, run_id: str) -> None:
        self._media, self._catalogue, self._run_id = media, catalogue, run_id
        self.unscientific = set[str]()

    def of(self, event: Event) -> Iterator[Record]:
        own = [self._media[frame.id] for frame in event.frames if frame.id in self._media]
        if not own:
            return
        about: Record = {"eventID": event.name, "deploymentID": own[0].deployment.id, "observationLevel": "event"}
        about |= {"eventStart": own[0].at(event.start), "eventEnd": own[-1].at(event.end)}
        for each in event.sightings:
            label = each.shown[0][1].label if each.shown else ""
            found = self._observation(f"{event.name}\0{each.name}\0{each.state.value}", each, label)
            yield about | found | {"count": each.count or None}
        for medium in own:
            yield from self._of_medium(medium)

    def _of_medium(self, medium: Medium) -> Iterator[Record]:
        frame, alike = medium.frame, defaultdict[object, list[Answer]](list)
        about: Record = {"eventID": frame.event, "deploymentID": medium.deployment.id, "mediaID": medium.id}
        about |= {"eventStart": medium.at(frame.start), "eventEnd": medium.at(frame.end), "observationLevel": "media"}
        for number, each in enumerate(frame.answers):  # A box has no place in a whole video.
            if each.state.is_sighting or each.state is frame.state:
                alike[(each.name, each.state.value) if is_video(frame.file) else number].append(each)
        for key, answers in alike.items():
            best = max(answers, key=lambda each: (each.checked, each.probability))
            found = self._observation(f"{frame.id}\0{key}", best, best.label)
            count = best.state.is_sighting and max(e.n_missed or [a.id for a in answers].count(e.id) for e in answers)
            yield about | found | {"count": count or None} | ({} if is_video(frame.file) else _corners(best))

    def _observation(self, identity: str, seen: Sighting | Answer, label: str) -> Record:
        found = {"observationID": OWN_ID + text_digest(identity)[:20], "observationType": TYPES[seen.state]}
        if seen.state is State.FAILED:
            return found
        has_class = seen.state not in (State.UNKNOWN, State.REJECTED)
        return found | {
            "scientificName": self._scientific(seen.name, label) if seen.state is State.NAMED else None,
            "classificationMethod": "human" if seen.checked else "machine",
            "classifiedBy": None if seen.checked else f"{SOURCE}, run {self._run_id}",
            "classificationProbability": None if seen.checked or not has_class else round(seen.probability or 0, 4),
            "observationTags": CLASS_TAG + seen.name if has_class else None,
            "observationComments": "rejected" if seen.state is State.REJECTED else None,
        }

    def _scientific(self, name: str, label: str) -> str:
        """Return a class's scientific name if the sheet has one. A group's name is taken as it is."""
        row = self._catalogue.classes.get(name) if name == label else None
        cells = {name_key(title): cell for title, cell in row.cells.items() if cell} if row else {}
        if found := next((cell for title, cell in cells.items() if SCIENTIFIC_TITLE.fullmatch(title)), None):
            return found
        if {"genus", "species"} <= cells.keys() and name_key(cells["species"]) != name_key(name):
            return f"{cells['genus']} {cells['species'].split()[-1]}"
        self.unscientific.add(name)
        return name


def _corners(answer: Answer) -> Record:
    """Return the part of a box that lies in its picture."""
    if not (area := answer.box.detection.area):
        return {}
    left, top, right, bottom = (min(max(each, 0.0), 1.0) for each in (*area[:2], area[0] + area[2], area[1] + area[3]))
    sides = (left, top, max(right - left, 1e-6), max(bottom - top, 1e-6))
    return {title: round(side, 6) for title, side in zip(CORNERS, sides, strict=True)}


def _description(files: dict[str, str], places: list[Record], media: list[Record], seen: list[Record]) -> Record:
    form = {"profile": "tabular-data-resource", "format": "csv", "mediatype": "text/csv", "encoding": "utf-8"}
    times = [row[title] for row in places for title in (table.START, table.END) if title in row]
    days = sorted(each.date().isoformat() for each in times or [row["timestamp"] for row in media])
    found: Record = {
        "profile": f"{STANDARD}/camtrap-dp-profile.json",
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "sources": [{"title": SOURCE}],
        "resources": [
            {"name": name, "path": file, **form, "schema": f"{STANDARD}/{name}-table-schema.json"}
            for name, file in files.items()
        ],
        "temporal": {"start": days[0], "end": days[-1]},
        "taxonomic": [
            {"scientificName": name} for name in sorted({row.get("scientificName") or "" for row in seen} - {""})
        ],
    }
    if points := [[row["longitude"], row["latitude"]] for row in places if {"longitude", "latitude"} <= row.keys()]:
        found["spatial"] = {"type": "MultiPoint", "coordinates": points}
    return found


def _say_what_lacks(path: Path, places: list[Record], media: list[Medium], observer: Observer) -> None:
    lacking = [title for title in table.REQUIRED if any(title not in row for row in places)]
    lacking += ["the clock's offset from UTC"] * (not all(each.zone for each in media))
    if lacking:
        log.warning(
            "The package is not yet valid, as it lacks %s. Give `--deployments`, or fill in %s, with times such as "
            "2031-04-28T06:30:00+02:00, and run again.",
            *(", ".join(lacking), path),
        )
    if observer.unscientific:
        log.warning(
            'The sheet has no column "scientific name" for %s, so the package has the names of the classes.',
            listing(sorted(observer.unscientific)),
        )
