"""Joining photos, sheet and split by class name."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from features.errors import ZslError
from features.files import local_path
from features.photos import digest, stamp
from zsl.data.sheets.attributes import Attribute, list_attributes, vectorise
from zsl.data.sheets.formats import files_of
from zsl.data.sheets.hints import NO_HINTS, Hints
from zsl.data.sheets.sheet import Sheet, read_sheet
from zsl.data.source import ExactSplit, Source
from zsl.data.splits import read_split, withheld_fifth
from zsl.names import closest, listing, name_key, spellings
from zsl.options import InMemory, Input, Names

MAX_BYTES_TO_DIGEST = 10**7  # A larger sheet takes so long to write that its time shows any change.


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


def sheet_for(
    source: Source, attributes: Input | None, labels: list[str], hints: Hints = NO_HINTS, names_suffice: bool = False
) -> Sheet | None:
    if not attributes:
        return source.sheet
    if isinstance(attributes, InMemory):
        return read_sheet(attributes, set(labels) - {""}, hints, names_suffice=names_suffice)
    path = local_path(attributes)
    content = None
    with suppress(OSError):  # Reading the sheet says what is wrong.
        content = str(
            [digest(each) if each.stat().st_size < MAX_BYTES_TO_DIGEST else stamp(each) for each in files_of(path)]
        )
    return _remembered_sheet(path, frozenset(labels) - {""}, hints, names_suffice, content)


@lru_cache(maxsize=1)  # A training checks its sheet before it starts, and a large one takes many seconds to read.
def _remembered_sheet(
    path: Path, classes: frozenset[str], hints: Hints, names_suffice: bool, content: str | None
) -> Sheet:
    return read_sheet(path, classes, hints, names_suffice=names_suffice)


def build_catalogue(
    source: Source,
    ids: list[str],
    labels: list[str],
    sheet: Sheet | None,
    split: Names | None,
    encoding: str | None = None,
) -> Catalogue:
    warnings = source.warnings + (sheet.warnings if sheet else [])
    _check_labels(source, ids, labels, warnings)
    class_of = _join(source, sorted(set(labels) - {""}), sheet)
    warnings += _merged_labels(source, class_of)
    names = sorted(sheet.descriptions if sheet else set(class_of.values()), key=name_key)
    rows = sorted((row for row, label in enumerate(labels) if label), key=ids.__getitem__)
    classes = {ids[row]: class_of[labels[row]] for row in rows}

    exact = source.split if split is None else None
    test = set(filter(source.is_test, classes))
    if split is not None:
        by_class = read_split(split, names, encoding, source.is_cub)
        names = [name for name in names if name not in by_class.unused]
        in_use = {id: name for id, name in classes.items() if name not in by_class.unused}
        exact = _photo_split(in_use, by_class.unseen, test)
        if not exact.test_unseen:
            raise ZslError(
                f"{split}: none of its unseen classes has a photo to test on. Leave `--split` out: classes "
                "without photos are unseen anyway."
            )
    if exact:
        test = {*exact.test_seen, *exact.test_unseen}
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
    return catalogue


def _photo_split(classes: dict[str, str], unseen: set[str], test: set[str]) -> ExactSplit:
    """The data's own `test` photos, if it has any, take the place of the seen classes' fifth."""
    seen = [id for id, name in classes.items() if name not in unseen]
    fifth = [id in test for id in seen] if test else withheld_fifth(seen, [classes[id] for id in seen])
    return ExactSplit(
        [id for id, withheld in zip(seen, fifth, strict=True) if not withheld],
        [id for id, withheld in zip(seen, fifth, strict=True) if withheld],
        [id for id, name in classes.items() if name in unseen],
    )


def _check_labels(source: Source, ids: list[str], labels: list[str], warnings: list[str]) -> None:
    loose = sorted(id for id, label in zip(ids, labels, strict=True) if not label)
    remedy = "Fill in the labels."
    if _labels_are_folders(source):
        below = f" in {listing(source.split_folders)}" if source.split_folders else ""
        remedy = (
            f"Put each class's photos in a folder named after it{below}, or add a metadata.csv of file_name and label."
        )
    if len(loose) == len(ids):
        raise ZslError(f"{source.path} holds no photo that belongs to a class. {remedy}")
    if loose:
        warnings.append(f"{source.path}: left out for want of a class: {listing(loose)}. {remedy}")


def _labels_are_folders(source: Source) -> bool:
    return bool(source.photos) and source.labels is None


def _merged_labels(source: Source, class_of: dict[str, str]) -> list[str]:
    labels = defaultdict(list)
    for label, name in class_of.items():
        labels[name].append(label)
    what = "folders" if _labels_are_folders(source) else "labels"
    return [
        f"{source.path}: the {what} {listing(each)} differ only in letter case or spacing, and are one class. If they "
        "are two, rename one."
        for each in labels.values()
        if len(each) > 1
    ]


def _join(source: Source, labels: list[str], sheet: Sheet | None) -> dict[str, str]:
    """The class that each label stands for, spelt as in the sheet."""
    spelling = spellings(sheet.descriptions) if sheet else {name_key(name): name for name in reversed(labels)}
    unmatched = [label for label in labels if name_key(label) not in spelling]
    if sheet and unmatched:
        what = "photo folder" if _labels_are_folders(source) else "label"
        without_photos = set(spelling.values()) - {spelling.get(name_key(label), "") for label in labels}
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
