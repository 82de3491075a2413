"""The entries of the log of labels, and the classes that their rows and renames make of a catalogue."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from features.errors import ZslError
from zsl.data.catalogue import Catalogue, Class
from zsl.data.class_texts import ClassText
from zsl.data.labels import Statement, not_undone
from zsl.data.sheets.attributes import vectorise
from zsl.data.sheets.cells.units import factor, unit_key
from zsl.names import listing, name_key
from zsl.options import ModelSettings


@dataclass(frozen=True)
class Row:
    name: str
    description: dict[str, Any]
    units: dict[str, str]  # of the numbers, by column
    text: dict[str, str] | None
    cells: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """One call of `add` or `rename`, one publication, or one decision that waits. It needs no other entry."""

    id: str  # of the run that it made or, while it waits, its time
    training: str  # that run's
    given: str
    rows: list[Row] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    merges: bool = False  # whether the new name was another class's
    follows_data: bool = False  # whether DATA has the new names already
    waits: bool = False  # whether it was made on the page, and is not yet published
    models: dict[str, ModelSettings] = field(default_factory=dict)  # by view
    views: dict[str, np.ndarray] = field(default_factory=dict)  # each (len(brought), width); NaN where it has none

    @property
    def names(self) -> list[str]:
        labels = (each.label for each in self.statements if each.label and each.label not in each.in_data)
        return list(dict.fromkeys([*(row.name for row in self.rows), *labels, *self.renamed.values()]))

    @property
    def brought(self) -> list[str]:
        """The subjects whose vectors it has."""
        return list(dict.fromkeys(each.subject for each in self.statements if each.brings_photo))


def name_after(name: str, entries: Iterable[Entry]) -> str:
    for entry in entries:
        name = next((new for old, new in entry.renamed.items() if name_key(old) == name_key(name)), name)
    return name


def in_present_names(entries: Sequence[Entry], renames: Sequence[Entry] | None = None) -> list[Entry]:
    """The entries in the names that the `renames` have given the classes since. By default those are among them."""
    if not (renames := [each for each in (entries if renames is None else renames) if each.renamed]):
        return list(entries)
    return [
        replace(
            entry,
            rows=[replace(row, name=name_after(row.name, since(entry.id, renames))) for row in entry.rows],
            statements=renamed_statements(entry.statements, renames),
        )
        for entry in entries
    ]


def renamed_statements(statements: Iterable[Statement], entries: Sequence[Entry]) -> list[Statement]:
    """The statements in the names that these entries have given the classes since."""
    renames = [entry for entry in entries if entry.renamed]
    present = cache(lambda name, run: name and name_after(name, since(run, renames)))
    return [
        replace(each, label=present(each.label, each.run), in_data=tuple(present(n, each.run) for n in each.in_data))
        if renames
        else each
        for each in statements
    ]


def since(run: str, entries: Iterable[Entry]) -> list[Entry]:
    """The entries that were made after this run."""
    return [entry for entry in entries if entry.id > run]


def statements_of(entries: Iterable[Entry]) -> list[Statement]:
    return [each for entry in entries for each in entry.statements]


def still_waiting(waiting: Sequence[Entry]) -> list[Entry]:
    """The waiting entries without the statements that were taken back before they were published, and those undos."""
    made, counting = {int(entry.id) for entry in waiting}, not_undone(statements_of(waiting))
    kept = {(each.subject, each.time) for each in counting if each.undoes not in made}
    found = []
    for entry in waiting:
        if len(own := [each for each in entry.statements if (each.subject, each.time) in kept]) < len(entry.statements):
            rest = replace(entry, statements=own)
            rows = [entry.brought.index(subject) for subject in rest.brought]
            entry = replace(rest, views={view: each[rows] for view, each in entry.views.items()})
        found += [entry] if own else []
    return found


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
