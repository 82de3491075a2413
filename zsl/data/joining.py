"""Joining photos, sheet and split by class name."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from features.errors import ZslError
from features.files import local_path
from features.photos import digest, stamp
from features.pictures import picture_key
from zsl.data.catalogue import Catalogue
from zsl.data.choices import Doubt
from zsl.data.events import folder_of
from zsl.data.groups import check_column, check_enough, grouping_of, with_columns, with_places
from zsl.data.photo_set import BOX, IN_FRAME, TEST, TRAINING, PhotoSet
from zsl.data.readers.photo_folder import doubts_of_top_folders, in_class_folders, inner_folders
from zsl.data.sheets.formats import files_of
from zsl.data.sheets.hints import Hints
from zsl.data.sheets.sheet import Sheet, read_sheet
from zsl.data.source import ExactSplit, Source
from zsl.data.splits import read_split, withheld_fifth
from zsl.data.subjects import picture_of
from zsl.names import closest, listing, name_key, spellings
from zsl.options import CatalogueOptions, InMemory, located
from zsl.sampling import apart, deal, without_whole_classes

MAX_BYTES_TO_DIGEST = 10**7  # A larger sheet takes so long to write that its time shows any change.


def sheet_for(source: Source, photos: PhotoSet, options: CatalogueOptions, names_suffice: bool) -> Sheet | None:
    """With `names_suffice`, a vision-language model will read the names, so that a class needs no attribute."""
    attributes, hints, labels = options.attributes, Hints.of(options), set(photos.labels)
    if not attributes:
        return source.sheet
    for folder in set(map(folder_of, photos.ids)) if source.has_folder_labels else ():
        labels.update(folder.split("/")[1:])  # The top folders may be groups of classes.
    if isinstance(attributes, InMemory):
        return read_sheet(attributes, labels - {""}, hints, names_suffice=names_suffice)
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


def join(
    source: Source, photos: PhotoSet, sheet: Sheet | None, options: CatalogueOptions
) -> tuple[Catalogue, PhotoSet]:
    """The classes, and the photos that play a part, with that part and the classes' spelling. No vector is read."""
    check_column(source, options.group)
    if source.has_folder_labels:
        photos = in_class_folders(photos, sheet.descriptions if sheet else (), source.path, source.warnings.append)
        source.warnings.extend([] if sheet else doubts_of_top_folders(source, photos))  # A sheet names the classes.
    photos = with_places(with_columns(photos, source, options.group))
    check_enough(photos, options.group)
    warnings = source.warnings + (sheet.warnings if sheet else []) + _loose_photos(source, photos)
    class_of = _join(source, sorted(set(photos.labels) - {""}), sheet)
    warnings += _merged_labels(source, class_of)
    names = sorted(sheet.descriptions if sheet else set(class_of.values()), key=name_key)
    classes = {id: class_of[label] for id, label in zip(photos.ids, photos.labels, strict=True) if label}
    frames = photos.metadata[IN_FRAME] if BOX in photos.metadata else photos.ids
    exact, test = (
        source.split,
        {id for id, frame in zip(photos.ids, frames, strict=True) if id in classes and source.is_test(frame)},
    )
    if copies := _copies(source, photos, test, classes):
        warnings.append(f"{source.path}: not scored, as they are copies of training photos: {listing(sorted(copies))}.")
        test, classes = test - copies, {id: name for id, name in classes.items() if id not in copies}
    if not sheet and options.split is None:
        _check_trains_several(source, classes, test)
    if options.split is not None:
        by_class = read_split(options.split, names, options.encoding, source.is_cub)
        names = [name for name in names if name not in by_class.unused]
        in_use = {id: name for id, name in classes.items() if name not in by_class.unused}
        seen = photos[np.array([id in in_use and in_use[id] not in by_class.unseen for id in photos.ids], bool)]
        seen = seen.having(labels=[classes[id] for id in seen.ids])
        # The data's own test photos, if it has any, take the place of the seen classes' fifth.
        withheld = np.array([id in test for id in seen.ids], bool) if test else _fifth(seen, options.group)
        unseen = [id for id, name in in_use.items() if name in by_class.unseen]
        exact = ExactSplit(list(seen.ids[~withheld]), list(seen.ids[withheld]), unseen)
        if not exact.test_unseen:
            raise ZslError(
                f"{options.split}: none of its unseen classes has a photo to test on. Leave `--split` out: classes "
                "without photos are unseen anyway."
            )
    if exact:
        test = {*exact.test_seen, *exact.test_unseen}
        classes = {id: classes[id] for id in test.union(exact.train) & classes.keys()}
    used = photos[np.array([id in classes for id in photos.ids], bool)]
    origins = [TEST if id in test else TRAINING for id in used.ids]
    catalogue = replace(Catalogue.of(names, sheet), warnings=warnings)
    return catalogue, used.having(labels=[classes[id] for id in used.ids], origins=origins)


