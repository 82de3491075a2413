"""Reading a sheet in the terms of the one that was trained on. It may lack columns."""

import logging
from pathlib import Path

from features.errors import ZslError
from zsl.data.sheets.attributes import Attribute
from zsl.data.sheets.sheet import Sheet, read_sheet
from zsl.names import listing, name_key, suggestion
from zsl.options import InMemory

log = logging.getLogger("zsl")


def read_later_sheet(path: Path | InMemory, attributes: list[Attribute]) -> Sheet:
    kinds = {attribute.column: attribute.kind for attribute in attributes}
    if not kinds:
        raise ZslError(f"{path} is of no use to a run that was trained without a sheet. Train with `--attributes`.")
    sheet = read_sheet(path, kinds=kinds, units={attribute.column: attribute.unit for attribute in attributes})
    known = set(map(name_key, kinds))
    categories = {(name_key(attribute.column), attribute.category) for attribute in attributes}
    warnings = list(sheet.warnings)
    for column in sheet.kinds:
        if name_key(column) not in known:
            warnings.append(
                f'{sheet.place}: column "{column}" was not trained on, and is left out.{suggestion(column, kinds)}'
            )
    for name, description in sheet.descriptions.items():
        if known.isdisjoint(map(name_key, description)):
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
