"""What people and DATA have said of subjects, and which label stands."""

from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from zsl.data.boxes import Box, kind_of, spelling_of_empty
from zsl.data.photo_set import ADDED, BOX, TRAINING, PhotoSet
from zsl.data.subjects import picture_of
from zsl.names import name_key

# The origins of statements. A decision has that of its photo: `TRAINING`, or `ADDED` if the workspace keeps the photo.
GIVEN = "given"  # `add` was handed the photo with this label.
UNJUDGED = "unjudged"  # a decision on what meets no model: a frame without a box, or the box of a passer-by
COUNTED, MISSED = "counted", "missed"  # a person's count for an event, and animals that have no box
DATA = "data"  # A training found the picture in DATA.
UNDO = "undo"
REJECT = "reject"


@dataclass(frozen=True)
class Statement:
    subject: str  # its key
    label: str | None  # a class. "" rejects the subject, and None leaves it to DATA or to the inbox.
    origin: str
    time: int  # in microseconds since 1970. The statements of one action share it.
    run: str  # the run whose names for the classes it uses
    id: str = ""
    file: str = ""
    in_data: tuple[str, ...] = ()  # the labels that DATA gave the picture at the time
    undoes: int = 0  # the time of the statement on this subject that it takes back
    metadata: dict[str, str] = field(default_factory=dict, compare=False)  # of a photo outside DATA, with its box
    data: str = ""  # the path of the DATA that `in_data` is from
    for_picture: bool = False  # of a box: whether it left all the frame's main boxes with this label
    count: int = 0  # how many of the class were counted or missed

    @property
    def brings_photo(self) -> bool:
        return self.origin in (GIVEN, ADDED)

    @property
    def is_decision(self) -> bool:
        """Whether a person has looked at the subject in a review."""
        return self.origin not in (GIVEN, DATA) and self.label is not None


Words = dict[str, dict[str, Statement]]  # the statement that stands, by picture and then by subject


def labels_now(data: Iterable[Statement], statements: Iterable[Statement]) -> Words:
    """The newest word on each subject that has not been undone.

    `data` has what trainings found in DATA. That is a word only where it is news: a label that this DATA did not give
    the picture before or, if the picture is new to this DATA, one that the picture has never had.
    """
    words, had, found = Words(), defaultdict[str, set[str]](set), set[tuple[str, str]]()
    filed = dict[tuple[str, str], tuple[str, ...]]()  # by picture and DATA, the labels that it had there
    for each in sorted([*data, *not_undone(statements)], key=_time):
        own, place = words.setdefault(picture := picture_of(each.subject), {}), (picture, each.data)
        if each.origin == DATA:
            news = _without(each.in_data, filed.get(place, had[picture]))
            for word in [word for word in own.values() if news and _gives_way(word, each, place in filed)]:
                own[word.subject] = replace(word, label=news[0], origin=DATA, time=each.time)
            found.add(place)
        elif each.origin != UNDO:
            own[each.subject] = each
        if each.in_data and (each.origin == DATA or place not in found):  # A person may have seen an older run.
            filed[place] = each.in_data
        had[picture] |= {each.label or "", *each.in_data}
    return words


def _gives_way(word: Statement, finding: Statement, was_moved: bool) -> bool:
    """A folder's name says nothing of a frame's hiker, nor, when the frame is first filed, of its second animal."""
    is_passer_by = word.origin not in (TRAINING, DATA) and kind_of(Box.of(word.metadata.get(BOX, "")).detection)
    is_meant = word.for_picture or word.subject == finding.subject or (was_moved and not is_passer_by)
    return is_meant and bool(_without([word.label or ""], finding.in_data))


def not_undone(statements: Iterable[Statement]) -> list[Statement]:
    """The statements that count, the oldest first. An undo can be undone too."""
    undone, counting = set[tuple[str, int]](), []
    for each in sorted(statements, key=_time)[::-1]:
        if (each.subject, each.time) not in undone:
            undone.add((each.subject, each.undoes))
            counting.append(each)
    return counting[::-1]


def _time(statement: Statement) -> int:
    return statement.time


def _without(labels: Iterable[str], others: Iterable[str]) -> list[str]:
    keys = set(map(name_key, others))
    return [label for label in labels if name_key(label) not in keys]


def word_on(words: Words, subject: str) -> Statement | None:
    """The statement that gives a subject its label, if any does.

    A picture that was labelled whole lends its label to boxes that are drawn later, unless it was called empty for
    want of a box. Boxes lend their label to the whole picture if they agree.
    """
    if not (own := words.get(picture := picture_of(subject))):
        return None
    whole = own.get(picture)
    if subject != picture:
        is_blank = whole and whole.origin == UNJUDGED and spelling_of_empty([whole.label or ""])
        word = max(filter(None, [own.get(subject), None if is_blank else whole]), key=_time, default=None)
    else:
        word = max((each for each in own.values() if each.for_picture or each is whole), key=_time, default=None)
    return word if word and word.label is not None else None


def found_in_data(data: PhotoSet, pictures: Container[str], like: Statement) -> list[Statement]:
    """A statement of DATA's labels for each of these pictures that it has. `like` gives the time and the path."""
    labels = defaultdict[str, dict[str, None]](dict)
    for key, label in zip(data.keys, data.labels, strict=True) if pictures else ():
        if (picture := picture_of(key)) in pictures:
            labels[picture][label] = None
    return [replace(like, subject=picture, in_data=tuple(sorted(own))) for picture, own in labels.items()]


def with_labels(data: PhotoSet, kept: PhotoSet, words: Words) -> PhotoSet:
    """DATA's photos and then the added ones, with the labels that stand. A photo that is left out has none.

    `kept` has the subjects that statements bring. A subject that has a person's label counts once.
    """
    labels, origins, copies = data.labels.copy(), data.origins.copy(), defaultdict(list)
    for row in np.flatnonzero([picture_of(key) in words for key in data.keys] if words else []).tolist():
        copies[data.keys[row]].append(row)
    counted, is_kept = set(copies), set(kept.keys)
    for key, rows in copies.items():
        if word := word_on(words, key):
            counted.add(word.subject)
        if word and word.origin != DATA:
            chosen = word.id if word.id in data.ids[rows] else data.ids[rows[0]]
            labels[rows] = np.where(data.ids[rows] == chosen, word.label or "", "")
            if word.label and word.subject in is_kept:
                origins[rows] = TRAINING  # It is fitted on, so it cannot be tested.
    added = kept[np.array([key not in counted for key in kept.keys], bool)]
    own = ((key, word_on(words, key)) for key in added.keys)
    names = [word.label if word and (word.subject == key or word.subject not in is_kept) else "" for key, word in own]
    photos = PhotoSet.join([data.having(labels=labels, origins=origins), added.having(labels=names, origins=ADDED)])
    return photos.with_distinct_ids() if len(added) else photos