def _copies(source: Source, photos: PhotoSet, test: set[str], labelled: Collection[str]) -> set[str]:
    """Return the test photos that are training photos too. Without keys, files of equal size are compared."""
    if not test or not (all(photos.keys) or (source.photos and BOX not in photos.metadata)):
        return set()
    keys = {id: picture_of(key) for id, key in zip(photos.ids, photos.keys, strict=True) if id in labelled}
    if source.photos and not all(photos.keys):
        sizes = {id: stamp(source.photos / id).partition(":")[0] for id in keys}
        shared = ({sizes[id] for id in test} & {sizes[id] for id in keys.keys() - test}) - {"0", "unreadable"}
        keys = {}
        for id in (id for id, size in sizes.items() if size in shared):
            with suppress(OSError):  # Extraction says what is wrong.
                keys[id] = picture_key(source.photos / id)
    trained = {key for id, key in keys.items() if id not in test}
    return {id for id in test if keys.get(id) in trained}


def _check_trains_several(source: Source, classes: dict[str, str], test: set[str]) -> None:
    """Data sets for finding defects train on flawless photos alone, and an archive may wrap its class folders."""
    if len(trained := {name for id, name in classes.items() if id not in test}) != 1:
        return
    inner = inner_folders(source.path) if source.has_folder_labels else []
    if tested := sorted(set(classes.values()) - trained):
        raise Doubt(
            f"{source.path}: only {listing(trained)} has photos to train on. All those of {listing(tested)} are kept "
            "for testing. Move some photos of each into the training part, or describe them with `--attributes SHEET`.",
            inner,
            data=source.path,
        )
    if inner:
        raise Doubt(
            f"{source.path} names one class, {listing(trained)}, and a choice needs two.", inner, data=source.path
        )


def sheet_without_photos(options: CatalogueOptions) -> Sheet:
    if not options.attributes:
        raise ZslError("There is nothing to train on. Give photos as DATA, a sheet as `--attributes SHEET`, or both.")
    check_column(None, options.group)
    if options.boxes:
        raise ZslError("`--boxes` are of photos, and there are none. Give DATA too, or leave it out.")
    if options.split:
        raise ZslError("`--split` withholds photos, and there are none. Give DATA too, or leave it out.")
    return read_sheet(located(options.attributes), hints=Hints.of(options), names_suffice=True)


def _fifth(photos: PhotoSet, column: str | None) -> np.ndarray:
    """A mask (n_photo,) of those to test on: whole groups, if there are any."""
    photos = photos[order := photos.ids.argsort()]
    if not (grouping := grouping_of(photos, column)).by:
        return withheld_fifth(list(photos.ids), list(photos.labels))[order.argsort()]
    labels = np.unique(photos.labels, return_inverse=True)[1]
    parts = deal(labels, apart(grouping.numbers), 5, np.random.default_rng(0))
    return without_whole_classes(parts == 0, labels)[order.argsort()]


def _loose_photos(source: Source, photos: PhotoSet) -> list[str]:
    if not (loose := sorted(photos.ids[photos.labels == ""])) and len(photos):
        return []
    remedy = "Fill in the labels."
    if source.has_folder_labels:
        below = f" in {listing(source.split_folders)}" if source.split_folders else ""
        remedy = (
            f"Put each class's photos in a folder named after it{below}, or add a metadata.csv of file_name and label."
        )
    if len(loose) == len(photos):
        seen = [*source.warnings, remedy]
        raise ZslError(f"{source.path} holds no photo that belongs to a class. {' '.join(seen)}")
    return [f"{source.path}: left out for want of a class: {listing(loose)}. {remedy}"]


def _merged_labels(source: Source, class_of: dict[str, str]) -> list[str]:
    labels = defaultdict(list)
    for label, name in class_of.items():
        labels[name].append(label)
    what = "folders" if source.has_folder_labels else "labels"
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
        what = "photo folder" if source.has_folder_labels else "label"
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
