"""Reading a sheet in the terms of the one that was trained on. It may lack columns."""

import logging
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from features.errors import ZslError
from zsl.data.sheets.attributes import Attribute
from zsl.data.sheets.cells.units import unit_key
from zsl.data.sheets.column import Reading
from zsl.data.sheets.hints import Hints
from zsl.data.sheets.sheet import Sheet, read_sheet
from zsl.names import listing, name_key, suggestion
from zsl.options import InMemory, SheetOptions

log = logging.getLogger("zsl")


@dataclass(frozen=True)
class TrainingSheet:
    """What a run has recorded of how its sheet was read."""

    attributes: list[Attribute]
    columns: dict[str, dict[str, Any]]  # by title; a run of the first release has none
    missing: list[str]
    classes: list[str]

    def readings(self) -> dict[str, Reading]:
        readings = {title: Reading(**recorded) for title, recorded in self.columns.items()}
        categories = defaultdict(set)
        for each in self.attributes:
            readings.setdefault(each.column, Reading(each.kind, unit=unit_key(each.unit), is_first_release=True))
            if each.kind == "category":
                categories[each.column].add(str(each.category))
        return {title: replace(each, categories=frozenset(categories[title])) for title, each in readings.items()}


def read_later_sheet(
    path: Path | InMemory, trained: TrainingSheet, options: SheetOptions, names_suffice: bool = False
) -> Sheet:
    """With `names_suffice`, a row needs no value in a column that was trained on."""
    titles = list(dict.fromkeys(attribute.column for attribute in trained.attributes))
    if not titles and not names_suffice:
        raise ZslError(f"{path} is of no use to a run that was trained without a sheet. Train with `--attributes`.")
    hints, readings = Hints.of(options), trained.readings()
    hints = replace(hints, missing=(*trained.missing, *hints.missing))
    sheet = read_sheet(path, trained.classes, hints, names_suffice=names_suffice, earlier=readings)
    categories = {name_key(title): readings[title].categories for title in titles}
    known = {title: categories[name_key(title)] for title in sheet.kinds if name_key(title) in categories}
    warnings = sheet.warnings + [
        f'{sheet.place}: column "{title}" was not trained on, and is left out.{suggestion(title, titles)}'
        for title in sheet.kinds
        if title not in known
    ]
    for name, description in sheet.descriptions.items():
        if known.keys().isdisjoint(description) and not names_suffice:
            raise ZslError(
                f'{sheet.place_of(name)}: "{name}" has no value in a column that was trained on. '
                f"Fill in some of {listing(titles)}."
            )
        warnings += [
            f'{sheet.place_of(name)}: "{category}" is new in column "{title}", so it says nothing yet.'
            for title, value in description.items()
            if title in known and isinstance(value, list)
            for category in value
            if category not in known[title]
        ]
    for warning in warnings:
        log.warning("%s", warning)
    return sheet
