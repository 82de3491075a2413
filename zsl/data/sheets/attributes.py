"""Turning descriptions of classes into vectors."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from zsl.data.sheets.cells import Kind
from zsl.data.sheets.sheet import Description, Sheet
from zsl.names import name_key


@dataclass(frozen=True)
class Attribute:
    """One entry of the vector: a column, or one category of a column."""

    column: str
    kind: Kind
    category: str | None = None
    unit: str = ""

    def __str__(self) -> str:
        return f"{self.column}: {self.category}" if self.category else self.column


def list_attributes(sheet: Sheet) -> list[Attribute]:
    """The attributes in an order that does not depend on the sheet's."""
    kinds = sheet.kinds
    categories: dict[str, set[str]] = {column: set() for column in kinds}
    for description in sheet.descriptions.values():
        for column, value in description.items():
            if isinstance(value, list):
                categories[column].update(value)
    return [
        Attribute(column, kinds[column], category, sheet.units.get(column, ""))
        for column in sorted(kinds, key=name_key)
        for category in (sorted(categories[column]) if kinds[column] == "category" else [None])
    ]


def vectorise(descriptions: Iterable[Description], attributes: list[Attribute]) -> np.ndarray:
    """Returns (n_description, n_attribute), with NaN for what is unknown."""
    descriptions = list(descriptions)
    spellings = defaultdict(list)
    for title in set().union(*descriptions):
        spellings[name_key(title)].append(title)
    vectors = np.full((len(descriptions), len(attributes)), np.nan)
    for vector, attribute in zip(vectors.T, attributes, strict=True):
        for title in spellings[name_key(attribute.column)]:
            values = [each.get(title) for each in descriptions]
            found: list[float | None]
            if attribute.kind == "category":
                found = [attribute.category in value if isinstance(value, list) else None for value in values]
            else:
                found = [None if isinstance(value, list) else value for value in values]
            np.fmax(vector, np.array(found, float), out=vector)  # None becomes NaN, which gives way to a number.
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
    return f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"
