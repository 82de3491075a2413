"""When photos were taken, as a table or an export says."""

import re
from dataclasses import replace
from datetime import datetime

from features.errors import ZslError
from zsl.data.photo_set import TAKEN
from zsl.data.source import Source


def typed_time(text: str) -> datetime:
    """Return a time that starts with its year, as ISO, EXIF or slashes write it. Any other raises `ValueError`."""
    return datetime.fromisoformat(re.sub(r"^(\d{4})[:/](\d\d)[:/](\d\d)", r"\1-\2-\3", text))


def taken_at(cell: str, camera: str = "") -> str:
    """Return a time as a photo's metadata holds it, by the clock that it was written by. "" if it is no such time."""
    try:
        time = typed_time(cell)
    except ValueError:
        return ""
    return f"{time.replace(tzinfo=None, microsecond=0).isoformat()} {camera}"


def with_times(source: Source, titles: list[str]) -> Source:
    """Return the source with the times in the columns of these titles, such as a date and a time of day."""
    if not (titles := [title for title in titles if title in source.columns]):
        return source
    columns, times = [source.columns[title]() for title in titles], {}
    for id in columns[0]:
        cell = " ".join(sorted(filter(None, (each[id] for each in columns)), key=lambda text: ":" in text[:3]))
        times[id] = taken_at(cell)
        if cell and not times[id] and cell.lower() not in ("na", "nan", "nat"):
            raise ZslError(
                f'{source.path}: the time "{cell}" of "{id}" does not start with the year, or is no time. Write times '
                "as 2031-04-28 06:30:00."
            )
    return replace(source, columns=source.columns | {TAKEN: times.copy})
