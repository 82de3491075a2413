"""Every subject that a run knows, by the id, box and key that people and tables call it by."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from zsl.data.boxes import FINER, box_at, classes_of_kind, kind_meant, kind_of
from zsl.data.entries import Entry, in_present_names, statements_of
from zsl.data.labels import Statement, Words, labels_now, word_on
from zsl.data.photo_set import ADDED, BOX, EVENT, INBOX, PhotoSet
from zsl.data.subjects import LEAST_OVERLAP, by_picture, found_again, overlap, picture_of
from zsl.labelling.labelled import Labelled
from zsl.labelling.standing import log_of_run
from zsl.labelling.words import said_by_data
from zsl.sampling import rows_by_value
from zsl.storage.inbox import Inbox
from zsl.storage.workspace import Workspace


class Known:
    """A row is a place in `photos`: first the labelled photos, then the inbox's, and last those that meet no model."""

    def __init__(self, labelled: Labelled) -> None:
        self.labelled, self.label_log = labelled, log_of_run(labelled.run)
        inbox, self.inbox = Inbox.of(Workspace.of(labelled.run)), labelled.inbox()
        judged, unjudged = PhotoSet.join([labelled.photos, self.inbox]), [labelled.unjudged]
        unjudged += [inbox.unjudged().having(origins=INBOX)] if inbox else []
        self.photos = self.as_known(PhotoSet.join([replace(judged, views={}), *unjudged])).with_distinct_ids()
        self.judged = replace(self.photos[: len(judged)], views=judged.views)

    def as_known(self, photos: PhotoSet) -> PhotoSet:
        """The photos, with each box under the key that the log or else DATA has for its subject."""
        if BOX not in photos.metadata:
            return photos
        logged = [each.subject for each in statements_of(self.label_log.entries())]
        in_data = found_again(self.labelled.data, by_picture(logged)).keys
        return found_again(photos, by_picture([*logged, *in_data]))

    def shown(self) -> PhotoSet:
        """The judged photos that have a label, and the inbox's that nobody has dealt with."""
        return self.judged[self._is_shown]

    @cached_property
    def _is_shown(self) -> np.ndarray:
        is_shown, inbox = self.judged.labels != "", np.flatnonzero(self.judged.are(INBOX))
        is_shown[inbox] |= ~self.labelled.have_word(self.judged[inbox])
        return is_shown

    def inbox_sample(self, size: int) -> PhotoSet:
        """About `size` of the inbox's shown photos, spread evenly, in whole events. DATA's vectors are not read."""
        rows = np.flatnonzero(self._is_shown & self.judged.are(INBOX))
        events = self.judged.metadata.get(EVENT, self.judged.ids)[rows]
        together = np.where(events == "", self.judged.ids[rows], events)
        chosen = set(list(dict.fromkeys(together))[:: max(1, len(rows) // size)])
        rows = rows[np.array([each in chosen for each in together], bool)]
        return replace(self.judged[rows], views=self.with_views(rows.tolist()).views)

    def with_views(self, rows: list[int]) -> PhotoSet:
        """Some of the added photos and the inbox's, without a pass over DATA's vectors."""
        return self._outside_data[np.array(rows, int) - len(self.labelled.data)].having(keys=self.photos.keys[rows])

    @cached_property
    def _outside_data(self) -> PhotoSet:
        added = self.labelled.photos.keys[len(self.labelled.data) :]
        return PhotoSet.join([self.labelled.brought.with_keys(list(added)), self.inbox])

    @cached_property
    def _frames(self) -> dict[str, list[int]]:
        return rows_by_value(self.photos.ids)

    @cached_property
    def _pictures(self) -> dict[str, list[int]]:
        return rows_by_value(map(picture_of, self.photos.keys))

    @cached_property
    def _said(self) -> dict[str, list[Statement]]:
        said = defaultdict(list)
        for each in statements_of(self.labelled.entries):
            said[picture_of(each.subject)].append(each)
        return dict(said)

    @cached_property
    def _left_the_inbox(self) -> dict[str, str]:
        """The pictures that were decided on, by the ids that they had then."""
        return {each.id: picture for picture, own in self._said.items() for each in own if each.origin == ADDED}

    @cached_property
    def _kinds(self) -> dict[str, list[str]]:
        labelled = self.labelled
        return {kind: classes_of_kind(labelled.catalogue, labelled.run.record.box_kinds, kind) for kind in FINER}

    def said_of(self, subject: str) -> list[Statement]:
        """The run's statements on a subject's picture."""
        return self._said.get(picture_of(subject), [])

    def rows_of_picture(self, subject: str) -> list[int]:
        return self._pictures.get(picture_of(subject), [])

    def copies(self, subject: str) -> list[int]:
        """The rows of one subject."""
        return [row for row in self.rows_of_picture(subject) if self.photos.keys[row] == subject]

    def frame(self, id: str, key: str = "") -> list[int]:
        """The rows of one photo or frame. With a key, they are of that picture, whatever has taken the id since."""
        origin, _, bare = id.partition(":")
        rows = self._frames.get(id) or [row for row in self._frames.get(bare, ()) if self.photos.origins[row] == origin]
        if rows and picture_of(key) in ("", picture_of(self.photos.keys[rows[0]])):
            return rows
        own = self.copies(key) or self.rows_of_picture(key or self._left_the_inbox.get(id, ""))
        return self._frames[self.photos.ids[own[0]]] if own else []

    def rows(self, id: str, box: int | None, key: str, label: str) -> list[int]:
        """The rows that a decision is on. Without a box or a region, they are the boxes of the label's kind."""
        frame, keys = self.frame(id, key), self.photos.keys
        if key != picture_of(key):
            best = max([*frame, *self.copies(key)], key=lambda row: overlap(keys[row], key), default=None)
            return [best] if best is not None and overlap(keys[best], key) >= LEAST_OVERLAP else []
        if box is not None:
            return [row for row in frame if box_at(self.photos, row).shown == box]
        if len(frame) < 2:
            return frame
        kinds = [kind_of(box_at(self.photos, row).detection) for row in frame]
        meant = kind_meant(label, self._kinds, kinds)
        return [row for row, kind in zip(frame, kinds, strict=True) if kind == meant]

    def waiting(self) -> list[Entry]:
        """In the classes' present names."""
        return in_present_names(self.label_log.waiting(), self.labelled.entries)

    def words(self, waiting: Sequence[Entry]) -> Words:
        """The words that stand once the waiting decisions count too."""
        more = statements_of(waiting)
        return self.labelled.words | self.words_on({picture_of(each.subject) for each in more}, more)

    def words_on(self, pictures: set[str], more: Iterable[Statement], until: float = math.inf) -> Words:
        """The words on these pictures at some time, from the run's statements and `more`."""
        if not pictures:
            return {}
        labelled, n_data = self.labelled, len(self.labelled.data)
        rows = np.array([row for each in pictures for row in self._pictures.get(each, ()) if row < n_data], int)
        data = said_by_data(labelled.run, labelled.entries, labelled.data[rows], pictures)
        statements = [*(each for picture in pictures for each in self._said.get(picture, ())), *more]
        return labels_now(*([each for each in own if each.time <= until] for own in (data, statements)))

    def label_of(self, subject: str, words: Words) -> str | None:
        """A subject's class by these words, or else by DATA. It is "" for a rejected subject, and None for no label."""
        if word := word_on(words, subject):
            return word.label
        return next(
            (self.labelled.data.labels[row] for row in self.copies(subject) if row < len(self.labelled.data)), None
        )
