"""A shop's export: a row for each product, and a further, thinner one for each of its variants."""

from collections import defaultdict

from zsl.data.sheets.cells.numbers import read_number
from zsl.data.sheets.grid import Cell, Row, text_of
from zsl.data.sheets.naming import CODE, TRAIT, is_name_title, title_key
from zsl.data.sheets.shapes.table import ATTRIBUTE_HEADERS, Expected, Layout, is_header, key_of


def join_variants(layout: Layout, expected: Expected) -> None:
    """Where photos are labelled by a variant's own cell, it is a class, with its product's other cells."""
    names_at = next((at for at, title in layout.titles.items() if is_name_title(title)), layout.name_column)
    if any(is_header(t, ATTRIBUTE_HEADERS) for t in layout.titles.values()) or not (heads := _heads(layout, names_at)):
        return
    own = {row.number: key_of(row.cells.get(layout.name_column, "")) for row in layout.rows}
    is_chosen = key_of(layout.titles.get(layout.name_column, "")) == expected.name_title
    layout.name_column = layout.name_column if is_chosen or expected.classes & {*own.values()} else names_at
    classes = {*own.values()} if is_chosen and layout.name_column != names_at else expected.classes
    products: dict[int, list[Row]] = defaultdict(list)
    for row in layout.rows:
        head = heads.get(row.number, row)
        is_class = own[row.number] in classes and own[row.number] not in ("", own[head.number])
        products[row.number if is_class else head.number].append(Row(row.number, head.cells | row.cells))
    layout.rows = [Row(number, _joined(rows, {layout.name_column, names_at})) for number, rows in products.items()]
    layout.warnings.append(f"{layout.place(min(heads))} and others like it are read as variants of a product above.")


def _heads(layout: Layout, names_at: int) -> dict[int, Row]:
    """Each variant's product. It has no name and repeats the product's key, or is a "variation" with a parent."""
    titles = {at: title_key(title) for at, title in layout.titles.items()}
    keys_at = [at for at, key in titles.items() if (CODE.search(key) or at == min(titles)) and not TRAIT.search(key)]
    parents_at = [at for at, key in titles.items() if "parent" in key]
    own = titles.get(layout.name_column, "")
    may_differ = layout.name_column == names_at or CODE.search(own) or TRAIT.search(own)
    heads, products = {}, dict[str, Row | None]()
    for row in layout.rows:
        is_variation = parents_at and any(key_of(cell).startswith("variation") for cell in row.cells.values())
        keys = [key_of(row.cells[at]) for at in (parents_at if is_variation else keys_at) if at in row.cells]
        if names_at in row.cells and not is_variation:
            products |= {key: None if key in products else row for key in keys}  # What two share is no key.
        elif found := [head for key in keys if (head := products.get(key.removeprefix("id:")))]:
            heads[row.number] = head = max(found)  # the nearest
            if not may_differ and row.cells.get(layout.name_column) not in (None, head.cells.get(layout.name_column)):
                return {}  # It is a class that lacks only a second name.
        elif keys and len(row.cells) > 1 and not is_variation:
            return {}
    return heads


def _joined(rows: list[Row], names: set[int]) -> dict[int, Cell]:
    """Several numbers make a range, and several words a list."""
    joined = dict(rows[0].cells)
    for at in set().union(*(row.cells for row in rows[1:])) - names:
        cells = list(dict.fromkeys(text_of(row.cells[at]) for row in rows if at in row.cells))
        numbers = sorted((min(number.readings.values()), cell) for cell in cells if (number := read_number(cell)))
        joined[at] = f"{numbers[0][1]} to {numbers[-1][1]}" if len(numbers) == len(cells) > 1 else "|".join(cells)
    return joined
