"""From decisions on photos, by id, to labels of their content."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import count, takewhile

import numpy as np

from features.errors import ZslError
from zsl.data.boxes import Box, kind_of
from zsl.data.decisions import Decision
from zsl.data.groups import TITLE, with_places
from zsl.data.labels import REJECT, Entry, Label, latest_labels, name_after
from zsl.data.photo_set import ADDED, BOX, EVENT, IN_FRAME, INBOX, TEST, TRAINING, PhotoSet
from zsl.labelling.labelled import Labelled
from zsl.names import listing, name_key, suggestion

log = logging.getLogger("zsl")


class Decider:
    """Knows a run's photos by their ids: those that are shown, and those that were rejected or have left the inbox."""

    def __init__(self, labelled: Labelled, classes: Sequence[str] = ()) -> None:
        self.labelled, self._inbox = labelled, labelled.inbox()
        self.known = labelled.with_inbox(self._inbox)
        self.spelling = {name_key(name): name for name in [*classes, *labelled.catalogue.names]}
        self.latest = latest_labels(labelled.entries)

    @cached_property
    def _copies(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, key in enumerate(self.known.keys):
            rows[key].append(row)
        return rows

    @cached_property
    def _keys(self) -> dict[str, str]:
        earlier = {
            each.id: each.key for entry in self.labelled.entries for each in entry.brought if each.origin == INBOX
        }
        in_full = {
            f"{origin}:{id}": key
            for origin, id, key in zip(self.known.origins, self.known.ids, self.known.keys, strict=True)
        }
        return earlier | in_full | dict(zip(self.known.ids, self.known.keys, strict=True))

    def knowing(self, classes: Sequence[str]) -> "Decider":
        """With further classes."""
        _ = self._copies, self._keys, self._said  # The copy shares them.
        other = copy(self)
        other.spelling = {name_key(name): name for name in reversed(classes)} | self.spelling
        return other

    def key_of(self, id: str) -> str | None:
        return self._keys.get(id)

    def first_row(self, key: str) -> int | None:
        """Of the photos with this content, one that has a label."""
        rows = self._copies.get(key, ())
        return next((row for row in rows if self.known.labels[row]), next(iter(rows), None))

    def new_labels(self, decisions: Sequence[Decision]) -> list[Label]:
        """Those that say something new."""
        stale = [each for each in decisions if each.may_be_old and self._is_stale(each)]
        if stale:
            log.warning(
                "The rows of %s are left out, as those photos have been given another label since the table was "
                "written. To overrule that, give a table of id and label alone.",
                listing(each.id for each in stale),
            )
        labels = self.labels([each for each in decisions if each not in set(stale)] if stale else decisions)
        return [
            each for each in labels if each.key not in self.labelled.decided or self.latest[each.key].name != each.name
        ]

    def labels(self, decisions: Sequence[Decision]) -> list[Label]:
        by_key = defaultdict(list)
        for decision in decisions:
            row, name = self.row_of(decision), self.name_of(decision)
            if self.known.origins[row] != TEST:
                by_key[self.known.keys[row]].append((row, name, decision))
            elif name != self.known.labels[row]:
                raise ZslError(f'{decision.place}: "{decision.id}" is withheld for testing. Correct its label in DATA.')
        labels = [self._label(key, said) for key, said in by_key.items()]
        return labels + [each for label in labels if label.origin == INBOX for each in self._of_further_boxes(label)]

    def _of_further_boxes(self, label: Label) -> Iterator[Label]:
        """They come along with an inbox photo, if the detector saw the same kind of thing in them."""
        kind = kind_of(Box.of(label.metadata.get(BOX, "")).detection)
        for key in takewhile(self._copies.__contains__, (f"{label.key}#{number}" for number in count(1))):
            own = self.known.metadata_of(row := self._copies[key][-1])
            if kind_of(Box.of(own.get(BOX, "")).detection) == kind:
                yield replace(label, key=key, id=self.known.ids[row], was="", metadata=label.metadata | _lasting(own))

    def row_of(self, decision: Decision) -> int:
        rows = self._copies.get(decision.key or self._keys.get(decision.id, ""))
        if not rows:
            problem = "has been replaced or has left" if decision.key else "is not among its photos or in its inbox"
            raise ZslError(
                f'{decision.place}: run {self.labelled.run.id} knows no photo "{decision.id}": it {problem}. Delete '
                "the row, or use the ids that `zsl review` gives."
            )
        row = next((row for row in rows if decision.id.endswith(self.known.ids[row])), rows[0])
        is_added = row != rows[0] and any(
            self.known.files[row] == each.file for each in self._said[self.known.keys[row]]
        )
        return rows[0] if is_added else row  # An inbox photo that has been decided on is the added one.

    @cached_property
    def _said(self) -> dict[str, list[Label]]:
        said = defaultdict(list)
        for label in (label for entry in self.labelled.entries for label in entry.labels):
            said[label.key].append(label)
        return said

    def _label(self, key: str, said: list[tuple[int, str, Decision]]) -> Label:
        """Rejecting a copy leaves the label with the others. A content that has a label counts once."""
        for place, (row, name, decision) in enumerate(said):
            for other_row, other, earlier in said[:place]:
                if other != name and (other_row == row or (other and name)):
                    raise ZslError(
                        f'{decision.place}: "{decision.id}" is labelled "{decision.label}", and "{earlier.label}" in '
                        f"{earlier.place}. Keep one."
                    )
        known, data, (row, name, _) = self.known, self.labelled.data, max(said, key=lambda each: bool(each[1]))
        rows = [each for each in self._copies[key] if known.origins[each] in (TRAINING, ADDED)]
        if not name and (kept := [each for each in rows if known.labels[each] and each not in {r for r, *_ in said}]):
            row, name = kept[0], known.labels[kept[0]]
        if not rows:
            was = next((known.labels[each] for each in self._copies[key] if name and known.origins[each] == TEST), "")
            photo = with_places(
                PhotoSet.of([known.ids[row].removeprefix(f"{INBOX}:")], {}, labels=name, files=known.files[row])
            )
            return Label(
                key,
                name,
                INBOX,
                known.ids[row],
                known.files[row],
                was,
                photo.metadata_of(0) | _lasting(known.metadata_of(row)),
            )
        row = row if row in rows else rows[0]
        if known.origins[row] == ADDED:
            return Label(key, name, ADDED, known.ids[row], self._said[key][0].file)
        return Label(key, name, TRAINING, known.ids[row], was=data.labels[row])

    def _is_stale(self, decision: Decision) -> bool:
        """A review lists undecided photos. A row that repeats an earlier label of one that has changed since is old."""
        row, name = self.row_of(decision), self.name_of(decision)
        key, data = self.known.keys[row], self.labelled.data
        earlier = {name_after(decision.was, self._since(decision))} - {""}
        if key in self.labelled.decided:
            earlier |= {each.name for each in self._said[key]} | set(data.labels[row : row + 1])
            return name != self.latest[key].name and name in earlier
        return name != self.known.labels[row] and name in earlier

    def _since(self, decision: Decision) -> list[Entry]:
        """The entries that are newer than its table, or may be."""
        return [entry for entry in self.labelled.entries if entry.id > decision.run_id]

    def name_of(self, decision: Decision) -> str:
        """A class may be named "reject" too, so there is a second way to say it."""
        names = [decision.label, now := name_after(decision.label, self._since(decision))]
        if decision.may_be_old and now != decision.label and name_key(decision.label) in self.spelling:
            if not (decision.run_id and name_key(decision.label) == name_key(decision.was)):
                raise ZslError(
                    f'{decision.place}: "{decision.label}" is the name of one class, and was that of "{now}". Write '
                    "the table again, or give a table of id and label alone, with the present names."
                )
            names.reverse()
        for key in map(name_key, [*names, name_after(decision.label, self.labelled.entries)]):
            if key in self.spelling:
                return self.spelling[key]
            if key in (REJECT, f"({REJECT})"):
                return ""
        hint = suggestion(decision.label, [*self.spelling.values(), REJECT])
        raise ZslError(
            f'{decision.place}: no class is named "{decision.label}".{hint} '
            f'Give a class, "{REJECT}" or nothing. A new class needs `--attributes` or `--photos`.'
        )

    def photos_of(self, labels: Sequence[Label]) -> PhotoSet:
        """Those that the labels bring."""
        rows = [self._copies[each.key][-1] - len(self.labelled.photos) for each in labels if each.brings_photo]
        return self._inbox[np.array(rows, int)]

    def entry(self, given: str, labels: list[Label]) -> Entry:
        """With the run's own id."""
        record = self.labelled.run.record
        views = self.photos_of(labels).take() if any(each.brings_photo for each in labels) else {}
        return Entry(record.run_id, record.training, given, labels=labels, models=record.models, views=views)


def _lasting(metadata: dict[str, str]) -> dict[str, str]:
    """A labelled photo's event becomes its group. The other columns of a survey's table stay out of the log."""
    kept = {title: cell for title, cell in metadata.items() if title in (BOX, IN_FRAME) or TITLE.fullmatch(title)}
    is_joined = metadata.get(EVENT, "") not in ("", metadata.get(IN_FRAME))
    return {"event": metadata[EVENT]} | kept if is_joined else kept


def rejection(names: Sequence[str]) -> str:
    """The label that drops a photo."""
    return f"({REJECT})" if REJECT in map(name_key, names) else REJECT
