"""A row for each class, among notes, totals and section headings."""

import re
from collections import Counter, defaultdict
from itertools import takewhile

from features.errors import ZslError
from zsl.data.sheets.cells.numbers import read_number
from zsl.data.sheets.column import Column, filled_down
from zsl.data.sheets.grid import Cell, Row, text_of
from zsl.data.sheets.shapes.summaries import summaries
from zsl.data.sheets.shapes.table import Expected, Layout, Table, key_of
from zsl.names import listing, name_key

TOTAL = re.compile(r"(grand |sub|sub-)?totals?|sum|average|mean|summe|gesamt|mittelwert|moyenne")
STATISTIC = re.compile(
    r"(min|max)(imum)?|avg|median|mode|range|count|n|variance|var|sd|se|std|std ?dev|stdev|standard deviation"
    r"|[257][05]%|unique|top|freq|overall|all|(total|average|mean|min|max) .+|.+ (total|subtotal|average)"
)
NOTE = re.compile(
    r"(sources?|notes?|data|key|legend|generated|exported|updated|last updated|created)\b.*:.*|.*:|(\*|# |//|©).*"
)
NOTE_START = re.compile(
    r"(from|see|sources?|notes?|data|end of|generated|exported|updated|last|created|page|table)\b|[(\[]"
)
LEGEND = re.compile(r"(key|legend|notes?|abbreviations|explanations?):?")


def table_of(layout: Layout, expected: Expected) -> Table:
    _drop_margin(layout)
    rows = _class_rows(layout, expected)
    numbers = {name: row.number for name, row in rows.items()}
    layout.warnings += [
        f'{layout.place(numbers[name])}: the numbers of "{name}" are totals or averages of the classes before it. '
        "Delete it if it is no class."
        for name in summaries(rows, layout.name_column)
        if name_key(name) not in expected.classes
    ]
    cells: dict[int, dict[str, Cell]] = defaultdict(dict)
    for name, row in rows.items():
        for index, cell in row.cells.items():
            cells[index][name] = cell
    columns: dict[str, Column] = {}
    for index in sorted({*cells, *layout.titles} - {layout.name_column}):
        title = layout.titles.get(index, "")
        if not title:
            _check_is_numbering(layout, index, cells[index], numbers)
        elif (key := name_key(title)) in columns and columns[key].cells and cells[index]:
            raise ZslError(
                f'{layout.place(layout.header_number)}: two {layout.across}s are named "{title}". Rename one.'
            )
        elif key not in columns or cells[index]:
            columns[key] = _column(layout, index, cells[index], numbers)
    places = {name: layout.place(number) for name, number in numbers.items()}
    name_title = layout.titles.get(layout.name_column, "")
    return Table(layout.grid.place, name_title, places, list(columns.values()), layout.warnings, layout.grid.separator)


def _column(layout: Layout, index: int, cells: dict[str, Cell], numbers: dict[str, int]) -> Column:
    title = layout.titles[index]
    starts_groups = index < layout.name_column and 1 < len(set(cells.values())) == len(cells) <= len(numbers) / 3
    if starts_groups and next(iter(numbers)) in cells and not any(map(read_number, cells.values())):
        layout.warnings.append(
            f'{layout.grid.place}: each value of "{title}" is taken to hold until the next, as in merged cells.'
        )
        cells = filled_down({name: cells.get(name, "") for name in numbers}, [""])
    unit = layout.units.get(index, "")
    return Column(title, cells, lambda name: f'{layout.place(numbers[name])}, {layout.across} "{title}"', unit)


def _drop_margin(layout: Layout) -> None:
    """Notes beside the table have no title, and an empty column before them."""
    used = set().union(*(row.cells for row in layout.rows))
    edge = max(layout.titles, default=0) + 1
    if edge not in used and (margin := sorted(index for index in used if index > edge)):
        layout.warnings.append(
            f"{layout.grid.place}: {layout.across} {margin[0] + 1} is left out, because it lies beside the table."
        )
        rows = (Row(row.number, {at: cell for at, cell in row.cells.items() if at < edge}) for row in layout.rows)
        layout.rows = [row for row in rows if row.cells]


def _check_is_numbering(layout: Layout, index: int, cells: dict[str, Cell], numbers: dict[str, int]) -> None:
    place, across = layout.grid.place, layout.across
    if index < layout.name_column and len(cells) == len(numbers) and all(text_of(c).isdigit() for c in cells.values()):
        layout.warnings.append(f"{place}: {across} {index + 1} is left out, because it only numbers the rows.")
    else:
        raise ZslError(
            f"{layout.place(numbers[next(iter(cells))])}: {across} {index + 1} has a value but no name in the header "
            f"({layout.line(layout.header_number)}). Name or clear the {across}; in a CSV, quote cells that hold the "
            "separator."
        )


