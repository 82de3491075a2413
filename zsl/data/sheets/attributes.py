"""Turning descriptions of classes into vectors."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

import numpy as np

from features.errors import ZslError
from zsl.data.sheets.cells import Kind
from zsl.data.sheets.sheet import Description, Sheet
from zsl.names import name_key

MAX_VALUES = 50_000_000


@dataclass(frozen=True)
class Attribute:
    """One entry of the vector: a column, one category of a column, or the end "min" or "max" of a range."""

    column: str
    kind: Kind
    category: str | None = None
    unit: str = ""

    def __str__(self) -> str:
        return f"{self.column}: {self.category}" if self.category else self.column


def list_attributes(sheet: Sheet) -> list[Attribute]:
    """The attributes in an order that does not depend on the sheet's."""
    parts = {column: set[str]() for column, kind in sheet.kinds.items() if kind in ("category", "range")}
    for description in sheet.descriptions.values():
        for column in parts.keys() & description.keys():
            parts[column].update(cast(Iterable[str], description[column]))
    attributes = [
        Attribute(column, kind, part, sheet.readings[column].unit if column in sheet.readings else "")
        for column, kind in sorted(sheet.kinds.items(), key=lambda each: name_key(each[0]))
        for part in (sorted(parts[column], reverse=kind == "range") if column in parts else [None])
    ]
    if parts and len(attributes) * len(sheet.descriptions) > MAX_VALUES:
        widest = max(parts, key=lambda column: len(parts[column]))
        raise ZslError(
            f'{sheet.place}: column "{widest}" has {len(parts[widest]):,} categories, which makes more than '
            f"{MAX_VALUES:,} values for all classes, the limit. Give it the role text or ignored with `--column`."
        )
    return attributes


def vectorise(descriptions: Iterable[Description], attributes: list[Attribute]) -> np.ndarray:
    """Returns (n_description, n_attribute), with NaN for what is unknown."""
    descriptions = list(descriptions)
    columns = {name_key(column): at for column, at in columns_of(attributes).items()}
    vectors = np.full((len(descriptions), len(attributes)), np.nan)
    for title in sorted(set().union(*descriptions)):
        at = columns.get(name_key(title), [])
        values = [each.get(title) for each in descriptions] if at else []
        if at and attributes[at[0]].kind == "category":
            index = {attributes[each].category: each for each in at}
            rows = [row for row, value in enumerate(values) if isinstance(value, list)]
            vectors[np.ix_(rows, at)] = 0
            for row in rows:
                vectors[row, [index[each] for each in cast(list[str], values[row]) if each in index]] = 1
            continue
        for each in at:
            end = attributes[each].category
            found = [v.get(str(end)) if isinstance(v, dict) else None if isinstance(v, list) else v for v in values]
            vectors[:, each] = np.fmax(vectors[:, each], np.array(found, float))  # None is NaN, which gives way.
    return vectors


def columns_of(attributes: list[Attribute]) -> dict[str, list[int]]:
    """Where each of the sheet's columns is in the vector."""
    columns: dict[str, list[int]] = {}
    for index, attribute in enumerate(attributes):
        columns.setdefault(attribute.column, []).append(index)
    return columns


def wording(attributes: list[Attribute], vector: np.ndarray, column: list[int]) -> str:
    """A class's value in one column, as the sheet would have it. vector: (n_attribute,)."""
    kind, value = attributes[column[0]].kind, vector[column[0]]
    if kind == "category":
        return ", ".join(str(attributes[index].category) for index in column if vector[index]) or "other"
    if kind == "yes/no" and value in (0, 1):
        return "yes" if value else "no"
    ends = (f"{each:.3g}" if abs(each) < 100 else f"{each:.0f}" for each in vector[column])
    return " to ".join(dict.fromkeys(ends)).replace("nan", "?")
