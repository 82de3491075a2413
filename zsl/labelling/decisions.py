"""From decisions on photos and boxes, as people name them, to statements on subjects."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from features.errors import ZslError
from zsl.data.boxes import EMPTY, FINER, box_at, spelling_of_empty
from zsl.data.decisions import Decision
from zsl.data.entries import name_after, since, statements_of
from zsl.data.groups import TITLE, with_places
from zsl.data.labels import DATA, REJECT, UNJUDGED, Statement, word_on
from zsl.data.photo_set import ADDED, BOX, EVENT, IN_FRAME, INBOX, TEST, TRAINING, Arrays, PhotoSet
from zsl.labelling.brought import views_to_keep
from zsl.labelling.known import Known
from zsl.labelling.reviewed import confirmed_keys
from zsl.labelling.words import finding_of
from zsl.names import listing, name_key, suggestion

log = logging.getLogger("zsl")


class Said(NamedTuple):
    row: int
    name: str  # of the class; "" rejects
    decision: Decision


class Decider:
    """Makes the statements of one action, which all have its time. `classes` are new ones that it may name."""

    def __init__(self, known: Known, classes: Iterable[str] = ()) -> None:
        self.known, self.photos, self.labelled = known, known.photos, known.labelled
        self.waiting, self.time = known.waiting(), known.label_log.next_time()
        self.words = known.words(self.waiting)
        names = [*classes, *self.labelled.catalogue.names]
        # What a detector answers is a label too.
        if BOX in self.photos.metadata or len(self.photos) > len(known.judged):
            names = [spelling_of_empty([self.labelled.run.record.empty_label]) or EMPTY, *FINER, *names]
        self.spelling = {name_key(name): name for name in names}

    def news(self, decisions: Sequence[Decision]) -> list[Statement]:
        """The statements of a table that say something new."""
        every = self.said(decisions)
        if stale := {each for each in every if each.decision.may_be_old and self._is_stale(each)}:
            log.warning(
                "The rows of %s are left out, as those photos have been given another label since the table was "
                "written. To overrule that, give a table of id and label alone.",
                listing(dict.fromkeys(each.decision.id for each in every if each in stale)),
            )
        # A row of the review that keeps a doubted label confirms it, also if that label was a decision.
        kept = {
            self.photos.keys[e.row] for e in every if e.decision.was and name_key(e.decision.was) == name_key(e.name)
        }
        kept -= confirmed_keys(self.labelled)
        statements = self.statements([each for each in every if each not in stale])
        return [each for each in statements if each.subject in kept or not self._is_known(each)]

    def _is_known(self, statement: Statement) -> bool:
        if statement.brings_photo and statement.subject not in self._held:  # It has a label, and now its vectors too.
            return False
        words = (word_on(each, statement.subject) for each in (self.labelled.words, self.words))
        return all(word and word.is_decision and word.label == statement.label for word in words)

    @cached_property
    def _held(self) -> set[str]:
        return set(self.labelled.photos.keys)

    def said(self, decisions: Sequence[Decision]) -> list[Said]:
        """For each subject that is meant. A frame's label spares the boxes that have a decision of their own."""
        names = list(map(self.name_of, decisions))
        every = [
            Said(row, name, each) for each, name in zip(decisions, names, strict=True) for row in self._rows(each, name)
        ]
        named = {self.photos.keys[each.row] for each in every if each.decision.box is not None}
        return [each for each in every if each.decision.box is not None or self.photos.keys[each.row] not in named]

    def _rows(self, decision: Decision, name: str) -> list[int]:
        place, id, _, box, key, *_ = decision
        if rows := self.known.rows(id, box, key, name):
            return rows
        if not (frame := self.known.frame(id, key)):
            problem = "has been replaced or has left" if key else "is not among its photos or in its inbox"
            raise ZslError(
                f'{place}: run {self.labelled.run.id} knows no photo "{id}": it {problem}. Delete the row, or use the '
                "ids that `zsl review` gives."
            )
        numbers = sorted(number for row in frame if (number := box_at(self.photos, row).shown) is not None)
        has = f"Its boxes are {', '.join(map(str, numbers))}" if numbers else "It has none"
        raise ZslError(
            f'{place}: "{id}" {"no longer has that box" if key else f"has no box {box}"}. {has}. Delete the row, or '
            "use the boxes that `zsl review` gives."
        )

    def statements(self, every: Iterable[Said]) -> list[Statement]:
        by_subject = defaultdict(list)
        for each in every:
            if self.photos.origins[each.row] != TEST:
                by_subject[self.photos.keys[each.row]].append(each)
            elif each.name != self.photos.labels[each.row]:
                place, id, *_ = each.decision
                raise ZslError(f'{place}: "{id}" is withheld for testing. Correct its label in DATA.')
        chosen = {subject: self._one_label(subject, own) for subject, own in by_subject.items()}
        names = {subject: name for subject, (_, name) in chosen.items()}
        return [
            replace(self._statement(subject, row, name), for_picture=self._holds_for_picture(row, names))
            for subject, (row, name) in chosen.items()
        ]

    def _holds_for_picture(self, row: int, names: dict[str, str]) -> bool:
        """Whether the row is one of its frame's main boxes, and these labels leave all of those with one label."""
        if not box_at(self.photos, row).detection.area:
            return False
        main = set(self.photos.keys[self.known.rows(self.photos.ids[row], None, "", "")])
        labels = {names[key] if key in names else self.known.label_of(key, self.words) for key in main}
        return self.photos.keys[row] in main and len(labels) == 1

    def _one_label(self, subject: str, every: list[Said]) -> tuple[int, str]:
        """The row that the subject is to count by, and its label. Rejecting a copy leaves the label with the others."""
        ids = self.photos.ids
        for place, (row, name, decision) in enumerate(every):
            for other_row, other, earlier in every[:place]:
                if other != name and (ids[other_row] == ids[row] or (other and name)):
                    raise ZslError(
                        f'{decision.place}: "{decision.id}" is labelled "{decision.label}", and "{earlier.label}" in '
                        f"{earlier.place}. Keep one."
                    )
        row, name, _ = max(every, key=lambda each: bool(each.name))
        if name or not (label := self.known.label_of(subject, self.words)):
            return row, name
        rejected = [each.row for each in every]
        holder = next(
            (each for each in self._holders(subject) if not any(self._are_one(each, r) for r in rejected)), None
        )
        return (row, "") if holder is None else (holder, label)

    def _holders(self, subject: str) -> list[int]:
        """The copies of a labelled subject by which it has that label."""
        photos, rows, word = self.photos, self.known.copies(subject), word_on(self.words, subject)
        if in_data := [row for row in rows if photos.origins[row] in (TRAINING, TEST)]:
            chosen = [row for row in in_data if word and word.origin != DATA and photos.ids[row] == word.id]
            return chosen or in_data
        if not (word and Path(word.file).is_file()):
            return []
        own = [row for row in rows if photos.files[row] == word.file]
        return own or [row for row in rows if photos.origins[row] == ADDED]

    def _are_one(self, holder: int, rejected: int) -> bool:
        """Whether two rows of a subject are one photo, and not two copies. An added photo is that of its label."""
        one, other = (self.photos.files[row] or self.photos.ids[row] for row in (holder, rejected))
        return one == other or self.photos.origins[rejected] == ADDED

    def _statement(self, subject: str, row: int, name: str) -> Statement:
        photos, copies, data = self.photos, self.known.copies(subject), self.labelled.data
        in_data = {data.labels[each] for each in self.known.rows_of_picture(subject) if each < len(data)}
        plain = replace(finding_of(self.labelled.run), subject=subject, label=name, origin=TRAINING, time=self.time)
        plain = replace(plain, in_data=tuple(sorted(in_data)))
        if rows := [each for each in copies if photos.origins[each] == TRAINING] or [row] * (row < len(data)):
            row = row if row in rows else rows[0]
            box = {BOX: cell} if (cell := photos.metadata_of(row).get(BOX)) else {}
            return replace(plain, id=photos.ids[row], metadata=box)
        origin = ADDED if copies[0] < len(self.known.judged) else UNJUDGED
        earlier = [each for each in self.known.said_of(subject) if each.subject == subject and not each.undoes]
        if photos.origins[row] == ADDED and earlier:
            return replace(
                plain, origin=origin, id=earlier[-1].id, file=earlier[-1].file, metadata=earlier[-1].metadata
            )
        id, file = photos.ids[row], photos.files[row]
        places = with_places(PhotoSet.of([id.removeprefix(f"{INBOX}:")], {}, labels=name, files=file)).metadata_of(0)
        return replace(plain, origin=origin, id=id, file=file, metadata=places | _lasting(photos.metadata_of(row)))

    def _is_stale(self, said: Said) -> bool:
        """A review lists undecided photos. A row that repeats an earlier label of one that has changed since is old."""
        subject, data, decision = self.photos.keys[said.row], self.labelled.data, said.decision
        earlier = {name_after(decision.was, since(decision.run_id, self.labelled.entries))} - {""}
        if (word := word_on(self.words, subject)) and word.is_decision:
            every = [*self.known.said_of(subject), *self._waiting_on.get(subject, ())]
            earlier |= {each.label or "" for each in every if each.subject == subject and each.label is not None}
            earlier |= set(data.labels[said.row : said.row + 1])
        return said.name != self.known.label_of(subject, self.words) and said.name in earlier

    @cached_property
    def _waiting_on(self) -> dict[str, list[Statement]]:
        statements = defaultdict(list)
        for each in statements_of(self.waiting):
            statements[each.subject].append(each)
        return statements

    def name_of(self, decision: Decision) -> str:
        """A class may be named "reject" too, so there is a second way to say it."""
        names = [decision.label, now := name_after(decision.label, since(decision.run_id, self.labelled.entries))]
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

    def photos_of(self, statements: Sequence[Statement]) -> PhotoSet:
        """The photos that the statements bring, with their views."""
        n_judged = len(self.known.judged)
        copies = (self.known.copies(each.subject) for each in statements if each.brings_photo)
        return self.known.with_views([max(row for row in rows if row < n_judged) for rows in copies])

    def views_of(self, statements: Sequence[Statement]) -> Arrays:
        return views_to_keep(self.photos_of(statements)) if any(each.brings_photo for each in statements) else {}


def _lasting(metadata: dict[str, str]) -> dict[str, str]:
    """A labelled photo's event becomes its group. The other columns of a survey's table stay out of the log."""
    kept = {title: cell for title, cell in metadata.items() if title in (BOX, IN_FRAME) or TITLE.fullmatch(title)}
    is_joined = metadata.get(EVENT, "") not in ("", metadata.get(IN_FRAME))
    return {"event": metadata[EVENT]} | kept if is_joined else kept


def rejection(names: Sequence[str]) -> str:
    """The label that drops a photo."""
    return f"({REJECT})" if REJECT in map(name_key, names) else REJECT
