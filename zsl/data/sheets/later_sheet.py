"""Reading a sheet in the terms of the one that was trained on. It may lack columns."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from features.errors import ZslError
from zsl.data.sheets.attributes import Attribute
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


def read_later_sheet(
    path: Path | InMemory, trained: TrainingSheet, options: SheetOptions, names_suffice: bool = False
) -> Sheet:
    """With `names_suffice`, a row needs no value in a column that was trained on."""
    attributes = trained.attributes
    kinds = {attribute.column: attribute.kind for attribute in attributes}
    if not kinds and not names_suffice:
        raise ZslError(f"{path} is of no use to a run that was trained without a sheet. Train with `--attributes`.")
    hints = Hints.of(options)
    roles = tuple((title, each["role"]) for title, each in trained.columns.items())
    hints = replace(hints, roles=roles + hints.roles, missing=(*trained.missing, *hints.missing))
    units = {attribute.column: attribute.unit for attribute in attributes}
    sheet = read_sheet(path, (), hints, kinds=kinds, units=units, names_suffice=names_suffice)
    known = set(map(name_key, kinds))
    categories = {(name_key(attribute.column), attribute.category) for attribute in attributes}
    warnings = list(sheet.warnings)
    for column in sheet.kinds:
        if name_key(column) not in known:
            warnings.append(
                f'{sheet.place}: column "{column}" was not trained on, and is left out.{suggestion(column, kinds)}'
            )
    for name, description in sheet.descriptions.items():
        if known.isdisjoint(map(name_key, description)) and not names_suffice:
            raise ZslError(
                f'{sheet.place_of(name)}: "{name}" has no value in a column that was trained on. '
                f"Fill in some of {listing(kinds)}."
            )
        for column, value in description.items():
            for category in value if isinstance(value, list) and name_key(column) in known else []:
                if (name_key(column), category) not in categories:
                    warnings.append(
                        f'{sheet.place_of(name)}: "{category}" is new in column "{column}", so it says nothing yet.'
                    )
    for warning in warnings:
        log.warning("%s", warning)
    return sheet
