"""Reading a sheet in the terms of the one that was trained on. It may lack columns."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from features.errors import ZslError
from zsl.data.catalogue import Catalogue
from zsl.data.sheets.column import Reading
from zsl.data.sheets.hints import Hints
from zsl.data.sheets.sheet import Sheet, read_sheet
from zsl.names import listing, name_key, suggestion
from zsl.options import InMemory, SheetOptions

log = logging.getLogger("zsl")


def read_later_sheet(
    path: Path | InMemory, trained: Catalogue, missing: Sequence[str], options: SheetOptions, names_suffice: bool
) -> Sheet:
    """`missing` is the training's. With `names_suffice`, a row needs no value in a column that was trained on."""
    titles = list(dict.fromkeys(attribute.column for attribute in trained.attributes))
    if not titles and not names_suffice:
        raise ZslError(f"{path} is of no use to a run that was trained without a sheet. Train with `--attributes`.")
    hints, readings = Hints.of(options), _readings(trained)
    hints = replace(hints, missing=(*missing, *hints.missing))
    sheet = read_sheet(path, trained.names, hints, names_suffice=names_suffice, earlier=readings)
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


def _readings(trained: Catalogue) -> dict[str, Reading]:
    categories = defaultdict(set)
    for each in trained.attributes:
        if each.kind == "category":
            categories[each.column].add(str(each.category))
    return {title: Reading(**each, categories=frozenset(categories[title])) for title, each in trained.columns.items()}
