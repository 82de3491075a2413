"""Routes for a survey: starting one, its table of sightings, and its events."""

from collections import Counter
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic import BaseModel, Field

from flows.web.browsing import Limit, Offset
from flows.web.messages import State
from flows.web.options import LOCAL_HOSTS
from flows.web.published import Current, Published
from flows.web.starting import state
from zsl.answering.event_view import EventView, Wanted
from zsl.answering.gallery import Gallery
from zsl.answering.inbox_survey import InboxSurvey
from zsl.data.events import USUAL_GAP
from zsl.data.frames import SET_BACK
from zsl.data.sightings import Event, sightings_table
from zsl.options.using import InboxOptions
from zsl.stages.inbox import classify_inbox
from zsl.storage.inbox import Inbox
from zsl.storage.tables import write_table
from zsl.training.relearning import Tell

router = APIRouter(prefix="/sightings", tags=["sightings"])


class NewSurvey(BaseModel):
    folder: str = Field(min_length=1, description="Of photos and videos, on the server's machine.")
    boxes: str | None = Field(None, description="A detector's results for them, on that machine.")
    event: str = Field(USUAL_GAP, min_length=1, description="As for `--event`.")


def _wanted(
    finding: Annotated[str | None, Query(description='A value of that column, or "sighting" for any class.')] = None,
    class_: Annotated[str | None, Query(alias="class")] = None,
    site: str | None = None,
    first_day: date | None = None,
    last_day: date | None = None,
    checked: bool | None = None,
) -> Wanted:
    return Wanted(finding, class_, site, first_day, last_day, checked)


Filter = Annotated[Wanted, Depends(_wanted)]


def _survey(published: Published) -> tuple[InboxSurvey, list[Event], EventView]:
    def read(gallery: Gallery) -> tuple[InboxSurvey, list[Event], EventView]:
        if not ((survey := gallery.survey) and survey.is_whole):
            raise HTTPException(404, "The inbox is no survey, or needs another scan. Start one.")
        words = gallery.desk.words()
        return survey, survey.events(words), EventView(gallery.desk, words)

    return published.reading(read)


def _may_start(published: Published) -> bool:
    """Whoever starts a survey can see any photo on this machine, so a server for other machines does not allow it."""
    return published.options.host in LOCAL_HOSTS


@router.get("/setup")
def setup(published: Current) -> dict[str, Any]:
    """Whether there is a survey, whether one can be started here, and then the last one's folder, boxes and events."""
    inbox, survey = Inbox.of(published.workspace), published.gallery().survey
    last = {"folder": str(inbox.folder)} | {n: inbox.survey.get(n) for n in ("boxes", "event")} if inbox else None
    may_start = _may_start(published)
    return {"is_ready": bool(survey and survey.is_whole), "may_start": may_start, "last": last if may_start else None}


@router.post("/start")
def start(published: Current, new: NewSurvey, wait: bool = True) -> State:
    """Make a folder the inbox, as `zsl inbox` does with `--boxes` and `--event`."""
    if not _may_start(published):
        raise HTTPException(403, "This server answers other machines too. Start the survey on it with `zsl inbox`.")
    folder, boxes = (each and each.strip().strip('"') for each in (new.folder, new.boxes))  # as Windows copies a path
    given = {"inbox": folder, "boxes": boxes or None, "event": new.event}
    options = InboxOptions.pick(vars(published.options) | given)

    def work(tell: Tell) -> None:
        tell("Reading the frames' times and boxes", 0.02)
        classify_inbox(options, lambda n, total: tell(f"Looked at {n:,} of {total:,} frames", 0.05 + 0.85 * n / total))
        published.fresh_gallery()

    done = published.jobs.start("Starting the survey", work, may_queue=wait)
    if wait:
        done.result()
    return state(published)


@router.get("")
def rows(published: Current, wanted: Filter, offset: Offset = 0, limit: Limit = 48) -> dict[str, Any]:
    """The rows of `classify --events` that pass the filter, with waiting decisions, and what there is to filter by."""
    survey, events, view = _survey(published)
    found, every = wanted.among(events), [each for event in events for each in event.sightings]
    seen, frames = [each for each in every if each.state.is_sighting], [f for event in events for f in event.frames]
    return {
        "total": len(found),
        "rows": [view.row(*each) for each in found[offset : offset + limit]],
        "n_events": len(events),
        "n_frames": survey.n_frames,
        "n_sightings": len(seen),
        "n_checked": sum(each.checked for each in seen),
        "classes": dict(sorted(Counter(each.name for each in seen).items())),
        "findings": Counter(each.state.value for each in every if not each.state.is_sighting),
        "sites": sorted({event.site for event in events}),
        "has_times": any(frame.start for frame in frames),
        "set_back": [frame.id for frame in frames if SET_BACK in frame.about],
        "failed": [frame.id for frame in frames if frame.failure],
    }


@router.get("/table", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def table(published: Current, wanted: Filter) -> Response:
    """Those rows as the CSV file that `classify --events` writes."""
    _, events, _ = _survey(published)
    with TemporaryDirectory() as folder:
        write_table(
            path := Path(folder, "sightings.csv"), sightings_table(events, [e for _, e in wanted.among(events)])
        )
        headers = {"Content-Disposition": f'attachment; filename="{path.name}"'}
        return Response(path.read_bytes(), headers=headers, media_type="text/csv")


@router.get("/event")
def event(published: Current, name: str, wanted: Filter) -> dict[str, Any]:
    """One event with all its frames and sightings, and its neighbours among those that pass the filter."""
    survey, events, view = _survey(published)
    if name not in survey.names:
        raise HTTPException(404, f'The survey has no event "{name}".')
    place = survey.names.index(name)
    sides = (reversed(events[:place]), events[place + 1 :])
    before, after = (next((each.name for each in own if wanted.among([each])), None) for own in sides)
    return view.whole(events[place]) | {"before": before, "after": after, "empty": survey.kinds.empty}
