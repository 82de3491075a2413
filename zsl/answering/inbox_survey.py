"""The inbox as a survey. The page and the review get from it the very result that `classify` would write."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from zsl.answering.loaded_run import LoadedRun
from zsl.answering.ranker import Ranker
from zsl.answering.surveys import Kinds, answer_survey
from zsl.data.frames import Answer, column
from zsl.data.labels import Words
from zsl.data.photo_set import EVENT, PhotoSet
from zsl.data.sightings import Event
from zsl.data.subjects import file_key, picture_of
from zsl.data.tallies import picture_tallied
from zsl.data.vectors import Vectors
from zsl.embedding.surveys import EmbeddedSurvey
from zsl.options import ClassifyOptions
from zsl.sampling import rows_by_value
from zsl.storage.inbox import Inbox
from zsl.storage.workspace import Workspace

TOP = 4  # classes of each box


class InboxSurvey:
    """An event is answered when it is first asked for, and again after a word on one of its files has changed."""

    def __init__(self, loaded: LoadedRun, inbox: Inbox, rows: PhotoSet, unknown: float, device: str) -> None:
        self.inbox, self.is_whole, unjudged = inbox, inbox.has_frames, inbox.unjudged()
        loaded = loaded if inbox.survey["boxes"] else loaded.unboxed
        self._ranker = Ranker(loaded, ClassifyOptions(top=TOP, unknown=unknown, device=device))
        self.kinds, self._lock = Kinds(loaded), threading.Lock()
        rows = replace(rows, views={view: Vectors.of(each) for view, each in rows.take().items()})
        self._parts = (inbox.frames() if self.is_whole else _frames_among(rows), rows, unjudged)
        self._rows_of = [rows_by_value(column(each, EVENT)) for each in self._parts]
        self.names, self.n_frames = list(self._rows_of[0]), len(self._parts[0])
        self._events_of = defaultdict[str, set[str]](set)  # by a file's key
        for part in (rows, unjudged):
            for key, event in zip(part.keys, column(part, EVENT), strict=True):
                self._events_of[file_key(key)].add(event)
        self._answered, self._words = dict[str, Event](), Words()

    @staticmethod
    def of(loaded: LoadedRun, unknown: float | None, device: str) -> "InboxSurvey | None":
        """Return None if the inbox is no survey, or was scanned with other models than the run's."""
        if not ((inbox := Inbox.of(Workspace.of(loaded.run))) and inbox.survey):
            return None
        rows = inbox.photos(loaded.run.record.models)
        return (
            InboxSurvey(loaded, inbox, rows, unknown or 0, device) if len(rows) or not inbox.survey["widths"] else None
        )

    def events_with(self, subjects: Iterable[str]) -> set[str]:
        """Return the names of the events that have these subjects' files."""
        return {name for each in subjects for name in self._events_of.get(picture_tallied(each), ())}

    def events(self, words: Words, names: Collection[str] | None = None) -> list[Event]:
        """Return these events, or all, as they are with these words."""
        names = self.names if names is None else [name for name in names if name in self._rows_of[0]]
        with self._lock:
            changed = (each for each in words.keys() | self._words.keys() if words.get(each) != self._words.get(each))
            for name in self.events_with(changed):
                self._answered.pop(name, None)
            self._words = words
            if lacking := [name for name in names if name not in self._answered]:
                frames, rows, unjudged = (
                    part[np.array(sorted(row for name in lacking for row in own.get(name, ())), int)]
                    for part, own in zip(self._parts, self._rows_of, strict=True)
                )
                survey = EmbeddedSurvey(frames, rows, unjudged, bool(self.inbox.survey["boxes"]))
                result = answer_survey(self._ranker, survey, self.kinds, words)
                self._answered |= {each.name: each for each in result.events}
            return [self._answered[name] for name in names]

    def answers(self, words: Words, names: Collection[str] | None = None) -> dict[tuple[str, str, int | None], Answer]:
        """Return the answers of these events, or of all, by their event, picture and box."""
        return {
            (event.name, picture_of(answer.key), answer.box.shown): answer
            for event in self.events(words, names)
            for _, answer in event.shown
        }


def _frames_among(rows: PhotoSet) -> PhotoSet:
    """Return the frames that have a box, which are all that an inbox of release 0.3 knows."""
    return replace(rows, views={})[np.sort(np.unique(rows.ids, return_index=True)[1])]
