"""Coarser answers: the classes that share a value in a column of the sheet, such as a family or an aisle."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from features.errors import ZslError
from zsl.data.catalogue import Catalogue
from zsl.data.sheets.attributes import columns_of, wording
from zsl.names import listing, name_key, suggestion

CLASS = "class"
MAX_LEVELS, MAX_COMPARED = 4, 2000
# A column is a level if it is nearly full, and a class's nearest shares its value this far beyond chance.
MIN_FILLED, MIN_AGREEMENT = 0.9, 0.35


class Level(NamedTuple):
    title: str
    values: list[str]  # A class whose cell is empty stands for itself, under its own name.
    of_class: np.ndarray  # (n_class,), places among the values
    is_class: np.ndarray  # (n_value,), whether it is such a class


def level_named(catalogue: Catalogue, title: str, flag: str) -> Level:
    titles = {name_key(each): each for each in _titles(catalogue)}
    if name_key(title) not in titles:
        has = f"{suggestion(title, titles.values())} It has {listing(titles.values(), 12)}." if titles else ""
        raise ZslError(
            f'`--{flag}`: the run\'s sheet has no column "{title}" of categories.{has} A column of numbers needs '
            "the role category, which `--column` gives it in training."
        )
    return _level(catalogue, titles[name_key(title)])


def levels_among(catalogue: Catalogue, prototypes: np.ndarray, names: list[str]) -> list[Level]:
    """The columns that put lookalikes together, the finest first. prototypes: (len(names), dim)."""
    number = {name: place for place, name in enumerate(catalogue.names)}
    rows = np.arange(0, len(names), 1 + len(names) // MAX_COMPARED)
    distances = np.square(prototypes).sum(1) - 2 * prototypes[rows] @ prototypes.T
    distances[np.arange(len(rows)), rows] = np.inf
    nearest, found = distances.argmin(1), []
    for title in _titles(catalogue):
        level = _level(catalogue, title)
        own = level.of_class[[number[name] for name in names]]
        shared = np.bincount(own)[own] - 1
        if (has_kin := shared[rows] > 0).mean() < 0.5 or level.is_class[own].mean() > 1 - MIN_FILLED:
            continue
        chance = shared[rows][has_kin].mean() / (len(own) - 1)
        if chance < 1 and (own[rows] == own[nearest])[has_kin].mean() - chance >= MIN_AGREEMENT * (1 - chance):
            found.append(level)
    return sorted(found, key=lambda level: -len(level.values))[:MAX_LEVELS]


def _titles(catalogue: Catalogue) -> list[str]:
    attributes = (each.column for each in catalogue.attributes if each.kind in ("category", "yes/no"))
    titles = [*attributes, *(title for each in catalogue.classes.values() for title in each.cells)]
    return list({name_key(title): title for title in reversed(titles)}.values())[::-1]


def _level(catalogue: Catalogue, title: str) -> Level:
    key, at, cells = name_key(title), columns_of(catalogue.attributes).get(title), []
    for each in catalogue.classes.values():
        cell = next((cell for own, cell in each.cells.items() if name_key(own) == key), "")
        if at and not np.isnan(each.values[at]).all() and (not cell or catalogue.attributes[at[0]].kind == "yes/no"):
            cell = wording(catalogue.attributes, each.values, at)
        cells.append(cell.strip())
    spelling = {name_key(cell): cell for cell, _ in Counter(cells).most_common()[::-1]}
    pairs = [
        (spelling[name_key(cell)], False) if cell else (name, True)
        for name, cell in zip(catalogue.names, cells, strict=True)
    ]
    places = {pair: place for place, pair in enumerate(dict.fromkeys(pairs))}
    values, is_class = zip(*places, strict=True)
    return Level(title, list(values), np.array([places[pair] for pair in pairs]), np.array(is_class))
