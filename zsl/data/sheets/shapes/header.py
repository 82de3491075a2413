"""Finding the header: below titles and comments, in one row or two, and with or without a row of units."""

import re
from collections import Counter
from itertools import dropwhile, takewhile

from features.errors import ZslError
from zsl.data.codes import are_codes, could_be_among
from zsl.data.sheets.cells.numbers import read_number
from zsl.data.sheets.cells.units import KNOWN, unit_key
from zsl.data.sheets.cells.words import FLAGS, UNKNOWN, word_of
from zsl.data.sheets.grid import Cell, Grid, Row, text_of
from zsl.data.sheets.naming import BINOMIAL, CODE, TRAIT, is_name_title, most, standing, title_key
from zsl.data.sheets.shapes.table import UNIT_HEADERS, Expected, Layout, is_measure, key_of
from zsl.names import NAME_HEADERS, name_key

MAX_HEADER_ROWS = 4
SAMPLE = 30  # rows below the header that show what each column holds
NOTE_HEADERS = UNIT_HEADERS | {"type", "data type", "dtype", "scale", "format", "description"}
TYPES = re.compile(r"(string|str|text|float|int|integer|double|number|numeric|bool|boolean|categor.*|[cds])\d*")
NEEDS_GROUP = re.compile(r"min|max|low|high|from|to|mean|avg|[\d.]+")  # titles that say nothing by themselves


def find_layout(grid: Grid, expected: Expected, is_turned: bool = False) -> Layout:
    rows = _without_comments(grid.rows)
    start = 0 if grid.has_header and len(rows) > 1 and not is_turned else first_wide_row(grid.place, rows)
    start = start if grid.has_header else _past_preamble(rows, start, expected)
    header, body = rows[start], [row for row in rows[start + 1 :] if row.cells != rows[start].cells]
    titles = _titles(header)
    layout = Layout(grid, header.number, titles, {}, name_column(titles, body, expected), body, is_turned)
    layout.warnings += grid.warnings
    if grid.has_header and not is_turned:
        return layout
    above = [_titles(row) for row in rows[:start][-1:] if row.number == header.number - 1]
    groups = above[0] if above and max(above[0]) > layout.name_column else {}
    for _ in range(MAX_HEADER_ROWS - 1):
        if len(layout.rows) < 2 or not _continues_header(layout, expected):
            break
        row, layout.rows = layout.rows[0], [each for each in layout.rows[1:] if each.cells != layout.rows[0].cells]
        if _annotates(layout, row):
            _take_units(layout, row)
            continue
        if not _has_groups(layout):
            layout.warnings.append(
                f"{layout.place(layout.header_number)} is left out, because {layout.line(row.number)} is the header."
            )
        groups, layout.titles, layout.header_number = layout.titles, _titles(row), row.number
    if groups:
        _join_groups(layout, groups)
        layout.name_column = name_column(layout.titles, layout.rows, expected)
    if layout.header_number != header.number or (evidence := _evidence_of_values(layout, header, expected)) < 0:
        return layout
    if evidence:
        return _without_header(layout, list(dropwhile(lambda row: len(row.cells) == 1, rows)), expected, evidence)
    layout.warnings.append(f"{layout.place(header.number)} is taken as the header. If it is a class, add a header.")
    return layout


def first_wide_row(place: str, rows: list[Row]) -> int:
    """The index of the first row about as wide as the table: titles and notes are narrower."""
    first_column = min((min(row.cells) for row in rows if len(row.cells) > 1), default=0)
    widths = [len(row.cells) - (first_column in row.cells) for row in rows]
    widest = max(widths, default=0)
    start = next((index for index, width in enumerate(widths) if 2 * width > widest), len(widths))
    if start >= len(widths) - 1 or all(len(row.cells) == 1 for row in rows):
        raise ZslError(
            f"{place} holds no table. It needs a header row and a row for each class: the name, then the "
            "attributes, separated by commas, semicolons or tabs."
        )
    return start


def _past_preamble(rows: list[Row], start: int, expected: Expected) -> int:
    """Lines such as "Author, Sam" are as wide as a narrow table. An empty row and titles above numbers follow them."""
    for index in range(start + 1, min(start + SAMPLE, len(rows) - 2)):
        above, row, below = rows[index - 1], rows[index], rows[index + 1 : index + 4]
        if len(above.cells) > 2 or expected.classes & {*map(key_of, [*above.cells.values(), *row.cells.values()])}:
            break
        is_titles = len(row.cells) > 1 and not any(is_measure(c) or word_of(c) in UNKNOWN for c in row.cells.values())
        is_over_numbers = any(all(is_measure(each.cells.get(at, "")) for each in below) for at in row.cells)
        if row.number > above.number + 1 and is_titles and is_over_numbers:
            return index
    return start


