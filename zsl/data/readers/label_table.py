"""Photos whose classes a table gives by the names of their files, such as Hugging Face's `metadata.csv`."""

import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from features.errors import ZslError
from features.photos import ENDINGS as PHOTO_ENDINGS
from zsl.data.folders import has_class_folders, locate, part_of, split_folders
from zsl.data.photo_set import ORIGINS
from zsl.data.readers import photo_folder
from zsl.data.readers.annotations import lost_photos
from zsl.data.readers.feature_table import column_names
from zsl.data.readers.label_cells import classes_in
from zsl.data.sheets.formats import ENDINGS, read_grids
from zsl.data.sheets.grid import Form, Grid, Row, text_of
from zsl.data.source import Source
from zsl.names import FORMULA_STARTS, listing, name_key

MAX_ROWS = 1_500_000
MAX_TITLE_ROWS = 10
TABLE_ENDINGS = tuple(ENDINGS.keys() - {".json"})  # in a folder, where a .json file is mostly about something else
# The likeliest first.
PATH_HEADERS = ["file name", "filename", "file", "filepath", "file path", "path", "image path", "image name", "image"]
FILE_HEADERS = [*PATH_HEADERS, "filepaths", "fname", "img", "photo", "image file", "image id", "imageid", "id", "name"]
LABEL_HEADERS = ["label", "labels", "class", "class name", "classname", "label name", "category", "species", "breed"]
LABEL_HEADERS += ["target", "choice", "choices", "category name", "class id", "category id", "label id"]
SPLIT_HEADERS = ("split", "set", "subset", "data set", "dataset", "partition")
OWN_HEADERS = ("rank", "suggested", "embedding", "score", "checked")
# Weaker evidence, which holds only for a table's single such column and does not override class folders.
KIND_HEADER = re.compile(
    r"(.+ )?(label|class|category|species|breed)( ?(name|id|code|index))?|((scientific|common|latin|product) ?)?name|"
    r"type|kind|variety|colou?r|diagnosis|taxon|animal|bird|plant|product|klasse|classe?|clase|especie|espèce|art"
)
PROSE = re.compile(r"(\S+\s+){6}|.+\s.+\s.+[.!?]$|\d{4}[-:/]\d\d|\d\d?[./]\d\d?[./]\d\d|\w+://")  # or a date or link


class Entry(NamedTuple):
    place: str
    file: str
    label: str
    is_test: bool
    header: Row
    row: Row


def read_source(given: Path, encoding: str | None = None, labelled: bool = True) -> Source | None:
    """None if no table there names photos and, if they are to be `labelled`, their classes."""
    found: dict[Path, Entry] = {}
    warnings, faults, is_folder = [], [], given.is_dir()
    has_classes = is_folder and has_class_folders(given)
    for table in _tables(given, labelled and has_classes):
        try:
            grids = [] if "embedding" in column_names(table) else read_grids(table, Form(encoding, max_rows=MAX_ROWS))
        except ZslError as error:  # A folder may hold other tables too.
            faults.append(error)
            continue
        entries = _entries(table, grids, labelled, has_classes)
        paths = locate({entry.file: None for entry in entries}, table) if entries else {}
        paths = {name: path for name, path in paths.items() if not is_folder or path.is_relative_to(given)}
        if lost := [entry for entry in entries if entry.file not in paths]:
            kept = {entry.label for entry in entries if entry.file in paths}
            remedy = "Those rows are left out." if kept else "Put the photos beside the table, or in a folder there."
            (problem,) = lost_photos(lost[0].place, [(entry.file, entry.label) for entry in lost], kept, remedy)
            warnings += [problem] if kept else []
            faults += [ZslError(problem)] if not kept and _is_photo(lost[0].file) else []
        for entry in entries:
            if entry.file in paths and (entry.label or not labelled):
                _keep(found, paths[entry.file], entry)
    if not found:
        if faults and not (has_classes or (is_folder and not labelled)):
            raise faults[0]
        if not (listed := labelled and not has_classes and read_source(given, encoding, labelled=False)):
            return None
        why = f'The table has {listing(listed.columns, 8)}. Title the column of classes "label", and fill it in.'
        return replace(photo_folder.read_source(given) or listed, why_unlabelled=why)
    root = given if is_folder else Path(os.path.commonpath({path.parent for path in found}))
    by_id = {path.relative_to(root).as_posix(): entry for path, entry in found.items()}
    parts = split_folders(root)
    test = frozenset(id for id, entry in by_id.items() if entry.is_test or parts.get(id.partition("/")[0]))
    labels = {id: entry.label for id, entry in by_id.items()}
    headers = {id(entry.header): _titles(entry.header) for entry in by_id.values()}

    def cells(title: str) -> dict[str, str]:
        return {
            photo: text_of(entry.row.cells.get(headers[id(entry.header)].get(title, -1), ""))
            for photo, entry in by_id.items()
        }

    columns = {title: partial(cells, title) for titles in headers.values() for title in titles}
    warnings += [fault.with_flags() for fault in faults] + (photo_folder.passed_over(given) if labelled else [])
    return Source(given, photos=root, labels=labels, test_ids=test, columns={**columns}, warnings=warnings)


def names_photos(table: Path) -> bool:
    """Whether this is a table of photos and their labels, as opposed to answers or a review that zsl wrote."""
    try:
        grids = read_grids(table, Form(max_rows=MAX_ROWS))
        titles = {text_of(cell) for grid in grids for row in grid.rows[:1] for cell in row.cells.values()}
        return titles.isdisjoint(OWN_HEADERS) and bool(_entries(table, grids))
    except ZslError:
        return False


