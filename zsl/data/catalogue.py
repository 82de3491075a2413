"""Joining photos, sheet and split by class name."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from features.errors import ZslError
from features.photos import digest
from zsl.data.attributes import Attribute, list_attributes, vectorise
from zsl.data.grid import MAX_BYTES
from zsl.data.names import closest, listing, name_key
from zsl.data.sheet import Sheet, read_sheet
from zsl.data.sources import ExactSplit, Source
from zsl.data.splits import read_split, withheld_fifth


@dataclass(frozen=True)
class Catalogue:
    """The classes, and the part that each photo plays. It needs the photos' names but not their features."""

    names: list[str]  # in an order that depends on nothing but the names
    sheet: Sheet | None
    attributes: list[Attribute]
    descriptions: np.ndarray  # (n_class, n_attribute), NaN where unknown
    rows: np.ndarray  # (n_photo,) where each photo is among those given, in the order of the ids
    ids: list[str]
    labels: np.ndarray  # (n_photo,) indices into `names`
    withheld: np.ndarray  # (n_photo,) whether the photo is for testing only
    warnings: list[str]

    @property
    def n_photos(self) -> np.ndarray:
        """(n_class,) the photos that may be fitted on."""
        return np.bincount(self.labels[~self.withheld], minlength=len(self.names))


def sheet_for(source: Source, attributes: str | None, labels: list[str]) -> Sheet | None:
    if not attributes:
        return source.sheet
    path = Path(attributes).expanduser()
    content = None
    with suppress(OSError):  # Reading the sheet says what is wrong.
        content = digest(path) if path.is_file() and path.stat().st_size <= MAX_BYTES else None
    return _remembered_sheet(path, frozenset(labels) - {""}, content)


@lru_cache(maxsize=1)  # A training checks its sheet before it starts, and a large one takes many seconds to read.
def _remembered_sheet(path: Path, classes: frozenset[str], content: str | None) -> Sheet:
    return read_sheet(path, classes)


def build_catalogue(
    source: Source, ids: list[str], labels: list[str], sheet: Sheet | None, split: str | None
) -> Catalogue:
    warnings = list(sheet.warnings) if sheet else []
    _check_labels(source, ids, labels, warnings)
    class_of = _join(source, sorted(set(labels) - {""}), sheet)
    names = sorted(sheet.descriptions if sheet else set(class_of.values()), key=name_key)
    rows = sorted((row for row, label in enumerate(labels) if label), key=ids.__getitem__)
    classes = {ids[row]: class_of[labels[row]] for row in rows}

    exact = source.split if split is None else None
    if split is not None:
        by_class = read_split(split, names)
        names = [name for name in names if name not in by_class.unused]
        exact = _photo_split({id: name for id, name in classes.items() if name not in by_class.unused}, by_class.unseen)
        if not exact.test_unseen:
            raise ZslError(
                f"{split}: none of its unseen classes has a photo to test on. Leave --split out: classes "
                "without photos are unseen anyway."
            )
    test = {*exact.test_seen, *exact.test_unseen} if exact else set()
    if exact:
        used = test.union(exact.train)
        rows = [row for row in rows if ids[row] in used]

    index = {name: position for position, name in enumerate(names)}
    attributes = list_attributes(sheet) if sheet else []
    catalogue = Catalogue(
        names,
        sheet,
        attributes,
        vectorise((sheet.descriptions[name] if sheet else {} for name in names), attributes),
        np.array(rows),
        [ids[row] for row in rows],
        np.array([index[classes[ids[row]]] for row in rows]),
        np.array([ids[row] in test for row in rows]),
        warnings,
    )
    _check_seen_classes(source, catalogue)
    return catalogue


def _photo_split(classes: dict[str, str], unseen: set[str]) -> ExactSplit:
    seen = [id for id, name in classes.items() if name not in unseen]
    fifth = withheld_fifth(seen, [classes[id] for id in seen])
    return ExactSplit(
        [id for id, withheld in zip(seen, fifth, strict=True) if not withheld],
        [id for id, withheld in zip(seen, fifth, strict=True) if withheld],
        [id for id, name in classes.items() if name in unseen],
    )


def _check_labels(source: Source, ids: list[str], labels: list[str], warnings: list[str]) -> None:
    loose = sorted(id for id, label in zip(ids, labels, strict=True) if not label)
    remedy = "Put each class's photos in a folder named after it." if source.photos else "Fill in the labels."
    if len(loose) == len(ids):
        raise ZslError(f"{source.path} holds no photo that belongs to a class. {remedy}")
    if loose:
        warnings.append(f"{source.path}: left out for want of a class: {listing(loose)}. {remedy}")


def _join(source: Source, labels: list[str], sheet: Sheet | None) -> dict[str, str]:
    """The class that each label stands for, spelt as in the sheet."""
    spelling = {name_key(name): name for name in (sheet.descriptions if sheet else reversed(labels))}
    unmatched = [label for label in labels if name_key(label) not in spelling]
    if sheet and unmatched:
        what = "photo folder" if source.photos else "label"
        without_photos = [spelling[key] for key in spelling.keys() - set(map(name_key, labels))]
        others = f" Also without a row: {listing(unmatched[1:])}." if unmatched[1:] else ""
        if near := closest(unmatched[0], without_photos, cutoff=0.75):
            raise ZslError(
                f'{sheet.place_of(near)}: no {what} is named "{near}". The {what} "{unmatched[0]}" has no row. '
                f"Rename one of them.{others}"
            )
        raise ZslError(
            f'{sheet.place} has no row for the {what} "{unmatched[0]}" of {source.path}. Add a row with that '
            f"name, or take those photos out.{others}"
        )
    return {label: spelling[name_key(label)] for label in labels}


def _check_seen_classes(source: Source, catalogue: Catalogue) -> None:
    seen, sheet = catalogue.n_photos > 0, catalogue.sheet
    described = ~np.isnan(catalogue.descriptions).all(axis=1)
    fewest = 3 if sheet else 2
    if (count := (seen & described if sheet else seen).sum()) < fewest:
        raise ZslError(
            f"{source.path}: training needs at least {fewest} classes with photos"
            f"{' and attributes' if sheet else ''} that are not withheld, and there are {count}. Add classes."
        )
    if sheet is None:
        return
    if blank := [name for name, usable in zip(catalogue.names, seen | described, strict=True) if not usable]:
        raise ZslError(
            f'{sheet.place_of(blank[0])}: "{blank[0]}" has no photos to train on, and none of its attributes '
            "is known. Fill in the row, or delete it."
        )
    values = catalogue.descriptions
    varies = np.fmax.reduce(values[seen]) > np.fmin.reduce(values[seen])
    if not varies.any():
        raise ZslError(f"{sheet.place}: all classes with photos are described alike. Add attributes that differ.")
    if idle := [str(attribute) for attribute, v in zip(catalogue.attributes, varies, strict=True) if not v]:
        catalogue.warnings.append(
            f"{sheet.place}: nothing can be learnt about {listing(idle)}, which does not differ between the "
            "classes that have photos. An empty cell means unknown, not no."
        )
    twins = defaultdict(list)
    for name, vector in zip(catalogue.names, np.nan_to_num(values[:, varies], nan=np.inf) + 0.0, strict=True):
        twins[vector.tobytes()].append(name)
    catalogue.warnings.extend(
        f"{sheet.place}: the attributes cannot tell {listing(names)} apart. Add one that differs, or photos."
        for names in twins.values()
        if len(names) > 1
    )
