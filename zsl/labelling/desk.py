"""Deciding on photos, by several people at once. A decision waits in the log until it is published."""

import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from features.errors import ZslError
from features.files import write_bytes
from features.photos import ENDINGS, digest
from zsl.data.decisions import KEY_PREFIX, Decision
from zsl.data.labels import GIVEN, WITHDRAWN, Entry, Label, latest_labels
from zsl.data.photo_set import INBOX, TRAINING, PhotoSet, frame_key
from zsl.labelling.decisions import Decider, rejection
from zsl.names import name_key
from zsl.options import ModelSettings
from zsl.storage.label_log import LabelLog, copy_of

ANY = object()  # in place of a label that was shown


class Conflict(ZslError):
    """What was decided on has changed since it was shown."""


class Unknown(ZslError):
    """No such photo or class."""


class Asked(NamedTuple):
    id: str
    label: str | None  # None gives the photo back to the inbox
    is_new: bool = False  # whether the label may be a new class
    key: str | None = None
    was: object = ANY  # the label that was shown, or None


class Made(NamedTuple):
    """A waiting decision as it was made. Those of one `batch` were made together."""

    id: str
    label: str | None
    batch: str = ""

    @staticmethod
    def of(waiting: Entry) -> "Made":
        return Made(*json.loads(waiting.given))


