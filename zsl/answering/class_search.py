"""Listing and searching a run's classes. It reads two Parquet files and needs no torch."""

import re

import numpy as np
import pyarrow as pa

from features.errors import ZslError
from zsl.names import listing, name_key, suggestion
from zsl.options import SearchOptions
from zsl.storage.run import ATTRIBUTES, PROTOTYPES, Run
from zsl.storage.tables import vectors_of

SORTED_ROWS = 10
FILLER = {"a", "an", "the", "has", "have", "is", "with", "of", "and"}
LOW = {"no", "not", "without", "low", "small", "short"}
HIGH = {"yes", "high", "large", "big", "long"}


def find_prototypes(run: Run, options: SearchOptions) -> pa.Table:
    if options.near and options.search:
        raise ZslError("`--near` and `--search` each sort the classes. Give one of them.")
    table = run.table(PROTOTYPES)
    rows = np.arange(len(table))
    if options.near:
        target = class_row(options.near, table["class_name"].to_pylist())
        points = vectors_of(table["prototype"])
        distances = np.linalg.norm(points - points[target], axis=1)
        table = table.append_column("distance", [distances.tolist()])
        rows = np.argsort(distances, kind="stable")
        rows = rows[rows != target]
    if options.search:
        fit = _fit(options.search, run.table(ATTRIBUTES))
        table = table.append_column("fit", [fit.tolist()])
        rows = np.argsort(-fit, kind="stable")
    if options.unseen:
        rows = rows[~np.array(table["seen"].to_pylist())[rows]]
    rows = rows[: options.top or (SORTED_ROWS if options.near or options.search else None)]
    return pa.concat_tables([table.slice(0, 0), *(table.slice(row, 1) for row in rows)]).combine_chunks()


def class_row(name: str, names: list[str]) -> int:
    """The class with this name, or else the only one whose name contains it."""
    keys, wanted = list(map(name_key, names)), name_key(name)
    rows = [keys.index(wanted)] if wanted in keys else [row for row, key in enumerate(keys) if wanted in key]
    if len(rows) > 1:
        raise ZslError(f'"{name}" may mean {listing(names[row] for row in rows)}. Give the whole name.')
    if not rows:
        raise ZslError(f'No class is named "{name}".{suggestion(name, names)} `zsl prototypes` lists them.')
    return rows[0]


def _fit(description: str, attributes: pa.Table) -> np.ndarray:
    """How well each class fits, from 0 to 1, averaged over the comma-separated phrases. Returns (n_class,)."""
    names = attributes.column_names[1:]
    if not names:
        raise ZslError("This run has no attributes to search. Train with `--attributes SHEET`.")
    fits = []
    for phrase in filter(str.strip, re.split(r"[,;](?!\d)", description)):
        name, wanted = _read_phrase(phrase.strip(), names)
        values = np.array(attributes.column(names.index(name) + 1).to_pylist(), dtype=float)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        distance = np.abs(values - np.clip(wanted, low, high)) / ((high - low) or 1)
        fits.append(np.nan_to_num(1 - distance, nan=0.5))
    if not fits:
        raise ZslError(f"The description is empty. Name attributes such as {listing(names, 3)}.")
    return np.mean(fits, axis=0)


def _read_phrase(phrase: str, names: list[str]) -> tuple[str, float]:
    """The attribute that a phrase names, and the value wanted: infinity for as high or low as it gets."""
    words = _words(phrase)
    readings = [(words, np.inf), ([word for word in words if word not in HIGH], np.inf)]
    readings.append(([word for word in words if word not in LOW], -np.inf))
    if number := re.fullmatch(r"(.*?)[\s=:]+(-?\d+(?:[.,]\d+)?)", phrase):
        readings.append((_words(number[1]), float(number[2].replace(",", "."))))
    for needed, wanted in readings:
        needed = [word for word in needed if word not in FILLER] or needed
        extra_words = {
            name: len(own) - len(needed) for name in names if needed and set(needed) <= set(own := _words(name))
        }
        best = [name for name, extra in extra_words.items() if extra == min(extra_words.values())]
        if len(best) > 1:
            raise ZslError(f'"{phrase}" may mean {listing(best)}. Add a word that tells them apart.')
        if best:
            return best[0], wanted
    hint = suggestion(phrase, names) or f" There are {listing(names)}."
    raise ZslError(f'No attribute matches "{phrase}".{hint} Put commas between attributes.')


def _words(text: str) -> list[str]:
    """Plurals and the two spellings of colour and grey count as one word."""
    text = name_key(text).replace("colour", "color").replace("gray", "grey")
    return [word if word in FILLER | HIGH else word.removesuffix("s") for word in re.findall(r"\w+", text)]
