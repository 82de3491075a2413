"""Events as the page shows them: every still with its boxes, and what each sighting's controls decide on."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from features.video import clip_of, is_video
from zsl.data.boxes import Box, box_at
from zsl.data.decisions import KEY_PREFIX
from zsl.data.frames import SET_BACK, Answer, Frame, State
from zsl.data.labels import Words
from zsl.data.photo_set import INBOX
from zsl.data.sightings import Event, Sighting
from zsl.data.subjects import picture_of
from zsl.data.tallies import tallies_in
from zsl.labelling.desk import Desk

ANY_SIGHTING = "sighting"
EDGE, CUT_OFF = 0.01, 0.3  # A box that comes this near to the picture's edge counts for this share of its size.

Json = dict[str, Any]


@dataclass(frozen=True)
class Wanted:
    """A filter on the rows of the table of sightings. None lets all pass."""

    finding: str | None = None  # a state's value, or `ANY_SIGHTING`
    class_name: str | None = None
    site: str | None = None
    first_day: date | None = None
    last_day: date | None = None
    checked: bool | None = None

    def among(self, events: Iterable[Event]) -> list[tuple[Event, Sighting]]:
        return [(e, each) for e in events if self.site in (None, e.site) for each in e.sightings if self._fits(each)]

    def _fits(self, row: Sighting) -> bool:
        if self.finding not in (None, row.state.value) and not (self.finding == ANY_SIGHTING and row.state.is_sighting):
            return False
        if self.class_name not in (None, row.name) or self.checked not in (None, row.checked):
            return False
        if not (self.first_day or self.last_day):
            return True
        return bool(
            (start := row.start) and (self.first_day or date.min) <= start.date() <= (self.last_day or date.max)
        )


def clarity(box: Box) -> float:
    """How well a box is likely to show its animal: by its size and the detector's confidence, unless it is cut off."""
    left, top, width, height = box.detection.area or (0.5, 0.5, 0, 0)
    is_cut_off = min(left, top, 1 - left - width, 1 - top - height) < EDGE
    return math.sqrt(width * height * (CUT_OFF if is_cut_off else 1)) * box.detection.confidence


class EventView:
    """Its subjects have the ids, boxes and keys that decisions take, and as `was` the labels that stand."""

    def __init__(self, desk: Desk, words: Words) -> None:
        self._desk, self._known, self._words = desk, desk.known, words

    def row(self, event: Event, sighting: Sighting) -> Json:
        """Return a row of the table, with the picture that shows it best."""
        frame, answer = max(sighting.shown, key=lambda each: clarity(each[1].box), default=(event.frames[0], None))
        return {
            "event": event.name,
            "site": event.site,
            "class_name": sighting.name,
            "finding": sighting.state.value,
            **{name: getattr(sighting, name) for name in ("probability", "count", "n_photos", "checked", "is_counted")},
            "start": sighting.start,
            "picture": self._subject(frame, answer),
        }

    def whole(self, event: Event) -> Json:
        tallies = tallies_in(self._words)
        counts = [(f, each) for f in event.frames for each in tallies.get(f.picture, ()) if each.label in f.counts]

        def with_subjects(sighting: Sighting) -> Json:
            own = [self._subject(*each) for each in sighting.shown if sighting.state.is_sighting]
            own += [self._tally(f, each.subject) for f, each in counts if each.label == sighting.name]
            return self.row(event, sighting) | {"subjects": list({each["key"]: each for each in own}.values())}

        every = [self._subject(*each) for each in event.shown]
        every += [self._subject(frame, None) for frame in event.frames if all(a.n_missed for a in frame.answers)]
        every += [self._tally(frame, each.subject) for frame, each in counts]
        return {
            "name": event.name,
            "site": event.site,
            "start": event.start,
            "n_frames": len(event.frames),
            "stills": self.stills(event),
            "sightings": list(map(with_subjects, event.sightings)),
            "subjects": list({each["key"]: each for each in every}.values()),
        }

    def stills(self, event: Event) -> list[Json]:
        """Return each photo of the event, and of each video the frames that have a box and a few others."""
        return [still for frame in event.frames for still in self._stills(frame)]

    def stills_of(self, ids: Sequence[str]) -> list[Json]:
        """Return frames that are in no event of the inbox."""
        photos, stills = self._known.photos, []
        for id in dict.fromkeys(ids):
            rows = self._known.frame(id)
            boxes = [(box_at(photos, row), photos.keys[row]) for row in rows]
            own = [self._drawn(box, key) for box, key in boxes if box.detection.area]
            stills += (
                [{"id": id, "name": id, "key": KEY_PREFIX + picture_of(boxes[0][1]), "boxes": own}] if rows else []
            )
        return stills

    def _stills(self, frame: Frame) -> list[Json]:
        from features.decode import BrokenPhoto

        by_number = dict[int | None, list[Answer]]()
        if is_video(frame.file):
            with suppress(BrokenPhoto):
                by_number = {number: [] for number in clip_of(Path(frame.file)).sampled}
        for each in frame.answers:
            if each.box.detection.area or each.box.detection.frame is not None:
                by_number.setdefault(each.box.detection.frame, []).append(each)
        about = {
            "name": frame.id,
            "time": frame.start,
            "problem": frame.failure,
            "was_set_back": SET_BACK in frame.about,
        }
        return [
            about
            | {title: self._subject(frame, next(iter(own), None))[title] for title in ("id", "key")}
            | {"frame": number, "boxes": [self._box(each) for each in own if each.box.detection.area]}
            for number, own in sorted((by_number or {None: []}).items(), key=lambda each: each[0] or 0)
        ]

    def _box(self, answer: Answer) -> Json:
        said = {"class_name": answer.name, "probability": answer.probability, "checked": answer.checked}
        return self._drawn(answer.box, answer.key) | said

    def _drawn(self, box: Box, key: str) -> Json:
        was = self._desk.shown(key, self._words)
        return {
            "box": box.number,
            "key": KEY_PREFIX + key,
            "was": was,
            "area": box.detection.area,
            "clarity": clarity(box),
        }

    def _subject(self, frame: Frame, answer: Answer | None) -> Json:
        """Without an answer, return the subject by which the frame's file is known."""
        if answer and answer.n_missed:
            return self._tally(frame, answer.key)
        answer = answer or next((each for each in frame.answers if not each.n_missed), None)
        id, key = (answer.id, answer.key) if answer else (frame.id, frame.picture)
        rows = self._known.frame(f"{INBOX}:{id}")  # A labelled photo may have the same id.
        return {
            "id": self._known.photos.ids[rows[0]] if rows else id,
            "box": answer and answer.box.shown,
            "key": KEY_PREFIX + key,
            "was": self._desk.shown(key, self._words),
            "is_blank": not answer or answer.state is State.EMPTY,
        }

    def _tally(self, frame: Frame, key: str) -> Json:
        own = {"box": None, "key": KEY_PREFIX + key, "was": self._desk.shown(key, self._words), "is_tally": True}
        return self._subject(frame, None) | own
