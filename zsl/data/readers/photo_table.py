"""A table with a row for each photo: its header, its column of files, and the photo that each row means."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import gt
from pathlib import Path

from features.errors import ZslError
from features.video import is_video
from zsl.data import rules
from zsl.data.choices import Choices, Remedy
from zsl.data.folders import part_of
from zsl.data.locating import Finder, Fits, in_folders, is_photo, lies_in, nearest, parts_of, shared
from zsl.data.photo_set import ORIGINS
from zsl.data.readers import nested
from zsl.data.readers.feature_table import is_feature_table
from zsl.data.sheets.formats import read_grids
from zsl.data.sheets.grid import Form, Grid, Row, text_of
from zsl.data.sheets.naming import title_key
from zsl.names import FORMULA_STARTS, name_key

MAX_ROWS = 1_500_000
MAX_TITLE_ROWS = 10
N_SAMPLED = 200  # rows that show which column names the photos
# The likeliest first.
PATH_HEADERS = ["file name", "filename", "file", "filepath", "file path", "path", "image path", "image name", "image"]
FILE_HEADERS = [*PATH_HEADERS, "filepaths", "fname", "img", "photo", "image file", "image id", "imageid", "id", "name"]
# Of what `labels`, `classify`, `review`, `find`, `--sort` and `--events` write, and of a run's predictions.
OWN_TITLES = (
    *({"id", *more} for more in (("label", "origin"), ("rank", "class name"), ("reason", "suggested"))),
    *({"id", *more} for more in (("score", "origin"), ("class name", "checked"), ("label", "predicted"))),
    {"event", "class name", "n photos"},
)
SIDE_ROLES = ("folder", "group", "time", "split", "present", "ignored")  # all but the file and the label
FOLDER_TITLE = re.compile(r"(relative ?)?(path|folder|dir|directory)")
LIST_TITLE = "list"  # of the column that has the name of each row's file or worksheet
WORKSHEET = re.compile(r', worksheet "(.*)"$')
AFTER_A_PHOTO = re.compile(r"(\.(?:jpe?g|png|webp))\s*[,;|\n]\s*", re.IGNORECASE)  # in a list of several
COUNT = re.compile(r"\d{1,4}")  # may be a photo's stem by chance


@dataclass(eq=False)
class PhotoTable:
    files: list[Path]
    columns: dict[str, list[str]]  # by title, each with a cell for each row
    file_title: str
    places: list[tuple[str, int]]  # each row's file and number
    fits: Fits
    in_test: list[bool]
    folder_titles: list[str] = field(default_factory=list)  # the columns that say where the photos lie
    has_header: bool = True
    is_whole: bool = True  # whether the rows have all that the file says, unlike those of some JSON and XML
    is_nested: bool = False  # whether its titles are paths into JSON or XML
    has_counts: bool = False  # in place of names, so that they may fit the photos' stems by chance
    is_sure: bool = True  # that it names photos
    fault: str = ""  # which matters only if the table is used

    @property
    def place(self) -> str:
        return str(self.files[0]) + (f" (and {len(self.files) - 1} more like it)" if self.files[1:] else "")

    def place_of(self, row: int) -> str:
        return "{}, row {}".format(*self.places[row])

    @cached_property
    def title_of(self) -> dict[str, str]:
        """The titles by their keys."""
        return {name_key(title): title for title in self.columns}

    @property
    def is_own(self) -> bool:
        """Whether zsl wrote it."""
        return any(titles <= self.title_of.keys() for titles in OWN_TITLES)

    @property
    def n_named(self) -> int:
        return rules.count_named(self.fits)

    @property
    def is_settled(self) -> bool:
        """Whether no row fits several photos."""
        return all(len(photos) < 2 for photos in self.fits)

    def cells(self, key: str) -> list[str]:
        return self.columns[self.title_of[key]] if key in self.title_of else [""] * len(self.places)

    def others(self, choices: Choices) -> dict[str, list[str]]:
        """Return the columns that have no role yet."""
        taken = {name_key(self.file_title), *choices.titles("file", *SIDE_ROLES)}
        return {title: cells for title, cells in self.columns.items() if name_key(title) not in taken}

    def marked(self, role: str, choices: Choices) -> list[bool] | None:
        """Return the rows that the columns with the role "split" or "present" mark, or None if there is no such."""
        titles = [self.title_of[key] for key in choices.titles(role) if key in self.title_of]
        found = [rules.marked_rows(title, self.columns[title], role) for title in titles]
        for title, rows in zip(titles, found, strict=True):
            if role == "split" and not (any(rows) or choices.are_inherited):
                raise ZslError(f'{self.place}: "{title}" keeps no photo for testing. Write "test" in those rows.')
        return [any(row) for row in zip(*found, strict=True)] if found else None

    def tested(self, choices: Choices) -> list[bool]:
        return self.marked("split", choices) or self.in_test

    def unread_marks(self, choices: Choices) -> list[rules.Mark]:
        """Return the columns without a role that may keep rows from training, unless they are read by their titles."""
        marks = [] if self.is_own else rules.marks_among(self.others(choices))
        return [mark for mark in marks if mark.role != "split" or any(map(gt, mark.rows, self.tested(choices)))]

    def check_rows(self, remedies: Sequence[Remedy] = ()) -> None:
        """Refuse a table whose rows do not each mean one photo at most."""
        if self.fault:
            raise ZslError(self.fault)
        if (row := next((row for row, photos in enumerate(self.fits) if len(photos) > 1), None)) is not None:
            named = (t for t, cells in self.columns.items() if sum(lies_in(p, cells[row]) for p in self.fits[row]) == 1)
            own = [Remedy(f'"{title}" names the folders', (f"{title}=folder",)) for title in named]
            name, photos = self.columns[self.file_title][row], self.fits[row]
            if not own and self.columns[self.file_title].count(name) < len(photos):
                top = os.path.commonpath(photos)
                folders = dict.fromkeys(photo.parent.relative_to(top).as_posix() for photo in photos)
                own = [Remedy(f'all rows are of "{each}"', (f"{each}=folder",)) for each in folders if each != "."]
            raise rules.several_photos(self.place_of(row), name, photos, [*own[: rules.MAX_REMEDIES], *remedies])

    def add_names_of_lists(self, choices: Choices) -> None:
        """Give a column to the names of several lists without labels, since there may be one list for each class."""
        places = {place for place, _ in self.places}
        names = {place: match[1] if (match := WORKSHEET.search(place)) else Path(place).stem for place in places}
        words = {word for name in names.values() for word in title_key(name).split()}
        are_parts = any(part_of(word) or word == "trainval" for word in words)
        if len(set(names.values())) > 1 and not (are_parts or rules.possible_labels(self.others(choices))):
            self.add_column(LIST_TITLE, [names[place] for place, _ in self.places])

    def add_column(self, key: str, cells: list[str]) -> None:
        self.columns.setdefault(self.title_of.setdefault(key, key), cells)

    def extend(self, other: "PhotoTable") -> None:
        for key, title in self.title_of.items():
            self.columns[title] += other.cells(key)
        self.files, self.fault = self.files + other.files, self.fault or other.fault
        for name in ("places", "fits", "in_test"):
            getattr(self, name).extend(getattr(other, name))


def read(file: Path, finder: Finder, choices: Choices) -> PhotoTable | None:
    """Return None if no column of the file names photos."""
    if is_feature_table(file):
        return None
    form, is_whole = Form(choices.encoding, max_rows=MAX_ROWS), True
    if is_nested := file.suffix.lower() in nested.ENDINGS:
        grids, is_whole = nested.read(file, form, partial(_photo_in, finder, False), partial(_photo_in, finder, True))
    else:
        grids, labels = read_grids(file, form), {*rules.LABEL_TITLES, *choices.titles("label")}
        is_nested = sum(nested.spread(file, grid, form, labels) for grid in grids) > 0
    found = (_table_in(file, _split_lines(grid, file.parent, finder), finder, choices) for grid in grids)
    if not (tables := joined(list(filter(None, found)))):
        return None
    table = max(tables, key=lambda each: (bool(each.n_named), bool(rules.possible_labels(each.others(choices)))))
    table.files, table.is_whole, table.is_nested = [file], is_whole and len(tables) == 1, is_nested
    return table


def of_sidecars(photos_of: Mapping[Path, Sequence[Path]], choices: Choices) -> PhotoTable:
    """Return a table with a row for each file, which is about the photo of its name."""
    files = list(photos_of)
    records = [nested.record_in(file, choices.encoding) | {"file": [photos_of[file][0].name]} for file in files]
    columns = nested.columns_of(files[0], records, Form(max_rows=MAX_ROWS))
    places, fits = [(str(file), 1) for file in files], list(photos_of.values())
    return PhotoTable(files, columns, "file", places, fits, [False] * len(files), is_nested=True)


def joined(tables: list[PhotoTable]) -> list[PhotoTable]:
    """Return one table for those that have the same columns and name other photos."""
    found: list[tuple[PhotoTable, set[Path]]] = []
    for table in tables:
        photos = {each[0] for each in table.fits if len(each) == 1}
        for first, own in found:
            if first.title_of.keys() == table.title_of.keys() and own.isdisjoint(photos):
                first.extend(table)
                own |= photos
                break
        else:
            found.append((table, photos))
    return [table for table, _ in found]


def unquoted(cell: str) -> str:
    """Without the apostrophe that zsl's CSV files put before what looks like a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def _photo_in(finder: Finder, is_lenient: bool, text: str) -> str:
    """Return the stem of the photo that a text names, or "". A word or a count may be a stem by chance."""
    if len(text) > 1000 or not (name := (parts_of(text) or ("",))[-1]):
        return ""
    if is_photo(name):
        return name.rpartition(".")[0]
    is_plain = "/" not in text and (COUNT.fullmatch(name) or not re.search(r"\d", name))
    return name if (is_lenient or not is_plain) and name in finder.by_name else ""