class Desk:
    """The photos of one run. Its methods that change the log need the log's `waiting_lock`."""

    def __init__(self, decider: Decider, label_log: LabelLog) -> None:
        self.decider, self.label_log, self.known = decider, label_log, decider.known
        self.rejection = rejection(decider.labelled.catalogue.names)

    def waiting(self) -> list[Entry]:
        """In the classes' present names, and without what a later addition has overruled."""
        entries, found = self.decider.labelled.entries, []
        for each in self.label_log.waiting():
            later = [entry for entry in entries if entry.id > each.id]
            overruled = latest_labels(later) if later else {}
            own = each.in_names_after(later)
            found.append(replace(own, labels=[label for label in own.labels if label.key not in overruled]))
        return found

    def labels(self) -> Callable[[int], str | None]:
        """From a known photo's row to its label as it is shown, for which a waiting decision counts."""
        waiting, published = latest_labels(self.waiting()), self.decider.latest

        def label_of(row: int) -> str | None:
            key = self.known.keys[row]
            if key in waiting or key in self.decider.labelled.decided:
                return self._shown(waiting.get(key) or published[key])
            return str(self.known.labels[row] or self.known.labels[self.decider.first_row(key)]) or None

        return label_of

    def _shown(self, label: Label) -> str | None:
        return None if label.origin == WITHDRAWN else label.name or self.rejection

    def new_classes(self) -> list[str]:
        names = (label.name for entry in self.waiting() for label in entry.labels if label.name)
        return [name for name in dict.fromkeys(names) if name_key(name) not in self.decider.spelling]

    def decide(self, decisions: Sequence[Asked]) -> str:
        """All or none of them. Returns the batch."""
        decider = self._knowing(each.label for each in decisions if each.is_new)
        label_of, entries = self.labels(), []
        for each in decisions:
            decision = Decision("The page", each.id, each.label or self.rejection)
            try:
                row, labels = decider.row_of(decision), decider.labels([decision])
            except ZslError as error:
                raise Unknown("There is no such photo to review, or no such class.") from error
            if not labels or (each.label is None and labels[0].origin == TRAINING):
                raise Unknown("This photo is of the training or the test data, and keeps a label there.")
            self._check(each, row, shown := label_of(row))
            if labels[0].name and not decider.name_of(decision) and shown and shown != self.rejection:
                labels = [replace(own, name=shown) for own in labels]  # The copy that stays keeps a waiting label.
            labels = [replace(own, origin=WITHDRAWN) for own in labels] if each.label is None else labels
            entries.append((each, decider.entry("", labels)))
        return self._keep(entries)

    def _knowing(self, new: Iterable[str | None]) -> Decider:
        names = [" ".join((name or "").split()) for name in new]
        if unfit := [name for name in names if name_key(name) in ("", name_key(self.rejection))]:
            raise ZslError(f'A class cannot be named "{unfit[0]}". Choose another name.')
        return self.decider.knowing([*self.new_classes(), *names])

    def _check(self, asked: Asked, row: int, label: str | None) -> None:
        key, file = self.known.keys[row], Path(self.known.files[row])
        is_replaced = self.known.origins[row] == INBOX and file.is_file() and digest(file) != frame_key(key)
        if is_replaced or asked.key not in (None, KEY_PREFIX + key):
            raise Conflict("Another photo has taken this one's name. Look again once the inbox has been scanned.")
        if asked.was is not ANY and asked.was != label:
            now = f'called it "{label}"' if label else "taken its label back"
            raise Conflict(f"Someone has {now} meanwhile: {asked.id}. Your decision was not kept.")

    def _keep(self, entries: list[tuple[Asked, Entry]]) -> str:
        batch = secrets.token_hex(8)
        self.label_log.keep_waiting(
            replace(entry, given=json.dumps(Made(each.id, each.label, batch))) for each, entry in entries
        )
        return batch

    def keep_upload(self, asked: Asked, photo: PhotoSet, models: dict[str, ModelSettings]) -> str:
        """photo: one that the run does not know, with its views."""
        label = self._knowing([asked.label] * asked.is_new).name_of(Decision("The page", asked.id, asked.label or ""))
        name, run = Path(asked.id).name + ".jpg" * (not asked.id.lower().endswith(ENDINGS)), self.decider.labelled.run
        said = Label(photo.keys[0], label, INBOX, id := f"upload/{photo.keys[0][:8]}/{name}", id)
        write_bytes(copy_of(self.label_log.workspace, said), Path(photo.files[0]).read_bytes())
        entry = Entry(run.id, run.record.training, "", labels=[said], models=models, views=photo.take())
        return self._keep([(asked._replace(id=id), entry)])

    def undo(self, id: str | None, batch: str | None) -> Made:
        """Take back a batch, or the last decision on a photo, or else the last batch."""
        waiting = list(zip(self.label_log.waiting_files(), self.label_log.waiting(), strict=True))
        if id is not None:
            key = self.decider.key_of(id)
            chosen = [each for each in waiting if Made.of(each[1]).id == id or each[1].labels[0].key == key]
            chosen = [each for each in chosen if batch in (None, Made.of(each[1]).batch)][-1:]
        elif batch := batch or (waiting and Made.of(waiting[-1][1]).batch) or None:
            chosen = [each for each in waiting if Made.of(each[1]).batch == batch]
        else:
            chosen = waiting[-1:]
        if not chosen:
            raise Conflict("There is nothing to undo: that decision has been published or taken back.")
        for file, _ in chosen:
            file.unlink()
        return Made.of(chosen[0][1])

    def history(self) -> list[dict[str, Any]]:
        """Every decision, the newest first, with the label that its photo had before."""
        labelled, found = self.decider.labelled, []
        before: dict[str, str | None] = dict(zip(labelled.data.keys, labelled.data.labels, strict=True))
        for entry, batch in self._in_order():
            for label in (each for each in entry.labels if frame_key(each.key) == each.key):
                row, now = self.decider.first_row(label.key), self._shown(label)
                if label.origin != GIVEN:
                    about = {"id": label.id if row is None else self.known.ids[row], "key": KEY_PREFIX + label.key}
                    about |= {"name": label.id, "batch": batch}
                    found.append(about | {"label": now, "before": before.get(label.key) or None})
                before[label.key] = now
        last = {each["key"]: each for each in found}
        return [each | {"stands": last[each["key"]] is each} for each in reversed(found)]

    def _in_order(self) -> Iterator[tuple[Entry, str | None]]:
        yield from ((entry, None) for entry in self.decider.labelled.entries)
        yield from ((entry, Made.of(entry).batch) for entry in self.waiting())