def _class_rows(layout: Layout, expected: Expected) -> dict[str, Row]:
    """By the class's name."""
    keys = [key_of(row.cells.get(layout.name_column, "")) for row in layout.rows]
    asides = _asides(layout, keys, expected)
    name_title = name_key(layout.titles.get(layout.name_column, ""))
    found: dict[str, Row] = {}
    first: dict[str, int] = {}
    for index, (key, row) in enumerate(zip(keys, layout.rows, strict=True)):
        name = text_of(row.cells.get(layout.name_column, next(iter(row.cells.values()))))
        if index in asides:
            layout.warnings.append(
                f'{layout.place(row.number)}: "{name[:100]}" is left out, because it describes no class.'
            )
        elif not key:
            raise ZslError(f"{layout.place(row.number)}: the class has no name. Name it, or delete the row.")
        elif key == name_title and key not in expected.classes and index > 0:
            raise ZslError(f"{layout.place(row.number)}: a second table starts here. Give each table a worksheet.")
        elif key in first:
            remedy = "Delete or rename one of the two rows."
            if len(set(keys)) < 0.75 * len(keys):
                remedy = (
                    "Most classes have several rows. Give each one row or, for the long form, head the columns "
                    '"class", "attribute" and "value".'
                )
            raise ZslError(f'{layout.place(row.number)}: "{name}" is already in {layout.line(first[key])}. {remedy}')
        else:
            found[name], first[key] = row, row.number
    if not found:
        raise ZslError(
            f"{layout.grid.place} describes no class below {layout.line(layout.header_number)}. Fill in the attributes."
        )
    bare = [name for name, row in found.items() if len(row.cells) == 1 and name_key(name) not in expected.classes]
    if bare and len(bare) < len(found):
        layout.warnings.append(
            f"{layout.grid.place}: nothing but the name is known of {listing(bare)}. Delete any row that is no class."
        )
    return found


def _asides(layout: Layout, keys: list[str], expected: Expected) -> set[int]:
    """The indices of the rows that are no classes."""
    rows = layout.rows
    last_known = max((index for index, key in enumerate(keys) if key in expected.classes), default=0)
    wide = [index for index, row in enumerate(rows) if len(row.cells) > 1]
    widest = max((len(row.cells) for row in rows), default=0)
    titles = {name_key(title) for column, title in layout.titles.items() if column != layout.name_column}
    footers = list(takewhile(lambda at: _is_statistic(keys[at]) and keys[at] not in expected.classes, reversed(wide)))
    found = set(footers if len(footers) > 1 else ())
    lone = []
    for index, (key, row) in enumerate(zip(keys, rows, strict=True)):
        if key in expected.classes:
            continue
        label = key or key_of(next(iter(row.cells.values())))
        is_apart = index > 0 and row.number > rows[index - 1].number + 1
        starts_legend = (is_apart and label in titles) or (len(row.cells) == 1 and LEGEND.fullmatch(label))
        if index > last_known and starts_legend:
            found |= set(range(index, len(rows)))
            break
        if _is_summary(layout, row, label) or (NOTE.fullmatch(label) and len(row.cells) <= max(1, widest - 1)):
            found.add(index)
        elif len(row.cells) == 1:
            lone.append(index)
    classes = _named_alone(layout, keys, lone, found) if expected.names_suffice else set()
    return found | (set(lone) - classes)


def _bare(label: str) -> str:
    return re.sub(r" ?\(.*\)|[:.]", "", label[:100])


def _is_statistic(label: str) -> bool:
    return bool(TOTAL.fullmatch(_bare(label)) or STATISTIC.fullmatch(_bare(label)))


def _is_summary(layout: Layout, row: Row, label: str) -> bool:
    """A dog may be called Max, but then its row has words too."""
    if TOTAL.fullmatch(_bare(label)):
        return True
    values = (cell for column, cell in row.cells.items() if column != layout.name_column and key_of(cell) != label)
    is_statistic = _is_statistic(label) and (len(row.cells) > 1 or " " not in label)
    return is_statistic and all(read_number(cell) or text_of(cell)[0] in "-#=" for cell in values)


def _named_alone(layout: Layout, keys: list[str], lone: list[int], asides: set[int]) -> set[int]:
    """Those of the `lone` rows, which have one cell, that look like classes and not like headings or notes."""
    rows, is_lone = layout.rows, set(lone)
    names = [text_of(row.cells.get(layout.name_column, "")) for row in rows]
    full = [name for index, name in enumerate(names) if index not in is_lone and index not in asides]
    max_words = max([3, *(len(name.split()) + 1 for name in full)]) if full else 12
    heads = {index for index in lone if index + 1 < len(rows) and index + 1 not in is_lone}
    last_full = max(set(range(len(rows))) - is_lone - asides, default=-1)
    has_sections = 0 in heads and len(heads) > 1 and heads == {index for index in lone if index < last_full}
    repeats, shouts = Counter(keys), all(map(str.isupper, full))

    def is_class(index: int) -> bool:
        name, is_apart = names[index], index > 0 and rows[index].number > rows[index - 1].number + 1
        is_heading = index in heads and (has_sections or is_apart or (name.isupper() and len(name) > 3 and not shouts))
        is_footer = index > last_full >= 0 and (index - 1 in asides or NOTE_START.match(keys[index]))
        is_name = 0 < len(name.split()) <= max_words and ":" not in name and not re.search(r"\w{4}[.!]$", name)
        return is_name and not is_heading and not is_footer and repeats[keys[index]] == 1

    return set(filter(is_class, lone))