def _split_lines(grid: Grid, home: Path, finder: Finder) -> Grid:
    """Return lines such as "cats/1.jpg 0" or "cat 1.jpg" as cells. A photo's own path may have spaces too."""
    rows = [row for row in grid.rows if not text_of(next(iter(row.cells.values()))).startswith("#")]
    lines = [text_of(*row.cells.values()) for row in rows if len(row.cells) == 1]
    if len(lines) < len(rows) or not lines or not all(len(line.split()) > 1 for line in lines):
        return grid
    first, *rest = parts_of(lines[-1]) or ("",)
    if finder.has(home, lines[-1]) and (not rest or first in finder.folder_names or " " not in first):
        return grid
    if len({len(line.split()) for line in lines}) == 1 and any(finder.has(home, word) for word in lines[-1].split()):
        records = [line.split() for line in lines]
    elif is_photo(lines[-1]):
        records = [line.split(maxsplit=1) for line in lines]
    else:
        matches = (re.fullmatch(r"(.+?\.\w{3,4}|\S+)\s+(.+)", line, re.DOTALL) for line in lines)
        records = [list(match.groups()) if match else [] for match in matches]
    return grid._replace(rows=[Row(r.number, dict(enumerate(c))) for r, c in zip(rows, records, strict=True)])


def _table_in(file: Path, grid: Grid, finder: Finder, choices: Choices) -> PhotoTable | None:
    if not (found := _header_and_files(grid, file.parent, finder, choices)):
        return None
    start, at = found
    header = grid.rows[start].cells if start >= 0 else {}
    also = [column for column, cell in header.items() if name_key(text_of(cell)) in choices.titles("file")]
    rows = [row for row in grid.rows[start + 1 :] if row.cells != header]
    if also[1:] and len(also) == len(header):  # Each column is a list, as of one class's photos.
        lists, last = ((row, column) for row in rows for column in also if column in row.cells), 1 + max(header)
        rows = [Row(row.number, {at: row.cells[column], last: header[column]}) for row, column in lists]
        header = header | {last: LIST_TITLE}
    rows = [each for row in rows for each in _by_photo(row, at, also)]
    used, titles = sorted({*header, *(column for row in rows for column in row.cells)}), dict[str, int]()
    for column in used:
        title = " ".join(text_of(header.get(column, f"column {column + 1}")).split())
        titles[f"{title} {column + 1}" if name_key(title) in map(name_key, titles) else title] = column
    columns = {title: [text_of(row.cells.get(column, "")) for row in rows] for title, column in titles.items()}
    file_title = next(title for title, column in titles.items() if column == at)
    places = [(grid.place, row.number) for row in rows]
    table = PhotoTable([file], columns, file_title, places, [], [], has_header=start >= 0)
    width = max(header or grid.rows[0].cells)
    if grid.separator and (long := next((row for row in rows if max(row.cells) > width), None)):
        remedy = f'Quote names that hold "{grid.separator}".'
        table.fault = f"{grid.place}, row {long.number} has more cells than the header. {remedy}"
    is_titled = name_key(file_title) in (*FILE_HEADERS, *choices.titles("file"))
    table.has_counts = all(map(COUNT.fullmatch, filter(None, columns[file_title])))
    table.is_sure = is_titled or not table.has_counts
    _locate(table, finder, choices)
    is_listing = table.is_own or all(name_key(cell) in ORIGINS for cell in table.cells("origin"))  # of `zsl labels`
    keys = [key for key in rules.SPLIT_TITLES if key not in choices.titles("ignored", "label")]
    parts = table.cells(next((key for key in ["origin"] * is_listing + keys if key in table.title_of), ""))
    table.in_test = [part_of(part or file.stem.removesuffix("_labels")) == "test" for part in parts]
    return table


