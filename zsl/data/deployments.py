"""A user's table of deployments: where each camera stood, when, and by which clock."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta, timezone, tzinfo
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo

from features.errors import ZslError
from zsl.data.cards import card_of
from zsl.data.frames import Frame
from zsl.data.sheets.formats import read_grids
from zsl.data.sheets.grid import Form, Grid, Row, text_of
from zsl.data.times import typed_time
from zsl.names import listing, name_key

ID, START, END, ZONE, FOLDER = "deploymentID", "deploymentStart", "deploymentEnd", "timezone", "folder"
# The columns of Camtrap DP 1.0, in its order, with the range of each number.
COLUMNS: dict[str, type | tuple[type, float, float]] = {
    **dict.fromkeys([ID, "locationID", "locationName"], str),
    "latitude": (float, -90, 90),
    "longitude": (float, -180, 180),
    "coordinateUncertainty": (int, 1, 1e9),
    **dict.fromkeys([START, END], datetime),
    **dict.fromkeys(["setupBy", "cameraID", "cameraModel"], str),
    "cameraDelay": (int, 0, 1e9),
    **dict.fromkeys(["cameraHeight", "cameraDepth"], (float, 0, 1e9)),
    "cameraTilt": (int, -90, 90),
    "cameraHeading": (int, 0, 360),
    "detectionDistance": (float, 0, 1e9),
    **dict.fromkeys(["timestampIssues", "baitUse"], bool),
    **dict.fromkeys(["featureType", "habitat", "deploymentGroups", "deploymentTags", "deploymentComments"], str),
}
REQUIRED = ("latitude", "longitude", START, END)
FEATURES = (
    *("roadPaved", "roadDirt", "trailHiking", "trailGame", "roadUnderpass", "roadOverpass", "roadBridge", "culvert"),
    *("burrow", "nestSite", "carcass", "waterSource", "fruitingTree"),
)
OTHER_TITLES = {
    ID: "deployment(name)?",
    "locationID": "(site|station)(id|code)",
    "locationName": "(site|station|place)(name)?|location",
    "cameraID": "camera(name)?|trap(id)?",
    "latitude": "lat|decimallatitude",
    "longitude": "lon|long|lng|decimallongitude",
    START: "(start|setup)(date|time|datetime)?",
    END: "(end|retrieval)(date|time|datetime)?",
    ZONE: "tz|utcoffset",
    FOLDER: "directory",
}
NAMING = (FOLDER, ID, "locationName", "locationID", "cameraID")  # the columns by which a row may name its frames
TRUTH = dict.fromkeys(["true", "yes", "y", "1"], True) | dict.fromkeys(["false", "no", "n", "0"], False)
NA = ("na", "n/a", "nan")
MAX_TITLE_ROWS = 10


@dataclass(frozen=True, eq=False)
class Deployment:
    id: str
    cells: dict[str, object] = field(default_factory=dict)  # by Camtrap DP's titles. Times may lack a zone.
    zone: tzinfo | None = None  # of its camera's clock

    def lasted_at(self, moment: datetime) -> bool:
        """Whether a time by the camera's clock lies within the deployment, as far as its table says."""
        start, end = (self._local(title) or moment for title in (START, END))
        return start <= moment <= end

    def _local(self, title: str) -> datetime | None:
        moment = self.cells.get(title)
        if not isinstance(moment, datetime):
            return None
        return (moment.astimezone(self.zone) if moment.tzinfo and self.zone else moment).replace(tzinfo=None)


@dataclass(frozen=True)
class Deployments:
    path: Path
    rows: list[Deployment]
    is_standard: bool  # whether it has Camtrap DP's columns and no others

    @staticmethod
    def read(path: Path, encoding: str | None) -> "Deployments":
        for grid in read_grids(path, Form(encoding)):
            for position, header in enumerate(grid.rows[:MAX_TITLE_ROWS]):
                titles = {at: title for at, cell in header.cells.items() if (title := _title(text_of(cell)))}
                if set(titles.values()) & set(NAMING) and len(header.cells) > 1:
                    if twice := [title for title, n in Counter(titles.values()).items() if n > 1]:
                        raise ZslError(f"{grid.place} has two columns for {twice[0]}. Keep one.")
                    rows = [row for row in grid.rows[position + 1 :] if row.cells != header.cells]
                    found = _with_ids(grid, rows, [_cells(grid, header, row, titles) for row in rows])
                    return Deployments(path, found, list(map(text_of, header.cells.values())) == list(COLUMNS))
        raise ZslError(
            f"{path} has no column that names the deployments. Give it the columns {ID} (the name of a camera's "
            f"folder), {', '.join(REQUIRED)} and {ZONE}."
        )

    def of(self, frames: Sequence[Frame]) -> list[Deployment]:
        """Return each frame's deployment: the row that names its folder, site or camera, and then covers its time."""
        names = list(map(_names, frames))
        title = next((t for t in NAMING if any(_named(self.rows, t, own) for own in set(names))), NAMING[0])

        @cache
        def fitting(own: frozenset[str]) -> list[Deployment]:
            rows = _named(self.rows, title, own)
            return _named(rows, "cameraID", own) or rows

        if lacking := {frame.camera: None for frame, own in zip(frames, names, strict=True) if not fitting(own)}:
            raise ZslError(
                f"{self.path} has no row for {listing(lacking)}. Add one whose {ID} or {FOLDER} is the camera's folder."
            )
        return [self._at(frame, fitting(own)) for frame, own in zip(frames, names, strict=True)]

    def _at(self, frame: Frame, rows: list[Deployment]) -> Deployment:
        own = rows if len(rows) == 1 else [each for each in rows if frame.start and each.lasted_at(frame.start)]
        if len(own) != 1:
            raise ZslError(
                f'{self.path}: "{frame.id}", taken at {frame.start}, may be of {listing(each.id for each in rows)}. '
                f"Correct their times, or give each its {FOLDER} in a column of that title."
            )
        return own[0]


