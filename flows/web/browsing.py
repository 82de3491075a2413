"""Routes for looking at classes, photos and the report."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Query, Response
from fastapi.responses import HTMLResponse

from features.decode import BrokenPhoto
from features.photos import stamp
from flows.web.drawing import Size, View, drawn
from flows.web.messages import Classes, ClassRow, Overview, Photos
from flows.web.published import Current
from zsl.answering.gallery import Gallery
from zsl.data.decisions import KEY_PREFIX
from zsl.data.photo_set import ORIGINS
from zsl.data.tallies import is_tally
from zsl.names import name_key
from zsl.options.using import FindOptions
from zsl.report.page import run_page
from zsl.search_words import search_key
from zsl.stages.start import title_of
from zsl.storage.run import Run

router = APIRouter(tags=["browse"])

LEAST_FIT = 0.13  # In SigLIP, the best photo for a thing that is absent has a lower cosine to its name.
# The report has a policy of its own. This one gives it an origin from which the interface is out of reach.
REPORT_POLICY = "sandbox allow-scripts allow-downloads; frame-ancestors 'none'"

Offset = Annotated[int, Query(ge=0)]
Limit = Annotated[int, Query(ge=1, le=200)]


def card(gallery: Gallery, name: str) -> dict[str, Any]:
    return {
        "class_name": name,
        "n_photos": gallery.n_frames.get(name) or gallery.cards.n_photos.get(name, 0),
        "examples": gallery.examples(name),
    }


@router.get("/overview")
def overview(published: Current) -> Overview:
    """What the published run has."""
    gallery = published.gallery()
    record = gallery.run.record
    return Overview(
        run_id=gallery.run.id,
        title=title_of(gallery.run),
        n_classes=len(gallery.cards.matching("")),
        n_photos=gallery.n_photos(),
        n_events=len(gallery.survey.names) if gallery.survey else None,
        n_frames=gallery.survey.n_frames if gallery.survey else None,
        n_without_photos=sum(not gallery.cards.n_photos[name] for name in gallery.cards.matching("")),
        finds_text=record.has_vlm,
    )


@router.get("/classes", response_model=Classes)
def classes(
    published: Current, text: str = "", without_photos: bool = False, offset: Offset = 0, limit: Limit = 48
) -> dict[str, Any]:
    """The classes whose names, rows or prose fit `text`. Those that only waiting decisions have come first."""
    gallery = published.gallery()
    new = [name for name in gallery.desk.new_classes() if text and search_key(text) in search_key(name)]
    names = sorted([*new, *gallery.cards.matching(text)], key=lambda name: name_key(name) != name_key(text))
    names = [name for name in names if not (without_photos and gallery.cards.n_photos.get(name))]
    shown = names[offset : offset + limit]
    cards = [card(gallery, name) | {"found_in": gallery.cards.found_in(name, text)} for name in shown]
    return {"total": len(names), "classes": cards}


@router.get("/class", response_model=ClassRow)
def class_row(published: Current, name: str) -> dict[str, Any]:
    """One class, with its row of the sheet."""
    gallery = published.gallery()
    if name not in gallery.cards.number:
        raise HTTPException(404, f'No class is named "{name}".')
    return card(gallery, name) | {"sheet": list(gallery.cards.row(name).items()), "prose": gallery.cards.prose(name)}


@router.get("/photos", response_model=Photos)
def photos(
    published: Current,
    text: str | None = None,
    like: Annotated[str | None, Query(description="The id of a stored photo.")] = None,
    class_: Annotated[str | None, Query(alias="class")] = None,
    origin: Annotated[list[str] | None, Query(description="Only training, test, added or inbox photos.")] = None,
    label: Annotated[str | None, Query(description="Only the photos that have this label.")] = None,
    offset: Offset = 0,
    limit: Limit = 48,
) -> dict[str, Any]:
    """The stored photos, ranked as by `zsl find` if `text`, `like` or `class` is given."""
    gallery, search = published.gallery(), None
    if like and gallery.index.row_of(like) is None:  # `find` would take it for a path on this machine.
        raise HTTPException(404, "There is no such photo.")
    if text or like or class_:
        search = FindOptions(text=text, like=like, class_=class_, top=offset + limit, device=published.options.device)
    total, found = gallery.photos(search, origin or list(ORIGINS), label, slice(offset, offset + limit))
    fits_badly = bool(text and found and not offset and found[0]["score"] < LEAST_FIT)
    return {"total": total, "photos": found, "fits_badly": fits_badly}


@router.get("/photo", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
def photo(
    published: Current,
    id: str,
    size: Size = "small",
    box: Annotated[list[int] | None, Query(description="The boxes to draw. Default: all.")] = None,
    key: Annotated[str, Query(description="The subject's, in case another photo has taken its id.")] = "",
    view: Annotated[View, Query(description="crop is a close-up of the first of the boxes.")] = "boxes",
    frame: Annotated[int | None, Query(ge=0, description="Of a video. Default: that of the id.")] = None,
    if_none_match: Annotated[str | None, Header(include_in_schema=False)] = None,
) -> Response:
    """A stored photo, drawn anew as a JPEG with any boxes. The file itself, with its place and date, is never sent."""
    file, areas, own_frame = published.file_of(id, box or [], "" if is_tally(key) else key.removeprefix(KEY_PREFIX))
    if not file:
        raise HTTPException(404, "There is no such photo.")
    headers = {"ETag": f'"{stamp(Path(file))}:{hash(tuple(areas))}"', "Cache-Control": "private, max-age=60"}
    if if_none_match == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    try:
        return Response(
            drawn(Path(file), size, areas, view, own_frame if frame is None else frame), 200, headers, "image/jpeg"
        )
    except BrokenPhoto as error:
        raise HTTPException(404, "The photo is gone or damaged.") from error


@router.get("/report", response_class=HTMLResponse)
def report(published: Current) -> HTMLResponse:
    """The published run's report."""
    return HTMLResponse(_report_of(published.loaded().run), headers={"Content-Security-Policy": REPORT_POLICY})


@lru_cache(maxsize=1)
def _report_of(run: Run) -> bytes:
    return run_page(run, has_links=True)