def name_column(titles: dict[int, str], rows: list[Row], expected: Expected) -> int:
    """The column that names the most expected classes; failing that one headed like it, or the first with names."""
    used = set().union(*(row.cells for row in [row for row in rows if len(row.cells) > 1] or rows)) or set(titles)
    keys = {column: name_key(titles.get(column, "")) for column in used}
    if given := [column for column in sorted(used) if keys[column] and keys[column] == expected.name_title]:
        return given[0]
    candidates = sorted(used, key=lambda c: (keys[c] in expected.titles, keys[c] not in NAME_HEADERS, c))
    # A later sheet has few of the trained classes, and a column such as "resembles" may have more.
    best, most = count_names(rows, candidates, frozenset() if expected.titles else expected.classes)
    if most:
        return best
    headed = [column for column in candidates if keys[column] in NAME_HEADERS and keys[column] not in expected.titles]
    others = [column for column in candidates[:SAMPLE] if keys[column] not in expected.titles]
    return next((column for column in headed or others if _could_name(column, rows)), candidates[0])


def count_names(rows: list[Row], columns: list[int], names: frozenset[str]) -> tuple[int, int]:
    """The first of `columns` that holds the most of `names`, and how many."""
    best, most = columns[0], 0
    has_numbers = any(name[:1] in "-0123456789" for name in names)
    for column in columns:
        if most == len(names):
            break
        cells = {row.cells[column] for row in rows if column in row.cells}
        texts = (cell for cell in cells if has_numbers or (isinstance(cell, str) and not cell[0].isdigit()))
        if (count := len(names.intersection(map(key_of, texts)))) > most:
            best, most = column, count
    return best, most


def _could_name(column: int, rows: list[Row]) -> bool:
    cells = [row.cells.get(column, "") for row in rows if len(row.cells) > 1]
    sample = cells[:SAMPLE]
    are_words = 2 * sum(not is_measure(cell) and 0 < len(text_of(cell).split()) < 7 for cell in sample) > len(sample)
    return are_words and len(set(cells)) >= 0.9 * len(cells) and not any("://" in text_of(cell) for cell in sample)


def _without_comments(rows: list[Row]) -> list[Row]:
    """NumPy writes the header itself as a comment."""
    n = len(list(takewhile(lambda row: re.match(r"#.|//", text_of(next(iter(row.cells.values())))), rows)))
    ends_with_header = 0 < n < len(rows) and len(rows[n - 1].cells) > 1 and any(map(_is_value, rows[n].cells.values()))
    return rows[n - ends_with_header :] if n < len(rows) else rows


def _is_value(cell: Cell) -> bool:
    return bool((number := read_number(cell)) and not number.unit)


def _titles(row: Row) -> dict[int, str]:
    return {column: " ".join(text_of(cell).split()) for column, cell in row.cells.items()}


def _has_groups(layout: Layout) -> bool:
    """Whether the titles so far leave gaps or repeat themselves, as those above a second row of titles do."""
    used = {column for row in layout.rows[:SAMPLE] for column in row.cells if column > layout.name_column}
    return bool(used - layout.titles.keys()) or len(set(layout.titles.values())) < len(layout.titles)


def _continues_header(layout: Layout, expected: Expected) -> bool:
    row, below = layout.rows[0], layout.rows[1 : SAMPLE + 1]
    name = key_of(row.cells.get(layout.name_column, ""))
    cells = {c: cell for c, cell in row.cells.items() if c != layout.name_column and word_of(cell) not in UNKNOWN}
    is_unnamed = _is_unnamed(layout, row)
    if name in expected.classes or not cells:
        return is_unnamed and name not in expected.classes and list(row.cells) != [layout.name_column]
    if name.strip("()[]:") in UNIT_HEADERS or _names_types(row):
        return True
    if is_unnamed and (_has_groups(layout) or any(map(_unit, cells.values()))):
        return True
    columns = {column: [each.cells[column] for each in below if column in each.cells] for column in cells}
    if any(is_measure(cell) or cell in columns[column] for column, cell in cells.items()):
        return False
    measured = [cell for column, cell in cells.items() if 2 * sum(map(is_measure, columns[column])) > len(below)]
    if is_unnamed or name in NAME_HEADERS or (measured and name in NOTE_HEADERS):
        return True
    return len(set(measured)) > (0 if _has_groups(layout) else 1) or (bool(measured) and all(map(_unit, measured)))


def _annotates(layout: Layout, row: Row) -> bool:
    """Whether `row` says something about the titles, such as their units, and does not hold the titles itself."""
    name = key_of(row.cells.get(layout.name_column, "")).strip("()[]:")
    if name in NOTE_HEADERS or _names_types(row):
        return True
    return not _has_groups(layout) and (_is_unnamed(layout, row) or any(map(_unit, row.cells.values())))


