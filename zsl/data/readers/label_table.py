"""Photos whose classes a table gives, such as Hugging Face's `metadata.csv`, or else the folders that they lie in."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

from features.errors import ZslError
from features.photos import find_other_files
from zsl.data import rules
from zsl.data.choices import FOR_FOLDERS, NO_CHOICES, Choices, Doubt, Remedy
from zsl.data.folders import has_class_folders, is_tools, part_of, split_folders, subfolders
from zsl.data.locating import Finder, is_photo
from zsl.data.readers import nested, photo_folder, photo_table
from zsl.data.readers.annotations import lost_photos
from zsl.data.readers.contents import Contents
from zsl.data.readers.feature_table import column_names, is_parquet
from zsl.data.readers.label_cells import classes_in
from zsl.data.readers.left_over import check_explained, possible_labels, remedies_for
from zsl.data.readers.photo_table import PATH_HEADERS, PhotoTable, unquoted
from zsl.data.rules import Column
from zsl.data.sheets.formats import ENDINGS
from zsl.data.source import Source
from zsl.names import listing, name_key
from zsl.options import FOLDERS

TABLE_ENDINGS = tuple(ENDINGS.keys() - {".json"})
Labelled = list[tuple[PhotoTable, Column]]


def read_source(given: Path, choices: Choices = NO_CHOICES) -> Source | None:
    """Return None for a file that names no photos."""
    if given.is_dir():
        return None if is_parquet(given) else _read_folder(given, choices)
    if not (table := _usable_table(given, choices)):
        return None
    if column := _label_of(table, choices, remedies_for([table], choices)[: rules.MAX_REMEDIES]):
        return _labelled(given, [(table, column)], choices)
    raise _no_label(given, [table], choices)


def read_listing(given: Path, choices: Choices = NO_CHOICES) -> Source | None:
    """Return the photos that the tables in or at `given` name, with the tables' columns and without labels."""
    if not given.is_dir():
        return _listed(given, [table]) if (table := _usable_table(given, choices)) else None
    tables = [table for table in _contents(given, choices).tables if table.n_named and not _are_answers(table)]
    tables, warnings = [table for table in tables if _is_metadata(table)] or tables, []
    for table in list(tables):
        try:
            table.check_rows()
        except ZslError as error:  # A folder's photos can be answered without its tables.
            tables.remove(table)
            warnings.append(f"{error.args[0]} That table is left out.")
    source = _listed(given, tables) if tables else Source(given, photos=given) if warnings else None
    return source and replace(source, warnings=source.warnings + warnings)


def names_photos(file: Path) -> bool:
    """Return whether this is a table of photos and their labels, as opposed to answers or a review that zsl wrote."""
    try:
        table = _given_table(file, NO_CHOICES)
    except ZslError:
        return False
    return bool(table and not _are_answers(table) and possible_labels(table, NO_CHOICES))


def _given_table(file: Path, choices: Choices) -> PhotoTable | None:
    if not (file.is_file() and file.suffix.lower() in (*ENDINGS, *nested.ENDINGS, ".gz", ".lst", ".list")):
        return None
    if is_parquet(file) and not choices.data_column and set(PATH_HEADERS).isdisjoint(column_names(file)):
        return None  # It is a faulty table of features.
    if table := photo_table.read(file, Finder.beside(file, choices.takes_videos), choices):
        choices.check_titles(file, table.columns)
    return table


def _usable_table(file: Path, choices: Choices) -> PhotoTable | None:
    if table := _given_table(file, choices):
        _check_is_found(table)
        table.check_rows()
    return table


def _contents(root: Path, choices: Choices) -> Contents:
    contents = Contents(root, choices)
    choices.check_titles(root, [title for table in contents.tables for title in table.columns])
    return contents


def _read_folder(root: Path, choices: Choices) -> Source:
    if choices.labels_from == FOLDERS and not choices.data_column:
        warnings = photo_folder.passed_over(root, choices.used, find_other_files(root))
        return replace(photo_folder.read_source(root), warnings=warnings)
    contents, has_classes = _contents(root, choices), has_class_folders(root)
    tables = [table for table in contents.tables if table.n_named]
    keep = [FOR_FOLDERS] * (has_classes or choices.takes_one_class)
    chosen = [] if choices.labels_from == FOLDERS else _label_tables(tables, has_classes, choices)
    for table in chosen:
        table.check_rows(keep)
    offered = [*remedies_for(tables, choices), *keep]
    if labelled := [(table, column) for table in chosen if (column := _label_of(table, choices, offered))]:
        source = _labelled(root, labelled, choices)
        source.warnings.extend(fault.with_flags() for fault in contents.faults)
        keep = remedies_for([labelled[0][0]], choices, tables)[:1]
    else:
        source = photo_folder.read_source(root)
        if not keep and choices.labels_from != FOLDERS:
            _check_has_no_labels(contents, choices)
        source = _with_tests(_with_groups(source, tables, choices), root, tables, choices)
    is_said = choices.labels_from or any(_said_label(table, choices) for table, _ in labelled)
    return check_explained(source, contents, choices, keep, bool(is_said))


