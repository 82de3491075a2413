"""Photos whose classes a table gives by the names of their files, such as Hugging Face's `metadata.csv`."""

import os
from functools import partial
from pathlib import Path
from typing import NamedTuple

from features.errors import ZslError
from features.photos import ENDINGS as PHOTO_ENDINGS
from zsl.data.folders import has_class_folders, locate, part_of, split_folders
from zsl.data.photo_set import ORIGINS
from zsl.data.readers.feature_table import column_names
from zsl.data.sheets.formats import ENDINGS, read_grids
from zsl.data.sheets.grid import Form, Grid, Row, text_of
from zsl.data.source import Source
from zsl.names import FORMULA_STARTS, listing, name_key
from zsl.options import InMemory

MAX_ROWS = 1_500_000
MAX_TITLE_ROWS = 10
TABLE_ENDINGS = tuple(ENDINGS.keys() - {".json"})  # in a folder, where a .json file is mostly about something else
# The likeliest first.
PATH_HEADERS = ["file name", "filename", "file", "filepath", "file path", "path", "image path", "image name", "image"]
FILE_HEADERS = [*PATH_HEADERS, "filepaths", "fname", "img", "photo", "image file", "image id", "imageid", "id", "name"]
LABEL_HEADERS = ["label", "labels", "class", "class name", "classname", "label name", "category", "species", "breed"]
LABEL_HEADERS += ["target", "choice", "category name", "class id", "category id", "label id"]
SPLIT_HEADERS = ("split", "set", "subset", "data set", "dataset", "partition")
OWN_HEADERS = ("rank", "suggested", "embedding", "score", "checked")
NO_LABELS = {"text", "caption", "prompt", "description", "objects", *SPLIT_HEADERS}


class Entry(NamedTuple):
    place: str
    file: str
    label: str
    is_test: bool
    header: Row
    row: Row


def accepts(given: Path | InMemory) -> bool:
    return isinstance(given, Path) and bool(_tables(given))


def read_source(given: Path, encoding: str | None = None, labelled: bool = True) -> Source | None:
    """None if no table there names photos and, if they are to be `labelled`, their classes."""
    found: dict[Path, Entry] = {}
    warnings, faults, is_folder = [], [], given.is_dir()
    for table in _tables(given, labelled):
        try:
            grids = [] if "embedding" in column_names(table) else read_grids(table, Form(encoding, max_rows=MAX_ROWS))
        except ZslError as error:  # A folder may hold other tables too.
            faults.append(error)
            continue
        entries = _entries(table, grids, labelled)
        paths = locate({entry.file: None for entry in entries}, table) if entries else {}
        paths = {name: path for name, path in paths.items() if not is_folder or path.is_relative_to(given)}
        if lost := [entry for entry in entries if entry.file not in paths]:
            problem = f"{lost[0].place}: there is no photo {listing(entry.file for entry in lost)}."
            if paths:
                warnings.append(f"{problem} Those rows are left out.")
            elif _is_photo(lost[0].file):
                faults.append(ZslError(f"{problem} Put the photos beside the table, or in a folder beside it."))
        for entry in entries:
            if entry.file in paths and (entry.label or not labelled):
                _keep(found, paths[entry.file], entry)
    if not found:
        if faults and not (is_folder and (not labelled or has_class_folders(given))):
            raise faults[0]
        return None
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
    warnings += [fault.with_flags() for fault in faults]
    return Source(given, photos=root, labels=labels, test_ids=test, columns={**columns}, warnings=warnings)


def names_photos(table: Path) -> bool:
    """Whether this is a table of photos and their labels, as opposed to answers or a review that zsl wrote."""
    try:
        grids = read_grids(table, Form(max_rows=MAX_ROWS))
        titles = {text_of(cell) for grid in grids for row in grid.rows[:1] for cell in row.cells.values()}
        return titles.isdisjoint(OWN_HEADERS) and bool(_entries(table, grids))
    except ZslError:
        return False


def _tables(given: Path, labelled: bool = True) -> list[Path]:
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
    files = [file for file in files if "submission" not in file.stem.lower()]
    return [] if not files or (labelled and has_class_folders(given)) else files


def _entries(table: Path, grids: list[Grid], labelled: bool = True) -> list[Entry]:
    for grid in grids:
        for position, header in enumerate(grid.rows[:MAX_TITLE_ROWS]):
            cells = list(map(text_of, header.cells.values()))
            if len(cells) == 2 and _is_photo(cells[0]) and not position:  # no header
                file, label = header.cells
                return [_entry(table, grid, header, row, file, {label: ""}, -1) for row in grid.rows[position:]]
            if columns := _columns(header, rows := grid.rows[position + 1 :], labelled):
                return [_entry(table, grid, header, row, *columns) for row in rows if row.cells != header.cells]
    return []


def _titles(header: Row) -> dict[str, int]:
    return {name_key(text_of(cell)): column for column, cell in header.cells.items()}


def _columns(header: Row, rows: list[Row], labelled: bool) -> tuple[int, dict[int, str], int] | None:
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
    others = [column for title, column in titles.items() if column != files[0] and title not in NO_LABELS]
    if labels := [titles[title] for title in LABEL_HEADERS if titles.get(title) in others]:
        return files[0], {labels[0]: ""}, split
    if len(others) == 1:
        return files[0], {others[0]: ""}, split
    if others and all(text_of(row.cells.get(column, "0")) in ("0", "1") for row in rows for column in others):
        return files[0], {column: text_of(header.cells[column]) for column in others}, split
    return None


def _entry(table: Path, grid: Grid, header: Row, row: Row, file: int, labels: dict[int, str], split: int) -> Entry:
    place, cells = f"{grid.place}, row {row.number}", {column: text_of(cell) for column, cell in row.cells.items()}
    found = [name or cells[at] for at, name in labels.items() if at in cells and (not name or cells[at] == "1")]
    if len(found) > 1:
        raise ZslError(f"{place}: the photo has the classes {listing(found)}. Give each photo one.")
    if grid.separator and max(cells) > max(header.cells):
        raise ZslError(f'{place} has more cells than the header. Quote names that hold "{grid.separator}".')
    is_test = part_of(cells.get(split) or table.stem.removesuffix("_labels")) == "test"
    return Entry(place, cells.get(file, ""), unquoted(found[0]) if found else "", is_test, header, row)


def _keep(found: dict[Path, Entry], photo: Path, entry: Entry) -> None:
    first = found.setdefault(photo, entry)
    if name_key(first.label) != name_key(entry.label):
        raise ZslError(
            f'{entry.place}: "{entry.file}" is labelled "{entry.label}", and "{first.label}" in {first.place}. Give '
            "each photo one class or, for boxes, export a COCO file."
        )
    found[photo] = first._replace(is_test=first.is_test or entry.is_test)


def unquoted(cell: str) -> str:
    """Without the apostrophe that zsl's CSV files put before what looks like a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def _is_photo(name: str) -> bool:
    return name.lower().endswith(PHOTO_ENDINGS)
