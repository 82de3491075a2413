"""Deciding on photos, by several people at once. A decision waits in the log until it is published."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from features.errors import ZslError
from features.files import write_bytes
from features.photos import ENDINGS
from features.pictures import picture_key
from zsl.data.boxes import Box, box_at
from zsl.data.decisions import KEY_PREFIX, Decision
from zsl.data.entries import Entry, name_after, statements_of
from zsl.data.labels import UNDO, Statement, Words, not_undone, word_on
from zsl.data.photo_set import ADDED, BOX, INBOX, TEST, TRAINING, Arrays, PhotoSet
from zsl.data.subjects import file_key, picture_of
from zsl.data.tallies import is_tally
from zsl.labelling.decisions import Decider, Said, rejection
from zsl.labelling.known import Known
from zsl.labelling.tallying import count_of, tally
from zsl.names import name_key
from zsl.options import ModelSettings
from zsl.storage.label_log import copy_of

ANY = object()  # in place of a label that was shown


class Conflict(ZslError):
    """What was decided on has changed since it was shown."""


class DecidedMeanwhile(Conflict):
    """Someone has given the subject another label than the one that was shown, and than the one that is asked for."""

    def __init__(self, id: str, label: str | None) -> None:
        now = f'called it "{label}"' if label else "taken its label back"
        super().__init__(f"Someone has {now} meanwhile: {id}. Your decision was not kept.")
        self.label = label


class Unknown(ZslError):
    """No such photo or class."""


class Asked(NamedTuple):
    id: str
    label: str | None  # None gives the photo back to the inbox
    is_new: bool = False  # whether the label may be a new class
    box: int | None = None
    key: str | None = None
    was: object = ANY  # the label that was shown, or None
    undecided: bool = False  # whether it was shown as waiting for a decision
    n_animals: int | None = None  # With it, the event has so many of the class, and the subject keeps its label.
    is_missed: bool | None = None  # whether those have no box

    @property
    def is_tally(self) -> bool:
        return self.n_animals is not None or is_tally(self.key or "")


class TakenBack(NamedTuple):
    batch: str | None  # of the undo, if there was anything to undo
    redo: list[Asked]  # the decisions that bring back what has changed
    n_overruled: int  # the photos that keep a newer decision


class Made(NamedTuple):
    """A waiting entry as the page names it: by its first photo, and the label that was asked for."""

    id: str
    label: str | None
    batch: str

    @staticmethod
    def of(waiting: Entry) -> "Made":
        id, label = json.loads(waiting.given)
        return Made(id, label, waiting.id)


class Desk:
    """The photos of one run. Its methods that change the log need the log's `waiting_lock`."""

    def __init__(self, known: Known) -> None:
        self.known, self.label_log, self.run = known, known.label_log, known.labelled.run
        self.rejection = rejection(known.labelled.catalogue.names)

    def words(self) -> Words:
        return self.known.words(self.known.waiting())

    def shown(self, subject: str, words: Words) -> str | None:
        """A subject's label as the page shows it."""
        return self.rejection if (label := self.known.label_of(subject, words)) == "" else label

    def pending(self) -> dict[str, Any]:
        """How many photos publishing would change, the batch that an undo would take back, and the labels' version."""
        files = self.label_log.waiting_files()
        waiting = self.known.waiting()
        n_pending = len(pictures_changed(statements_of(waiting), self.known.words(waiting)))
        return {
            "n_pending": n_pending,
            "last": Made.of(waiting[-1])._asdict() if waiting else None,
            "rejection": self.rejection,
            "version": f"{self.run.id} {files[-1].stem if files else ''}",
        }

    def new_classes(self) -> list[str]:
        present = set(map(name_key, self.known.labelled.catalogue.names))
        names = (each.label for each in statements_of(self.known.waiting()) if each.label)
        return [name for name in dict.fromkeys(names) if name_key(name) not in present]

    def decide(self, decisions: Sequence[Asked]) -> str:
        """All or none of them. Returns the batch."""
        decider = self._decider(each.label for each in decisions if each.is_new)
        return self._keep_said(decider, [(each, self._said(decider, each)) for each in decisions])

    def decide_some(self, decisions: Sequence[Asked]) -> tuple[str | None, list[tuple[Asked, ZslError]]]:
        """Keep the decisions that can be kept. Returns their batch, and the others with their reasons."""
        decider, said, refused = self._decider(each.label for each in decisions if each.is_new), [], []
        for each in decisions:
            try:
                said.append((each, self._said(decider, each)))
            except ZslError as error:
                refused.append((each, error))
        return self._keep_said(decider, said) if said else None, refused

    def _keep_said(self, decider: Decider, said: list[tuple[Asked, list[Said]]]) -> str:
        # Of two decisions on a subject the later counts, unless the later only rejects a copy.
        latest = {(self.known.photos.ids[e.row], self.known.photos.keys[e.row]): e for _, own in said for e in own}
        labels = {key: each.name for (_, key), each in latest.items() if each.name}
        every = [each._replace(name=each.name and labels[key]) for (_, key), each in latest.items()]
        returned = {self.known.photos.keys[e.row] for asked, own in said if asked.label is None for e in own}
        statements = [replace(e, label=None) if e.subject in returned else e for e in decider.statements(every)]
        statements += [self._tally(decider, asked) for asked, _ in said if asked.is_tally]
        return self._keep(said[0][0], statements, decider.views_of(statements))

    def _tally(self, decider: Decider, asked: Asked) -> Statement:
        name = decider.name_of(Decision("The page", asked.id, asked.label or self.rejection))
        return tally(
            decider, asked.id, (asked.key or "").removeprefix(KEY_PREFIX), name, asked.n_animals, asked.is_missed
        )

    def _decider(self, new: Iterable[str | None]) -> Decider:
        names = [" ".join((name or "").split()) for name in new]
        if unfit := [name for name in names if name_key(name) in ("", name_key(self.rejection))]:
            raise ZslError(f'A class cannot be named "{unfit[0]}". Choose another name.')
        return Decider(self.known, [*names, *self.new_classes()])

    def _said(self, decider: Decider, asked: Asked) -> list[Said]:
        photos, key = self.known.photos, (asked.key or "").removeprefix(KEY_PREFIX)
        if asked.is_tally:
            statement = self._tally(decider, asked)
            self._check_unchanged(asked, statement.subject, statement.label or "", decider.words)
            return []
        if frame := self.known.frame(asked.id):
            picture, file = picture_of(photos.keys[frame[0]]), Path(photos.files[frame[0]])
            is_replaced = (
                photos.origins[frame[0]] == INBOX and file.is_file() and picture_key(file) != file_key(picture)
            )
            if is_replaced or picture_of(key) not in ("", picture):
                raise Conflict("Another photo has taken this one's name. Look again once the inbox has been scanned.")
            if key and not self.known.rows(asked.id, asked.box, key, ""):
                raise Conflict(f"The detector no longer has this box: {asked.id}. Your decision was not kept.")
        try:
            said = decider.said(
                [Decision("The page", asked.id, asked.label or self.rejection, asked.box, key * bool(frame))]
            )
        except ZslError as error:
            raise Unknown("There is no such photo or box to review, or no such class.") from error
        copies = self.known.copies(subject := photos.keys[said[0].row])
        if photos.origins[said[0].row] == TEST or (asked.label is None and TRAINING in photos.origins[copies]):
            raise Unknown("This photo is of the training or the test data, and keeps a label there.")
        self._check_unchanged(asked, subject, said[0].name, decider.words)
        return said

    def _check_unchanged(self, asked: Asked, subject: str, name: str, words: Words) -> None:
        """Someone else's decision is a conflict only if it differs from this one, which gives the class `name`."""
        label = self.shown(subject, words)
        if asked.was is ANY or label == (asked.label and (name or self.rejection)):
            return
        renamed = name_after(asked.was, self.known.labelled.entries) if isinstance(asked.was, str) else None
        if label not in (asked.was, renamed) or (asked.undecided and self._is_confirmed(subject, words)):
            raise DecidedMeanwhile(asked.id, label)

    def _is_confirmed(self, subject: str, words: Words) -> bool:
        """Whether a subject's newest word is a decision to keep the label that it had."""
        if not (word := word_on(words, subject)) or not word.is_decision:
            return False
        waiting = statements_of(self.known.waiting())
        return self.label_at(subject, word.time - 1, waiting) == self.shown(subject, words)

    def label_at(self, subject: str, time: int, waiting: Sequence[Statement]) -> str | None:
        """A subject's label as the page would have shown it at this time."""
        own = [each for each in waiting if picture_of(each.subject) == picture_of(subject)]
        return self.shown(subject, self.known.words_on({picture_of(subject)}, own, time))

    def _keep(
        self, asked: Asked, statements: list[Statement], views: Arrays, models: dict[str, ModelSettings] | None = None
    ) -> str:
        record, batch = self.run.record, str(statements[0].time)
        entry = Entry(batch, record.training, json.dumps(asked[:2]), statements=statements, waits=True, views=views)
        self.label_log.keep_waiting(replace(entry, models=models or record.models))
        return batch

    def keep_upload(self, asked: Asked, photo: PhotoSet, models: dict[str, ModelSettings]) -> str:
        """photo: with its views. If the run knows it, this is a decision on that one. Returns the batch."""
        decider, key, photos = self._decider([asked.label] * asked.is_new), photo.keys[0], self.known.photos
        if rows := self.known.rows_of_picture(key):
            if photos.origins[rows[0]] == INBOX and not Path(file := photos.files[rows[0]]).is_file():
                copy = copy_of(self.label_log.workspace, Statement(key, None, ADDED, 0, "", file=file))
                write_bytes(copy, Path(photo.files[0]).read_bytes())  # The upload is all that is left of it.
            return self.decide([asked._replace(id=photos.ids[rows[0]])])
        label = decider.name_of(Decision("The page", asked.id, asked.label or ""))
        self._check_unchanged(asked, key, label, decider.words)
        id = f"upload/{key[:8]}/{Path(asked.id).name}" + ".jpg" * (not asked.id.lower().endswith(ENDINGS))
        statement = Statement(key, label, ADDED, decider.time, self.run.id, id, id)
        write_bytes(copy_of(self.label_log.workspace, statement), Path(photo.files[0]).read_bytes())
        return self._keep(asked._replace(id=id), [statement], photo.take(), models)

    def undo(self, id: str | None, batch: str | None) -> Made:
        """Take back a waiting batch, or the last waiting decision on a photo, or else the last batch."""
        waiting = [entry for entry in self.known.waiting() if batch in (None, "", entry.id)]
        if id is not None:
            pictures = {picture_of(self.known.photos.keys[row]) for row in self.known.frame(id)}
            waiting = [
                replace(entry, statements=own)
                for entry in waiting
                if (own := [e for e in entry.statements if e.id == id or picture_of(e.subject) in pictures])
                and (batch or own[0].origin != UNDO)
            ]
        if not waiting:
            raise Conflict("There is nothing to undo: that decision has been published or taken back.")
        made, first = Made.of(waiting[-1]), waiting[-1].statements[0]
        if id not in (None, made.id):
            made = made._replace(id=first.id, label=self.rejection if first.label == "" else first.label)
        self._take_back(made.id, waiting[-1].statements)
        return made

    def undo_at(self, key: str, time: int) -> Made:
        """Take back one decision of the history, be it published or not. Returns the undo, which waits."""
        subject = key.removeprefix(KEY_PREFIX)
        every = not_undone([*self.known.said_of(subject), *statements_of(self.known.waiting())])
        last = next((each for each in reversed(every) if each.subject == subject), None)
        if not last or last.time != time:
            raise Conflict("That decision has been changed or taken back meanwhile. Look at the history again.")
        return self._take_back(last.id, [last])

    def _counting(self, batches: Sequence[str]) -> list[Statement]:
        """The statements of these batches, published or waiting, that have not been undone."""
        times = {int(batch) for batch in batches if batch.isdecimal()}
        every = statements_of([*self.known.labelled.entries, *self.known.waiting()])
        return [each for each in not_undone(e for e in every if e.time in times or e.undoes) if each.time in times]

    def standing(self, batches: Sequence[str]) -> list[str]:
        """The batches of which something is left to undo."""
        return list(dict.fromkeys(str(each.time) for each in self._counting(batches)))

    def take_back(self, batch: str, key: str | None = None) -> TakenBack:
        """Undo a batch, published or not, or with `key` its decision on one subject. Newer decisions stay."""
        subject = (key or "").removeprefix(KEY_PREFIX)
        own = [each for each in self._counting([batch]) if subject in ("", each.subject)]
        if not own:
            return TakenBack(None, [], 0)
        before, classes = self.words(), self.known.labelled.catalogue.names
        undo, after = self._take_back(own[0].id, own), self.words()
        redo, overruled = [], set()
        for each in own:
            if (word := word_on(before, each.subject)) and word.time > each.time:
                overruled.add(picture_of(each.subject))
                continue
            label, box = self.shown(each.subject, before), self.named(each)[1]
            is_new, was = label not in (None, self.rejection, *classes), self.shown(each.subject, after)
            redo.append(Asked(each.id, label, is_new, box, KEY_PREFIX + each.subject, was, False, *count_of(each)))
        return TakenBack(undo.batch, redo, len(overruled))

    def named(self, statement: Statement) -> tuple[str, int | None]:
        """The id and the box by which a statement's subject is known now."""
        if rows := self.known.copies(statement.subject):
            return self.known.photos.ids[rows[0]], box_at(self.known.photos, rows[0]).shown
        return statement.id, Box.of(statement.metadata.get(BOX, "")).shown

    def _take_back(self, id: str, statements: Sequence[Statement]) -> Made:
        """No file is deleted, as a publication may be reading it."""
        time = self.label_log.next_time()
        undos = [replace(each, label=None, origin=UNDO, time=time, undoes=each.time, in_data=()) for each in statements]
        subject, waiting = undos[0].subject, statements_of(self.known.waiting())
        label = self.shown(subject, self.known.words_on({picture_of(subject)}, [*waiting, *undos]))
        return Made(id, label, self._keep(Asked(id, label), undos, {}))


def pictures_changed(waiting: Iterable[Statement], words: Words) -> set[str]:
    """The pictures of the waiting statements that no newer word has overruled. `words` include those statements."""
    return {
        picture_of(each.subject)
        for each in waiting
        if not ((word := word_on(words, each.subject)) and word.time > each.time)
    }