def _with_groups(source: Source, tables: list[PhotoTable], choices: Choices) -> Source:
    """Return class folders with the columns of the tables beside them that give groups or times."""
    said = choices.titles("group", "time")
    own = [table for table in tables if any(key in said or rules.GROUP_TITLE.fullmatch(key) for key in table.title_of)]
    own = [table for table in own if not table.is_own and table.is_settled]
    return replace(source, columns=_listed(Path(str(source.path)), own).columns) if own else source


def _with_tests(source: Source, root: Path, tables: list[PhotoTable], choices: Choices) -> Source:
    """Return class folders with the photos for testing that a column with the role "split" names."""
    photos = set[Path]()
    for table in tables:
        if rows := table.marked("split", choices):
            table.check_rows()
            photos |= {photo for own in compress(table.fits, rows) for photo in own if photo.is_relative_to(root)}
    return replace(source, test_ids=frozenset(photo.relative_to(root).as_posix() for photo in photos))


def _label_tables(tables: list[PhotoTable], has_classes: bool, choices: Choices) -> list[PhotoTable]:
    """Return the tables that may label a folder's photos. What the others say is checked against the result."""
    if said := [table for table in tables if _said_label(table, choices)]:
        return [table for table in said if not table.is_own] or said
    titled = {t: own[0].key for t in tables if (own := possible_labels(t, choices)) and own[0].is_titled}
    tables = [table for table in tables if table in titled]
    if has_classes:
        tables = [table for table in tables if titled[table] in rules.LABEL_TITLES]
        return [table for table in tables if _is_metadata(table) or _explains_folders(table, choices)]
    theirs = [table for table in tables if not table.is_own]
    return [table for table in tables if _is_metadata(table)] or theirs or tables


def _is_metadata(table: PhotoTable) -> bool:
    return any(file.stem.lower() == "metadata" for file in table.files)


def _are_answers(table: PhotoTable) -> bool:
    """Return whether zsl wrote the table, and by another command than `labels`."""
    return table.is_own and ("origin" not in table.title_of or "score" in table.title_of)


def _explains_folders(table: PhotoTable, choices: Choices) -> bool:
    """Return whether a table has the photos' folders in one column, and classes that cut across them in another."""
    column = possible_labels(table, choices)[0]
    folders = [photos[0].parent.as_posix() if photos else "" for photos in table.fits]
    is_plain = column.key in ("label", "species") and column.titles[0] not in table.folder_titles
    names = {name_key(folder.rpartition("/")[2]) for folder in folders}
    is_apart = names.isdisjoint(map(name_key, filter(None, column.cells)))
    return bool(table.folder_titles) and is_plain and is_apart and rules.cuts_across(column, folders)


def _said_label(table: PhotoTable, choices: Choices) -> Column | None:
    """Several columns have the role label if each marks one class."""
    keys = choices.titles("label")
    said = {title: cells for title, cells in table.others(choices).items() if name_key(title) in keys}
    if len(said) > 1 and any(len(set(cells) - {""}) > 2 for cells in said.values()):
        raise ZslError(f"`--data-column`: {listing(said)} of {table.place} cannot all be the label. Choose one.")
    cells = rules.marked_classes(said) if len(said) > 1 else next(iter(said.values()), [])
    return Column(tuple(said), cells) if said else None


def _label_of(table: PhotoTable, choices: Choices, offered: Sequence[Remedy] = ()) -> Column | None:
    return _said_label(table, choices) or rules.label_column(table.place, possible_labels(table, choices), offered)


def _check_has_no_labels(contents: Contents, choices: Choices) -> None:
    """Say why a folder without class folders has no labels, if its tables show that."""
    tables = [table for table in contents.tables if table.n_named and not table.is_own]
    may_be_a_class = any(not is_tools(each.name) and not part_of(each.name) for each in subfolders(contents.root))
    if tables and (not may_be_a_class or any(possible_labels(table, choices) for table in tables)):
        for table in tables:
            table.check_rows()
        raise _no_label(contents.root, tables, choices)
    for table in contents.tables:
        if not table.is_own and is_photo(table.columns[table.file_title][0]):
            _check_is_found(table)
    if contents.faults:
        raise contents.faults[0]


def _no_label(given: Path, tables: list[PhotoTable], choices: Choices) -> ZslError:
    table = max(tables, key=lambda each: (bool(possible_labels(each, choices)), each.n_named))
    return Doubt(
        f"{given} holds no photo that belongs to a class. {table.place} has {listing(table.columns, 12)}, and no title "
        'says which holds the labels. Title the column of classes "label", and fill it in.',
        [*remedies_for(tables, choices, offers_all=True), *photo_folder.inner_folders(given)],
    )


def _check_is_found(table: PhotoTable) -> None:
    if not table.n_named:
        raise ZslError(_lost(table, [""] * len(table.places))[0])