def _by_photo(row: Row, at: int, also: list[int]) -> list[Row]:
    """Return a row for each photo that a row has, as a product's does in one cell or in the columns `also`."""
    if not (also[1:] or AFTER_A_PHOTO.search(text_of(row.cells.get(at, "")))):
        return [row]
    rest = {column: cell for column, cell in row.cells.items() if column not in also}
    cells = (text_of(row.cells[column]) for column in also or [at] if column in row.cells)
    names = (name for cell in cells for name in AFTER_A_PHOTO.sub("\\1\0", cell).split("\0"))
    return [Row(row.number, rest | {at: name}) for name in names if name]


def _header_and_files(grid: Grid, home: Path, finder: Finder, choices: Choices) -> tuple[int, int] | None:
    """Return the index of the header's row, or −1 if there is none, and the column that names the photos."""
    top, said = grid.rows[:MAX_TITLE_ROWS], choices.titles("file")
    titled: dict[str, tuple[int, int]] = {}
    for index, row in enumerate(top[:1] if grid.has_header else top):
        titled = {name_key(text_of(cell)): (index, at) for at, cell in row.cells.items()} | titled
    if found := next((titled[key] for key in said if key in titled), None):
        return found
    sample = top + grid.rows[MAX_TITLE_ROWS :: 1 + len(grid.rows) // N_SAMPLED]
    ranks = {titled[key][1]: -rank for rank, key in reversed(list(enumerate(FILE_HEADERS))) if key in titled}
    taken = {titled[key][1] for key in choices.titles("label", *SIDE_ROLES) if key in titled}
    distinct = {
        at: {text_of(row.cells[at]) for row in sample if at in row.cells}
        for at in sorted({at for row in sample for at in row.cells} - taken)
    }
    named = {at: {cell for cell in cells if is_photo("/".join(parts_of(cell)))} for at, cells in distinct.items()}
    found_in = {at: {cell for cell in cells if finder.is_at(home, cell)} for at, cells in named.items()}
    if not any(2 * len(found_in[at]) > len(named[at]) for at in ranks if at in distinct):
        found_in = {at: {cell for cell in cells if finder.has(home, cell)} for at, cells in distinct.items()}

    def standing(at: int) -> tuple[bool, bool, bool, int, int]:
        """Photos that are there, then photos that are lost, and only then counts, which may fit by chance."""
        n_found, n_cell = len(found_in[at]), len(distinct[at]) - 1  # but for the title
        are_counts, is_titled = all(map(COUNT.fullmatch, found_in[at])), at in ranks
        if are_counts:
            is_enough = 2 * n_found >= n_cell and n_found >= (1 if is_titled else rules.MANY)
        else:
            is_enough = 2 * n_found >= n_cell or is_titled or n_found >= rules.MANY
        has_endings = bool(named[at]) and (2 * len(named[at]) >= n_cell or is_titled)
        return is_enough and not are_counts, has_endings, is_enough, ranks.get(at, -len(FILE_HEADERS)), n_found

    at = max(distinct, key=standing, default=-1)
    if at < 0 or not any(standing(at)[:3]):
        return None
    if grid.has_header:
        return 0, at
    cells = [text_of(row.cells.get(at, "")) for row in top]
    is_name = [cell in named[at] or cell in found_in[at] or is_video(cell) for cell in cells]
    above = [index for index in range(is_name.index(True) if any(is_name) else len(top)) if cells[index]]
    above = above[::-1] if named[at] else above  # Above the first stem that is found may be some that are lost.
    return max(above, key=lambda n: (name_key(cells[n]) in FILE_HEADERS, len(top[n].cells)), default=-1), at


def _locate(table: PhotoTable, finder: Finder, choices: Choices) -> None:
    file, names = table.files[0], list(map(unquoted, table.columns[table.file_title]))
    said = [table.title_of[key] for key in choices.titles("folder") if key in table.title_of]
    repeats = not table.is_own and any(count > 1 for name, count in Counter(names).items() if name)
    by_name = finder.fits(file, dict.fromkeys(names), has_folders=bool(said) or repeats)
    # A table among its own photos means those, though other folders have photos of their names.
    for name, photos in by_name.items():
        if photos[1:] and not said:
            by_name[name] = [photo for photo in photos if str(photo).startswith(f"{file.parent}{os.sep}")] or photos
    fits: Fits = [by_name[name] for name in names]
    for title in said:
        fits = in_folders(fits, table.columns[title])
    others = {title: cells for title, cells in table.columns.items() if title != table.file_title}
    ignored = choices.titles("ignored")
    fits, used = rules.one_photo_each(fits, {t: cells for t, cells in others.items() if name_key(t) not in ignored})
    near = {key: nearest(file, list(photos)) for key, photos in shared(fits).items() if len(photos) > 1}
    table.fits = [near.get(id(photos), photos) for photos in fits]
    for folder in (key for key in choices.titles("folder") if key not in table.title_of):  # a folder, and no column
        if any(lies_in(photo, folder) for photos in table.fits if photos[1:] for photo in photos):
            table.add_column(folder, [folder] * len(names))
            table.fits = in_folders(table.fits, table.columns[folder])
    located = [(row, photos[0]) for row, photos in enumerate(table.fits) if len(photos) == 1]
    table.folder_titles = [*said, *used] + [
        title
        for title, cells in others.items()
        if FOLDER_TITLE.fullmatch(name_key(title)) and all(lies_in(photo, cells[row]) for row, photo in located)
    ]
