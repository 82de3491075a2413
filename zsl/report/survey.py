"""A survey's report: its events, what was checked, and what needs a look before the table is published."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zsl.data.frames import SET_BACK, State, time_of
from zsl.data.sightings import Event, Sighting
from zsl.report import plots
from zsl.report.page import write_page

MAX_ROWS = 2000  # of each list. The table of `--events` has them all.


def report_survey(path: Path, run_id: str, events: Sequence[Event]) -> None:
    events = sorted(events, key=lambda event: event.site)
    rows = [(event, each) for event in events for each in event.sightings]
    seen, frames = [row for row in rows if row[1].state.is_sighting], [f for event in events for f in event.frames]
    nothing = {state: [row for row in rows if row[1].state is state] for state in (State.EMPTY, State.REJECTED)}
    write_page(
        path,
        "survey.html",
        title="Sightings",
        run_id=run_id,
        n_events=len(events),
        n_frames=len(frames),
        seen=seen,
        empty=nothing[State.EMPTY],
        rejected=nothing[State.REJECTED],
        classes=_totals([each for _, each in seen]),
        failed=[frame for frame in frames if frame.failure],
        resets=[(frame, time_of(frame.about[SET_BACK])) for frame in frames if SET_BACK in frame.about],
        plots=_plots(seen),
        has_sites=len({event.site for event in events}) > 1,
        has_times=any(event.start for event in events),
        most=MAX_ROWS,
    )


def _totals(seen: list[Sighting]) -> list[dict[str, Any]]:
    classes = defaultdict(list)
    for each in seen:
        classes[each.name].append(each)
    return [
        {
            "name": name,
            "n_sightings": n_sightings,
            "count": sum(each.count for each in classes[name]),
            "n_checked": sum(each.checked for each in classes[name]),
        }
        for name, n_sightings in Counter(each.name for each in seen).most_common()
    ]


def _plots(seen: list[tuple[Event, Sighting]]) -> dict[str, str]:
    """Return the plots that have anything to show, by their headings."""
    names, sites, drawn = [each.name for _, each in seen], [event.site for event, _ in seen], {}
    if seen:
        drawn["Sightings by class"] = plots.sightings(names)
    if len(set(sites)) > 1:
        drawn["By site"] = plots.sightings_by(names, sites, sorted(set(sites)), "Site")
    if timed := [(each.name, str(each.start.hour)) for _, each in seen if each.start]:
        names, hours = map(list, zip(*timed, strict=True))
        title = "Hour, by the camera's clock"
        drawn["By hour of the day"] = plots.sightings_by(names, hours, list(map(str, range(24))), title)
    return drawn
