"""Holding a reading of a folder against all that its files say of the photos, by the first of the rules."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from features.errors import ZslError
from zsl.data import rules
from zsl.data.choices import FOR_FOLDERS, Choices, Remedy
from zsl.data.readers.contents import Contents, texts_in
from zsl.data.readers.label_cells import classes_in
from zsl.data.readers.photo_folder import passed_over
from zsl.data.readers.photo_table import FOLDER_TITLE, PhotoTable
from zsl.data.rules import Column, LeftOver
from zsl.data.source import Source
from zsl.names import listing, name_key
from zsl.options import FOLDERS

N_PROBES = 20
ABOUT_THE_FILES = re.compile(r"(.+ )?(captions?|licen[cs]es?|credits?|attributions?|copyright)( .+)?")  # a file's name


def possible_labels(table: PhotoTable, choices: Choices) -> list[Column]:
    """Return the columns of a table that could be the label, the likeliest first."""
    others = table.others(choices)
    if table.is_own:
        titles = [title for title in others if name_key(title) in ("label", "class name") and any(others[title])]
        return [Column((title,), others[title]) for title in titles[:1]]
    # Folders may be classes, so a column that names them is a possible label too, unless the titles are plain.
    is_plain = not table.title_of.keys().isdisjoint(("label", "species"))
    for title in table.folder_titles:
        if not rules.is_label_title(title) and (is_plain or FOLDER_TITLE.fullmatch(name_key(title))):
            others.pop(title, None)
    if not table.has_header and list(others) == ["column 2"] and len(table.columns) == 2:
        are_names = bool(rules.possible_labels({"name": others["column 2"]}))
        return [Column(("column 2",), others["column 2"], table.is_sure)] * are_names
    return [  # "detections.category" is a part's, not the photo's.
        column._replace(by_form=False)
        if not table.is_sure or ("." in column.titles[0].removesuffix(".choices") and table.is_nested)
        else column
        for column in rules.possible_labels(others)
    ]


def is_rest_of(table: PhotoTable, others: Sequence[PhotoTable]) -> bool:
    """Return whether a table has other photos and fewer columns than one of the others, as that of a test set has."""
    return any(table.title_of.keys() < each.title_of.keys() and not _overlap(table, each) for each in others)


def remedies_for(
    tables: Sequence[PhotoTable], choices: Choices, among: Sequence[PhotoTable] = (), offers_all: bool = False
) -> list[Remedy]:
    """Return a way to take the labels from each column that could hold them, or with `offers_all` from any column.

    A table is given as DATA if another `among` the folder's has the same title.
    """
    found = []
    for table in (each for each in tables if each.is_settled and not is_rest_of(each, tables)):
        columns = possible_labels(table, choices)
        if offers_all and not columns:
            columns = [Column((title,), cells) for title, cells in table.others(choices).items() if any(cells)]
        if columns and columns[0].titles[1:] and any(cell.startswith("[") for cell in columns[0].cells):
            # Rows have several of these marks, as findings do, so each column is a question of its own.
            columns[:1] = [Column((title,), table.columns[title]) for title in columns[0].titles]
        rivals = [each for each in among or tables if each is not table and not each.is_own]
        marks = [mark for mark in table.unread_marks(choices) if mark.title not in table.folder_titles]
        # Such a column is seldom the label, so it is offered last.
        for column in sorted(columns, key=lambda each: any(mark.title == each.titles[0] for mark in marks)):
            remedy, key = column.remedy(), name_key(column.titles[0])
            for also in (mark.remedy() for mark in marks if mark.title not in column.titles):
                remedy = Remedy(f"{remedy.when}, and {also.when}", remedy.data_column + also.data_column)
            if not table.files[1:] and any(
                key in map(name_key, each.others(choices)) and _overlap(table, each) for each in rivals
            ):
                roles = remedy.data_column + (f"{table.file_title}=file",) * ("text" in table.title_of)
                remedy = Remedy(f"{remedy.when} of {table.files[0].name}", roles, data=table.files[0])
            found.append(remedy)
    return found


def check_explained(
    source: Source, contents: Contents, choices: Choices, keep: Sequence[Remedy], is_said: bool
) -> Source:
    """Return the source, with a warning of the files that are not read, unless one of them may say otherwise.

    `keep` is how to have this reading all the same. If the user has `said` so, such files are only named.
    """
    left = [each for each in _left_over(source, contents, choices) if rules.names_many(each.n_named, contents.n_photo)]
    if not is_said:
        reading = f"the labels would come from {source.origin}" if keep else "zsl finds no labels in it"
        rules.check_nothing_is_left_over(left, contents.n_photo, reading, keep)
    warnings = [f"Left unread, though they name the photos: {listing(each.place for each in left)}."] * bool(left)
    read = {*source.used, *choices.used, *(file for table in contents.tables for file in table.files)}
    unread = passed_over(contents.root, read, contents.ids) if source.photos else []
    return replace(source, warnings=source.warnings + warnings * (choices.labels_from != FOLDERS) + unread)


def _overlap(table: PhotoTable, other: PhotoTable) -> bool:
    return not {each[0] for each in table.fits if each}.isdisjoint(each[0] for each in other.fits if each)


def _left_over(source: Source, contents: Contents, choices: Choices) -> Iterator[LeftOver]:
    used = [table for table in contents.tables if table.files[0] in source.used]
    read = source.used | choices.used
    unused = [table for table in contents.tables if table.files[0] not in read and not table.is_own]
    label_of, trained = _labels_by_photo(source) if unused or contents.sidecars else ({}, set())
    for table in unused:
        columns = possible_labels(table, choices)
        is_titled = any(each.is_titled for each in columns)
        if not is_titled and (is_rest_of(table, used) or _is_about_the_files(table.files[0])):
            continue
        rows = [row for row, photos in enumerate(table.fits) if len(photos) == 1]
        labels = [label_of.get(table.fits[row][0], "") for row in rows]
        columns = [_on_rows(column, rows) for column in columns]
        marks, tested = table.unread_marks(choices), table.tested(choices)
        splits = [tested, *(mark.rows for mark in marks if mark.role == "split")]
        has_tests = any(split[row] and table.fits[row][0] in trained for split in splits for row in rows)
        denials = [table.marked("present", choices), *(m.rows for m in marks if is_titled and m.role == "present")]
        has_denials = any(any(each or ()) for each in denials)
        is_open = has_tests or has_denials or not (table.is_settled if columns else table.is_whole)
        if is_open or rules.could_contradict(columns, labels, table.others(choices), source.has_folder_labels):
            yield LeftOver(
                table.place,
                table.n_named,
                [
                    *(_splits_of(table, marks, choices) if has_tests and source.has_folder_labels else ()),
                    *remedies_for([table], choices, contents.tables),
                ],
                _why_unusable(table) or "To test on the photos that it says, move them to a folder test/." * has_tests,
                source.has_folder_labels
                and any(each.key in ("label", "species") and rules.cuts_across(each, labels) for each in columns),
            )
        elif source.has_folder_labels and not is_titled:
            yield from _doubts_of_folders(table, rows, labels, contents, choices)
    yield from (each for file, each in contents.others.items() if file not in read and not _is_about_the_files(file))
    for ending, photos_of in contents.sidecars.items() if source.has_folder_labels else ():
        probes = list(photos_of.items())[:: 1 + len(photos_of) // N_PROBES]
        if not all((name := label_of.get(photos[0])) and _says(file, name) for file, photos in probes):
            remedies = remedies_for(list(filter(None, [contents.table_of_sidecars(ending, choices)])), choices)
            yield LeftOver(f"{probes[0][0]}, with the other {ending} files,", len(photos_of), remedies)


def _splits_of(table: PhotoTable, marks: Sequence[rules.Mark], choices: Choices) -> list[Remedy]:
    """Return the ways to keep the folders as the classes, and to take the photos for testing from a table."""
    titled = (title for title in table.others(choices) if name_key(title) in rules.SPLIT_TITLES)
    found = [rules.Mark(title, "split", rules.marked_rows(title, table.columns[title], "split")) for title in titled]
    remedies = (mark.remedy() for mark in [*found, *marks] if mark.role == "split" and any(mark.rows))
    own = [Remedy(f"{FOR_FOLDERS.when}, and {each.when}", each.data_column, FOLDERS) for each in remedies]
    return own * table.is_settled


def _doubts_of_folders(
    table: PhotoTable, rows: list[int], folders: list[str], contents: Contents, choices: Choices
) -> Iterator[LeftOver]:
    """Yield what shows that the folders of these rows may be no classes, though the table has no labels."""
    others = {
        t: [cells[row] for row in rows] for t, cells in table.others(choices).items() if t not in table.folder_titles
    }
    if doubts := rules.doubts_of_folders(others, folders, bool(table.folder_titles)):
        remedies = [each.remedy() for each in doubts if len(set(each.cells) - {""}) > 1]
        titles = [each.titles[0] for each in doubts if each.is_titled == doubts[0].is_titled]
        yield LeftOver(
            table.place, table.n_named, remedies, f"If its labels belong in {listing(titles)}, fill them in."
        )
    for title in (title for title in others if rules.GROUP_TITLE.fullmatch(name_key(title))):
        for file in contents.further_tables():
            if file not in choices.used and rules.leads_to_labels(others[title], next(texts_in(file), "")):
                why = f'{file} has labels for its "{title}". Copy them into a column "label" of the first table.'
                yield LeftOver(table.place, table.n_named, [], why)


def _is_about_the_files(file: Path) -> bool:
    return bool(ABOUT_THE_FILES.fullmatch(name_key(file.stem)))


def _says(file: Path, label: str) -> bool:
    """Return whether a photo's own file has its label as a whole value, or is a caption."""
    text = name_key(next(texts_in(file), ""))
    is_caption = file.suffix.lower() == ".txt" and bool(rules.PROSE.match(text)) and not text[0].isdigit()
    return is_caption or name_key(label) in (text, *map(str.strip, re.split('[<>",]', text)))


def _on_rows(column: Column, rows: list[int]) -> Column:
    cells = [column.cells[row] for row in rows]
    try:
        return column._replace(cells=classes_in(cells, str))
    except ZslError:
        return column._replace(cells=cells)


def _why_unusable(table: PhotoTable) -> str:
    try:
        table.check_rows()
    except ZslError as error:
        return error.args[0]
    return ""


def _labels_by_photo(source: Source) -> tuple[dict[Path, str], set[Path]]:
    """Return the label of each photo that has just one, and the photos that are trained on."""
    ids, labels, trained = source.photo_ids(), defaultdict(set), set()
    for id, label in zip(ids, source.labels_of(ids), strict=True):
        photo = source.boxes[id].photo if source.boxes else Path(str(source.photos), id)
        labels[photo].add(label)
        trained |= {photo} if label and not source.is_test(id) else set()
    return {photo: own.pop() for photo, own in labels.items() if len(own) == 1}, trained