def _names(frame: Frame) -> frozenset[str]:
    """Return the keys of all that a frame's deployment may be called: each run of its folders, its site and camera."""
    return _names_of(card_of(frame.id), frame.camera, frame.site)


@cache
def _names_of(*paths: str) -> frozenset[str]:
    every = [name_key(path).split("/") for path in paths]
    runs = ("/".join(own[start:end]) for own in every for end in range(len(own) + 1) for start in range(end))
    return frozenset([*filter(None, runs), *map(name_key, paths)])


def _named(rows: Iterable[Deployment], title: str, names: frozenset[str]) -> list[Deployment]:
    """Return the rows whose cell is among the names. "north/cam1" outranks "cam1"."""
    found = defaultdict(list)
    for row in rows:
        if (key := name_key(str(row.cells.get(title, "")).replace("\\", "/").strip("/"))) and key in names:
            found[key.count("/")].append(row)
    return found[max(found, default=0)]


def _bare(text: str) -> str:
    return re.sub(r"[\W_]", "", name_key(text))


def _title(cell: str) -> str | None:
    key = _bare(cell)
    known = (
        title for title in [*COLUMNS, ZONE, FOLDER] if re.fullmatch(f"{title.lower()}|{OTHER_TITLES.get(title)}", key)
    )
    return next(known, None)


def _cells(grid: Grid, header: Row, row: Row, titles: dict[int, str]) -> dict[str, object]:
    place, found = f"{grid.place}, row {row.number}", dict[str, object]()
    if grid.separator and max(row.cells) > max(header.cells):
        raise ZslError(f'{place} has more cells than the header. Quote cells that hold "{grid.separator}".')
    for at, title in titles.items():
        if (text := text_of(row.cells.get(at, ""))) and (text.lower() not in NA or title in NAMING):
            read, remedy = _reader(title)
            try:
                found[title] = read(text)
            except (ValueError, LookupError, OSError, OverflowError):
                raise ZslError(f'{place}: {text_of(header.cells[at])} cannot be "{text}". Give {remedy}.') from None
    return found


def _reader(title: str) -> tuple[Callable[[str], object], str]:
    """Return what reads a column's cells, and what they should be."""
    if title == ZONE:
        return zone_of, "an offset from UTC such as +02:00, or a name such as Europe/Oslo"
    if title == "featureType":
        return lambda text: {each.lower(): each for each in FEATURES}[_bare(text)], f"one of {', '.join(FEATURES)}"
    if isinstance(kind := COLUMNS.get(title, str), tuple):
        words = f"a {'whole' if kind[0] is int else 'decimal'} number from {kind[1]}"
        return lambda text: _number(text, *kind), words + (f" to {kind[2]}" if kind[2] < 1e9 else "")
    if kind is datetime:
        return lambda text: _moment(text, title == END), "the year first, as in 2031-04-28 06:30"
    return (lambda text: TRUTH[text.lower()], "yes or no") if kind is bool else (str, "")


def _number(text: str, kind: type, least: float, most: float) -> object:
    number = float(text.replace(",", ".").replace("−", "-").removesuffix("°"))
    if not least <= number <= most or kind(number) != number:
        raise ValueError(text)
    return kind(number)


def _moment(text: str, is_end: bool) -> datetime:
    """A deployment that ends on a day without a time lasts through that day."""
    moment = typed_time(text)
    return datetime.combine(moment, time(23, 59, 59)) if is_end and len(text) <= len("2031-04-28") else moment


def zone_of(text: str) -> tzinfo:
    """Return the zone of a text such as "+02:00", "UTC-5", "Z" or "Europe/Oslo"."""
    found = re.fullmatch(r"(?:utc|gmt|z)? ?(?:([+-]?)(\d\d?)(?::?(\d\d))?(?::00)?)?", text.lower().replace("−", "-"))
    if not found:
        return ZoneInfo(text)
    offset = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
    return timezone(-offset if found[1] == "-" else offset)


def _with_ids(grid: Grid, rows: list[Row], every: list[dict[str, object]]) -> list[Deployment]:
    """A row without an id goes by its site and camera, and by its start if that pair comes again."""
    names = [str(cells.get(ID) or "/".join(str(cells[t]) for t in NAMING if t in cells)) for cells in every]
    uses, found = Counter(names), dict[str, Deployment]()
    for row, cells, name in zip(rows, every, names, strict=True):
        start = cells.get(START)
        id = f"{name} {start:%Y-%m-%d}" if uses[name] > 1 and ID not in cells and start else name
        if not name or id in found:
            problem = f'"{id}" comes twice' if name else "the deployment has no name"
            raise ZslError(f"{grid.place}, row {row.number}: {problem}. Give each row a {ID} of its own.")
        found[id] = Deployment(id, cells, _clock_zone(cells.get(ZONE), start))
    return list(found.values())


def _clock_zone(zone: object, start: object) -> tzinfo | None:
    """A camera's clock knows no summer time, so it keeps the offset that held when it was set up."""
    zone = zone if isinstance(zone, tzinfo) else None
    if not isinstance(start, datetime):
        return zone
    offset = (
        start.astimezone(zone) if zone and start.tzinfo else start.replace(tzinfo=zone or start.tzinfo)
    ).utcoffset()
    return None if offset is None else timezone(offset)