def _is_unnamed(layout: Layout, row: Row) -> bool:
    name = key_of(row.cells.get(layout.name_column, ""))
    return name in ("", "-", name_key(layout.titles.get(layout.name_column, "")))


def _names_types(row: Row) -> bool:
    return len(row.cells) > 2 and all(TYPES.fullmatch(key_of(cell)) for cell in row.cells.values())


def _unit(cell: Cell) -> str:
    return unit if (unit := unit_key(text_of(cell).strip("()[] ").removeprefix("in "))) in KNOWN else ""


def _take_units(layout: Layout, row: Row) -> None:
    units = {column: unit for column, cell in row.cells.items() if (unit := _unit(cell))}
    layout.units |= units
    if not units:
        layout.warnings.append(f"{layout.place(row.number)} is left out, because it describes the header.")


def _join_groups(layout: Layout, groups: dict[int, str]) -> None:
    """A title takes its group's name only where it needs it: "Leaf length" and "Petal length"."""
    repeats, group = Counter(map(name_key, layout.titles.values())), ""
    for column in sorted({*groups, *layout.titles}):
        title = layout.titles.get(column, "")
        group = groups.get(column, group) if column != layout.name_column else ""
        if not title or title == groups.get(column):
            layout.titles[column] = groups[column]
        elif group and (repeats[key := name_key(title)] > 1 or NEEDS_GROUP.fullmatch(key) or _unit(title)):
            layout.titles[column] = f"{group} {title}"
    first = layout.rows[0].cells if layout.rows else {}
    if layout.name_column not in groups | layout.titles and list(first) == [layout.name_column]:
        layout.titles[layout.name_column] = text_of(layout.rows.pop(0).cells[layout.name_column])  # as pandas does it


def _evidence_of_values(layout: Layout, header: Row, expected: Expected) -> int:
    """That the first row is a class: 2 or more is sure, and less than 0 speaks for a header."""
    cells = {column: cell for column, cell in header.cells.items() if column != layout.name_column}
    words = list(map(word_of, cells.values()))
    are_values = all(word in FLAGS or word == "x" or _is_value(word) for word in words)
    are_numbering = len(set(words)) == len(words) > 2 and all(map(str.isdigit, words))
    name = key_of(header.cells.get(layout.name_column, ""))
    is_class = name in expected.classes - {expected.name_title} and not any(
        name == key_of(row.cells.get(layout.name_column, "")) for row in layout.rows
    )
    if is_class or name in {*NAME_HEADERS, "", expected.name_title} or are_numbering or words in (["x"], ["x", "y"]):
        return 2 if is_class else -2
    below = {at: [text_of(row.cells[at]) for row in layout.rows[:SAMPLE] if at in row.cells] for at in header.cells}
    return 2 if are_values else sum({_likeness(text_of(c), below[at]) for at, c in header.cells.items() if below[at]})


def _likeness(text: str, below: list[str]) -> int:
    """How far a cell of the first row is one more of those below it, and not their title."""
    if most(map(is_measure, below)) and word_of(text) not in UNKNOWN:
        return 2 * (not re.fullmatch(r"(19|20)\d\d", text)) if is_measure(text) else -9
    if text in below or (BINOMIAL.fullmatch(text) and most(map(BINOMIAL.fullmatch, below))):
        return 2
    if len(text.split()) < 3 and (is_name_title(text) or TRAIT.search(key := title_key(text)) or CODE.search(key)):
        return -9 if is_name_title(text) else -2
    if are_codes(below):
        return 2 if could_be_among(text, below) else -2
    if most(text[0].islower() != each[0].islower() for each in below) or 2 * len(set(below)) <= len(below):
        return -1
    return int(" " in text and most(" " in each for each in below))


def _without_header(layout: Layout, rows: list[Row], expected: Expected, evidence: int) -> Layout:
    """Names need no titles, but what is measured does."""
    used = sorted(set().union(*(row.cells for row in rows)))
    texts = {at: [text_of(row.cells[at]) for row in rows if at in row.cells] for at in used}
    names = [at for at in used if _could_name(at, rows)]
    is_measured = any(most(map(is_measure, texts[at])) for at in used[1:])
    if evidence < 2 or layout.is_turned or is_measured or not names or not expected.names_suffice:
        raise ZslError(
            f"{layout.place(layout.header_number)}: the table starts with values. Add a header row that names the "
            "attributes, or put a bare matrix beside classes.txt and predicates.txt. If that is the header, give "
            f'--column "{layout.titles.get(layout.name_column, "TITLE")}=class".'
        )
    titles: dict[int, Cell] = {at: f"column {at + 1}" for at in used}
    titles[max(reversed(names), key=lambda at: standing("", texts[at]))] = "name"
    warnings = (*layout.grid.warnings, f"{layout.grid.place} has no header, so its first row is a class.")
    return find_layout(layout.grid._replace(rows=[Row(0, titles), *rows], has_header=True, warnings=warnings), expected)
