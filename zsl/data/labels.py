"""What people have said of photos and classes, and what follows from it. A photo is known by its content."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from features.errors import ZslError
from zsl.data.catalogue import Catalogue, Class
from zsl.data.class_texts import ClassText
from zsl.data.photo_set import ADDED, BOX, INBOX, TRAINING, PhotoSet, frame_key
from zsl.data.sheets.attributes import vectorise
from zsl.data.sheets.cells.units import factor, unit_key
from zsl.names import listing, name_key
from zsl.options import ModelSettings

GIVEN = "given"  # the origin of a photo that `add` was handed; the others are decisions on photos that zsl knew
WITHDRAWN = "withdrawn"  # that of a label which takes the earlier ones back, so that the photo is open again
REJECT = "reject"


@dataclass(frozen=True)
class Label:
    key: str
    name: str  # of the class; "" rejects the photo
    origin: str
    id: str
    file: str = ""
    was: str = ""  # the photo's class in DATA at the time, if it was there
    metadata: dict[str, str] = field(default_factory=dict, compare=False)  # of a photo that it brings

    @property
    def brings_photo(self) -> bool:
        return self.origin in (GIVEN, INBOX)


@dataclass(frozen=True)
class Row:
    name: str
    description: dict[str, Any]
    units: dict[str, str]  # of the numbers, by column
    text: dict[str, str] | None
    cells: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """One call of `add` or `rename`. Its id is that of the run that it made."""

    id: str
    training: str  # that run's
    given: str
    rows: list[Row] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    merges: bool = False  # whether the new name was another class's
    follows_data: bool = False  # whether DATA has the new names already
    models: dict[str, ModelSettings] = field(default_factory=dict)  # by view
    views: dict[str, np.ndarray] = field(default_factory=dict)  # of the photos that it brings

    @property
    def names(self) -> list[str]:
        labels = (label.name for label in self.labels if label.name and label.name != label.was)
        return list(dict.fromkeys([*(row.name for row in self.rows), *labels, *self.renamed.values()]))

    @property
    def brought(self) -> list[Label]:
        return [label for label in self.labels if label.brings_photo]

    def in_names_after(self, later: Sequence["Entry"]) -> "Entry":
        if not (renames := [each for each in later if each.renamed]):
            return self
        rows = [replace(row, name=name_after(row.name, renames)) for row in self.rows]
        labels = [
            replace(each, name=name_after(each.name, renames), was=name_after(each.was, renames))
            for each in self.labels
        ]
        return replace(self, rows=rows, labels=labels)


def name_after(name: str, entries: Iterable[Entry]) -> str:
    for entry in entries:
        name = next((new for old, new in entry.renamed.items() if name_key(old) == name_key(name)), name)
    return name


def in_present_names(entries: Sequence[Entry]) -> list[Entry]:
    return [entry.in_names_after(entries[place + 1 :]) for place, entry in enumerate(entries)]


def units_of(catalogue: Catalogue) -> dict[str, str]:
    """By the key of each attribute column; "" for none."""
    stated = {title: reading.get("stated_unit", "") for title, reading in catalogue.columns.items()}
    return {name_key(each.column): unit_key(each.unit or stated.get(each.column, "")) for each in catalogue.attributes}


def with_rows(catalogue: Catalogue, entries: Sequence[Entry], labels: Iterable[str], new: Container[str]) -> Catalogue:
    """With the added rows, and a class for each label that has none. Where the sheet describes a class, it counts.

    `new` are the names that the sheet has only by a rename.
    """
    classes, warnings, units = dict(catalogue.classes), list(catalogue.warnings), units_of(catalogue)
    spelling = {name_key(name): name for name in classes}
    latest = {name_key(row.name): (entry, row) for entry in entries for row in entry.rows}
    for entry, row in latest.values():
        name = spelling.setdefault(name_key(row.name), row.name)
        own = None if entry.merges and name in new else classes.get(name)
        if own and (own.has_values or (own.text.prose and not catalogue.attributes)):
            continue
        description = {title: _in_unit(entry, row, title, units) for title in row.description}
        text = ClassText(**row.text) if row.text else ClassText.of(name)
        classes[name] = Class(vectorise([description], catalogue.attributes)[0], text, cells=row.cells)
        unread = (
            title
            for title, value in description.items()
            if np.isnan(vectorise([{title: value}], catalogue.attributes)).all()
        )
        if lost := [title for title in unread if name_key(title) in row.units]:
            warnings.append(f'This sheet cannot read {listing(lost)} in the row added for "{name}". Add it again.')
    for name in labels:
        if name and name_key(name) not in spelling:
            classes[spelling.setdefault(name_key(name), name)] = catalogue.blank(name)
    return replace(catalogue, warnings=warnings).with_classes(classes)


def _in_unit(entry: Entry, row: Row, title: str, units: dict[str, str]) -> Any:
    value, before, now = row.description[title], row.units.get(name_key(title)), units.get(name_key(title))
    if before is None or now is None or before == now or isinstance(value, list):
        return value
    if not (scale := factor(before, now)):
        raise ZslError(
            f'The row added for "{row.name}" has "{title}" in {before or "no unit"}, and the sheet now has it in '
            f"{now or 'no unit'}. Put the row in the sheet, or take it back with: zsl add --undo {entry.id}"
        )
    return {end: each * scale for end, each in value.items()} if isinstance(value, dict) else value * scale


def latest_labels(entries: Sequence[Entry]) -> dict[str, Label]:
    return {label.key: label for entry in entries for label in entry.labels}


def with_labels(data: PhotoSet, brought: PhotoSet, entries: Sequence[Entry]) -> tuple[PhotoSet, set[str], list[str]]:
    """DATA's photos and then the added ones, with their present labels. A photo that is left out has none.

    `brought` has a row for each photo that the entries bring. Also returns the keys of the photos that someone has
    decided on, and the ids of the decisions that have lapsed, because the photo or its class in DATA has changed.
    """
    latest, names, origins = latest_labels(entries), data.labels.copy(), data.origins.copy()
    decided = {key for key, label in latest.items() if label.origin not in (GIVEN, WITHDRAWN)}
    copies: dict[str, list[int]] = {}
    for row in np.flatnonzero([key in latest for key in data.keys]).tolist():
        copies.setdefault(data.keys[row], []).append(row)
    gone = {label.id for key, label in latest.items() if label.origin == TRAINING and key not in copies}
    lapsed, is_brought = [id for id in data.ids if id in gone], set(brought.keys)
    given = {label.key: label.name for entry in entries for label in entry.brought}
    for key, rows in copies.items():
        if (label := latest[key]).origin == WITHDRAWN:
            continue
        if set(map(name_key, (label.was, label.name, given.get(key, "")))).isdisjoint(map(name_key, data.labels[rows])):
            lapsed += [data.ids[rows[0]]] if label.name or label.origin != INBOX else []
            decided.discard(key)
            continue
        kept = next((row for row in rows if data.ids[row] == label.id), rows[0])
        names[rows], names[kept] = "", label.name  # Its copies count once.
        if key in is_brought and label.name:
            origins[kept] = TRAINING  # It is fitted on, so it cannot be tested.
    added = brought[np.array([key not in copies for key in brought.keys], bool)]
    added = added.having(labels=[latest[key].name for key in added.keys], origins=ADDED)
    photos = PhotoSet.join([data.having(labels=names, origins=origins), added])
    if BOX in photos.metadata:  # A photo's label holds for its further boxes.
        of_frame = {key: label for key, label in zip(photos.keys, photos.labels, strict=True) if label}
        frames = map(frame_key, photos.keys)
        photos = photos.having(
            labels=[
                of_frame.get(frame, "") if frame != key and frame in latest else label
                for frame, key, label in zip(frames, photos.keys, photos.labels, strict=True)
            ]
        )
    return photos, decided, lapsed
