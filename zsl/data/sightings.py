"""A survey's events, and its table of what was seen, where and when: a row for each event and class."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import pyarrow as pa

from zsl.data.events import folder_of
from zsl.data.frames import Answer, Frame, State

COLUMNS = {
    "event": pa.string(),
    "class_name": pa.string(),
    "probability": pa.float32(),
    "count": pa.int64(),
    "n_photos": pa.int64(),
    "start": pa.timestamp("s"),
    "end": pa.timestamp("s"),
    "checked": pa.bool_(),
    "finding": pa.string(),
}

Shown = tuple[Frame, Answer]


class Span:
    """The time that some frames cover."""

    frames: Sequence[Frame]

    @property
    def start(self) -> datetime | None:
        return min(filter(None, (each.start for each in self.frames)), default=None)

    @property
    def end(self) -> datetime | None:
        return max(filter(None, (each.end for each in self.frames)), default=None)


@dataclass(frozen=True)
class Sighting(Span):
    """An event's subjects of one class. An event without any has one of these all the same, whose state says why."""

    event: str
    state: State
    name: str
    frames: Sequence[Frame]
    shown: Sequence[Shown]
    count: int
    checked: bool
    is_counted: bool = False  # whether the count is a person's

    @property
    def probability(self) -> float | None:
        """That of its surest subject. An event is only as surely empty as its least sure frame."""
        found = [answer.probability for _, answer in self.shown]
        return (max if self.state.is_sighting else min)(found, default=None)

    @property
    def n_photos(self) -> int:
        return len({answer.id for _, answer in self.shown}) if self.state.is_sighting else len(self.frames)


@dataclass(frozen=True)
class Event(Span):
    name: str
    frames: Sequence[Frame]
    failed_name: str = State.FAILED.value  # as tables spell that state

    @property
    def site(self) -> str:
        return self.frames[0].site

    @property
    def shown(self) -> list[Shown]:
        return [(frame, answer) for frame in self.frames for answer in frame.answers]

    @cached_property
    def sightings(self) -> list[Sighting]:
        classes = defaultdict[tuple[str, State], list[Shown]](list)
        for frame, answer in self.shown:
            if answer.state.is_sighting:
                classes[answer.name, answer.state].append((frame, answer))
        order = sorted(classes, key=lambda each: (each[0], each[1].value))
        return [self._sighting(name, state, classes[name, state]) for name, state in order] or [self._nothing()]

    def _sighting(self, name: str, state: State, shown: list[Shown]) -> Sighting:
        """Its count is a person's, or else the most in one frame. A group has the sum of its counted classes too."""
        counted = dict[str, int]()
        for label in {answer.label for _, answer in shown} if state is not State.UNKNOWN else ():
            own = [answer for _, answer in shown if answer.label == label]
            if said := [frame.counts[label] for frame in self.frames if label in frame.counts]:
                counted[label] = max(said)
            elif missed := max(each.n_missed for each in own):
                counted[label] = max(missed, _most_in_a_frame(each for each in own if not each.n_missed))
        count = sum(counted.values()) + _most_in_a_frame(answer for _, answer in shown if answer.label not in counted)
        frames, checked = list({frame.id: frame for frame, _ in shown}.values()), any(a.checked for _, a in shown)
        return Sighting(self.name, state, name, frames, shown, count, checked or bool(counted), bool(counted))

    def _nothing(self) -> Sighting:
        """An event is checked once its boxes are, or all its frames if it has no box."""
        state = next(state for state in State if any(frame.state is state for frame in self.frames))
        if state is State.FAILED:
            return Sighting(self.name, state, self.failed_name, self.frames, [], 0, False)
        shown, answers = [each for each in self.shown if each[1].state is state], [each for _, each in self.shown]
        checked = all(each.checked for each in [each for each in answers if each.is_guess] or answers)
        return Sighting(self.name, state, shown[0][1].name, self.frames, shown, 0, checked)


def _most_in_a_frame(answers: Iterable[Answer]) -> int:
    return max(Counter(each.id for each in answers).values(), default=0)


def events_among(frames: Iterable[Frame], failed_name: str) -> list[Event]:
    """Return the events in the order of their first frames, each with its frames in the order of time."""
    found = defaultdict(list)
    for frame in frames:
        found[frame.event].append(frame)
    return [
        Event(name, sorted(own, key=lambda frame: frame.start or datetime.max), failed_name)
        for name, own in found.items()
    ]


def sightings_table(events: Sequence[Event], sightings: Iterable[Sighting] | None = None) -> pa.Table:
    """Return a row for each of the events' sightings, or for some of them."""
    frames = [frame for event in events for frame in event.frames]
    # Without zsl's own metadata, and without what differs in every frame, such as its file's name.
    titles = [
        title
        for title in {title for frame in frames for title in frame.about} - COLUMNS.keys()
        if title == title.lower()
        if len(events) == len(frames) or len({frame.about.get(title) for frame in frames}) < len(frames)
    ]
    places = {"folder": lambda f: folder_of(f.id), "site": lambda f: f.site, "camera": lambda f: f.camera}
    cells = places | {title: lambda frame, title=title: frame.about.get(title) for title in titles}
    rows = [
        {title: "; ".join(dict.fromkeys(filter(None, map(cell, each.frames)))) or None for title, cell in cells.items()}
        | {title: getattr(each, title) for title in COLUMNS.keys() - {"class_name", "finding"}}
        | {"class_name": each.name, "finding": each.state.value}
        for each in ((each for event in events for each in event.sightings) if sightings is None else sightings)
    ]
    return pa.Table.from_pylist(rows, pa.schema(COLUMNS | dict.fromkeys(["folder", *sorted(cells)], pa.string())))