def _lost(table: PhotoTable, labels: list[str]) -> list[str]:
    """Return a warning, if some rows name no photo that is there."""
    rows = [row for row, photos in enumerate(table.fits) if not photos]
    kept = {label for label, photos in zip(labels, table.fits, strict=True) if photos}
    remedy = "Those rows are left out." if kept else "Put the photos beside the table, or in a folder there."
    lost = [(table.columns[table.file_title][row], labels[row]) for row in rows]
    return lost_photos(table.place_of(rows[0]), lost, kept, remedy) if rows else []


def _listed(given: Path, tables: list[PhotoTable]) -> Source:
    return _source(given, [(table, Column((), [""] * len(table.places))) for table in tables])


def _labelled(given: Path, labelled: Labelled, choices: Choices) -> Source:
    """Return the photos with the labels that their rows do not deny."""
    held: Labelled = []
    for table, column in labelled:
        denied = table.marked("present", choices) or [False] * len(table.places)
        cells = ["" if is_denied else cell for cell, is_denied in zip(column.cells, denied, strict=True)]
        held.append((table, column._replace(cells=cells)))
        _check_marks(given, *held[-1], choices)
    return _source(given, held, choices)


def _check_marks(given: Path, table: PhotoTable, column: Column, choices: Choices) -> None:
    if marks := [mark for mark in table.unread_marks(choices) if mark.title not in column.titles]:
        root = _root(given, (photo for photos in table.fits for photo in photos))
        folders = tuple(f"{root / name}{os.sep}" for name, is_test in split_folders(root).items() if is_test)
        labelled = [bool(photos and cell) for photos, cell in zip(table.fits, column.cells, strict=True)]
        rows = zip(labelled, table.tested(choices), table.fits, strict=True)
        trained = [has_label and not (is_test or str(own[0]).startswith(folders)) for has_label, is_test, own in rows]
        rules.check_marks_are_read(table.place, marks, {"split": trained, "present": labelled})


def _root(given: Path, photos: Iterable[Path]) -> Path:
    return given if given.is_dir() else Path(os.path.commonpath({photo.parent for photo in photos}))


def _source(given: Path, labelled: Labelled, choices: Choices = NO_CHOICES) -> Source:
    """With columns that have no titles, the photos are listed and not labelled."""
    rows: dict[Path, tuple[PhotoTable, int, str]] = {}
    test, warnings = set(), []
    for table, column in labelled:
        labels = list(map(unquoted, classes_in(column.cells, table.place_of)))
        if given.is_dir():
            table.fits = [own if own and str(own[0]).startswith(f"{given}{os.sep}") else [] for own in table.fits]
        warnings += _lost(table, labels)
        tested = table.tested(choices)
        for row, photos in enumerate(table.fits):
            for photo in photos if labels[row] or not column.titles else ():
                _check_same(rows.setdefault(photo, (table, row, labels[row])), (table, row, labels[row]))
                test |= {photo} if tested[row] else set()
    if not rows:
        raise ZslError(f"{given} holds no photo that belongs to a class. Fill in {listing(labelled[0][1].titles)}.")
    root = _root(given, rows)
    ids, parts = {photo: photo.relative_to(root).as_posix() for photo in rows}, split_folders(root)
    tables = [table for table, _ in labelled]

    def cells(key: str) -> dict[str, str]:
        found = (
            (each, cell) for table in reversed(tables) for each, cell in zip(table.fits, table.cells(key), strict=True)
        )
        by_photo = {photos[0]: cell for photos, cell in found if photos and cell}
        return {id: by_photo.get(photo, "") for photo, id in ids.items()}

    return Source(
        given,
        photos=root,
        labels={ids[photo]: label for photo, (_, _, label) in rows.items()},
        test_ids=frozenset(id for photo, id in ids.items() if photo in test or parts.get(id.partition("/")[0])),
        columns={key: partial(cells, key) for table in tables for key in table.title_of},
        warnings=warnings,
        origin=", ".join(f"{listing(column.titles)} of {table.place}" for table, column in labelled),
        used=frozenset(file for table in tables for file in table.files),
    )


def _check_same(first: tuple[PhotoTable, int, str], later: tuple[PhotoTable, int, str]) -> None:
    (table, row, label), (other, other_row, other_label) = later, first
    if name_key(label) != name_key(other_label):
        files = [each.files[0] for each in (other, table) if table is not other and not each.files[1:]]
        remedy = "Give each photo one class or, for boxes, export COCO, YOLO or VOC."
        if table.is_own and "box" in table.title_of:
            remedy = "A frame with two classes cannot be DATA. Delete its rows, and give them to `zsl add --labels`."
        raise Doubt(
            f'{table.place_of(row)}: "{table.columns[table.file_title][row]}" is labelled "{label}", and '
            f'"{other_label}" in {other.place_of(other_row)}. {remedy}',
            [Remedy(f"{file.name} is right", data=file) for file in files],
            is_plainly_wrong=True,
        )