def _tables(given: Path, has_classes: bool) -> list[Path]:
    """Beside class folders, only a table named "metadata" gives labels."""
    if not given.is_dir():
        is_features = given.suffix.lower() == ".parquet" and not set(PATH_HEADERS) & set(column_names(given))
        return [given] if given.is_file() and given.suffix.lower() in ENDINGS and not is_features else []
    folders = [given, *(given / name for name in split_folders(given))]
    files = sorted(
        each
        for folder in folders
        for each in folder.glob("*")
        if each.name.lower().endswith(TABLE_ENDINGS) and not each.name.startswith((".", "~$")) and each.is_file()
    )
    if named := [file for file in files if file.stem.lower() == "metadata"]:
        return named
    return [] if has_classes else [file for file in files if "submission" not in file.stem.lower()]


def _entries(table: Path, grids: list[Grid], labelled: bool = True, has_classes: bool = False) -> list[Entry]:
    for grid in grids:
        for position, header in enumerate(grid.rows[:MAX_TITLE_ROWS]):
            cells = list(map(text_of, header.cells.values()))
            if len(cells) == 2 and _is_photo(cells[0]) and not position:  # no header
                (file, label), rows = header.cells, grid.rows
                are_labels = not has_classes and _are_names(rows, label)
                columns = (file, {label: ""} if labelled else {}, -1) if are_labels or not labelled else None
            else:
                rows = [row for row in grid.rows[position + 1 :] if row.cells != header.cells]
                columns = _columns(header, rows, labelled, has_classes)
            if columns:
                entries = [_entry(table, grid, header, row, *columns) for row in rows]
                labels = classes_in([entry.label for entry in entries], [entry.place for entry in entries].__getitem__)
                return [entry._replace(label=unquoted(label)) for entry, label in zip(entries, labels, strict=True)]
    return []


def _are_names(rows: list[Row], column: int) -> bool:
    cells = {text_of(row.cells.get(column, "")) for row in rows}
    return not any(PROSE.match(cell) for cell in cells if cell[:1] not in "[{")


def _titles(header: Row) -> dict[str, int]:
    return {name_key(text_of(cell)).removesuffix(".choices"): column for column, cell in header.cells.items()}


def _columns(header: Row, rows: list[Row], labelled: bool, has_classes: bool) -> tuple[int, dict[int, str], int] | None:
    """Those of the file, the label and the split. With a column of 0 and 1 for each class, the labels have its name."""
    titles = _titles(header)
    photos = [column for column, cell in (rows[0].cells if rows else {}).items() if _is_photo(text_of(cell))]
    files = [titles[title] for title in FILE_HEADERS if title in titles]
    files = [column for column in files if column in photos] or [c for c in photos if c in header.cells] or files
    if not files or not rows:
        return None
    if not labelled:
        return (files[0], {}, -1) if titles.keys().isdisjoint(OWN_HEADERS) else None
    if all(name_key(text_of(row.cells.get(titles.get("origin", -1), ""))) in ORIGINS for row in rows):
        titles = {"split": titles.pop("origin")} | titles  # as `zsl labels` writes it
    split = next((titles[title] for title in SPLIT_HEADERS if title in titles), -1)
    others = [column for title, column in titles.items() if column != files[0] and title not in SPLIT_HEADERS]
    if labels := [titles[title] for title in LABEL_HEADERS if titles.get(title) in others]:
        return files[0], {labels[0]: ""}, split
    if has_classes:
        return None
    flags = [[text_of(row.cells.get(column, "0")) for column in others] for row in rows] if len(others) > 1 else []
    if all({*each} <= {"0", "1"} for each in flags) and 2 * sum("1" in each for each in flags) > len(rows):
        return files[0], {column: text_of(header.cells[column]) for column in others}, split
    kinds = [column for title, column in titles.items() if column in others and KIND_HEADER.fullmatch(title)]
    return (files[0], {kinds[0]: ""}, split) if len(kinds) == 1 and _are_names(rows, kinds[0]) else None


def _entry(table: Path, grid: Grid, header: Row, row: Row, file: int, labels: dict[int, str], split: int) -> Entry:
    place, cells = f"{grid.place}, row {row.number}", {column: text_of(cell) for column, cell in row.cells.items()}
    found = [name or cells[at] for at, name in labels.items() if at in cells and (not name or cells[at] == "1")]
    if len(found) > 1:
        raise ZslError(f"{place}: the photo has the classes {listing(found)}. Give each photo one.")
    if grid.separator and max(cells) > max(header.cells):
        raise ZslError(f'{place} has more cells than the header. Quote names that hold "{grid.separator}".')
    is_test = part_of(cells.get(split) or table.stem.removesuffix("_labels")) == "test"
    return Entry(place, cells.get(file, ""), "".join(found), is_test, header, row)


def _keep(found: dict[Path, Entry], photo: Path, entry: Entry) -> None:
    first = found.setdefault(photo, entry)
    if name_key(first.label) != name_key(entry.label):
        raise ZslError(
            f'{entry.place}: "{entry.file}" is labelled "{entry.label}", and "{first.label}" in {first.place}. Give '
            "each photo one class or, for boxes, export COCO, YOLO or VOC."
        )
    found[photo] = first._replace(is_test=first.is_test or entry.is_test)


def unquoted(cell: str) -> str:
    """Without the apostrophe that zsl's CSV files put before what looks like a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def _is_photo(name: str) -> bool:
    return name.lower().endswith(PHOTO_ENDINGS)
