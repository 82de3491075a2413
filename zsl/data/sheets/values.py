"""A column's values, once its role is known."""

from collections.abc import Iterable

from features.errors import ZslError
from zsl.data.sheets.cells import Value
from zsl.data.sheets.cells.numbers import Number
from zsl.data.sheets.cells.units import factor
from zsl.data.sheets.cells.words import CROSSES, FLAGS, categories_of, literal_categories, word_of
from zsl.data.sheets.column import Column, Reading
from zsl.data.sheets.grid import Cell, text_of

MAX_QUOTED = 60
MAX_MAGNITUDE = 1e30  # The models compute in float32.
WANTED = {"number": "a number", "yes/no": "yes or no", "range": "a number or a range from low to high"}


def decimal_mark(columns: Iterable[Column]) -> str | None:
    """The mark that these columns show to be the decimal one, if they agree."""
    marks = {mark for column in columns for mark in column.decimal_marks}
    return marks.pop() if len(marks) == 1 else None


def values_of(column: Column, reading: Reading, sheet_mark: str | None) -> dict[str, Value]:
    """By class. `sheet_mark` is the decimal mark, for a column that does not show its own."""
    if column.stated_unit and (usual := reading.unit or reading.stated_unit) not in ("", column.stated_unit):
        _check_stated_unit(column, usual)
    if reading.role in ("category", "list"):
        values: dict[Cell, Value] = {cell: _categories(cell, reading) for cell in column.counts}
    elif reading.role in ("number", "yes/no") and column.is_plain and not reading.unit:
        numbers = {name: float(cell) for name, cell in column.cells.items()}
        if max(map(abs, numbers.values()), default=0) <= MAX_MAGNITUDE:
            return dict(numbers)
        values = {cell: _measure(column, cell, reading, ".") for cell in column.counts}
    else:
        mark = decimal_mark([column]) or sheet_mark
        values = {cell: _measure(column, cell, reading, mark) for cell in column.counts}
    return {name: values[cell] for name, cell in column.cells.items()}


def _check_stated_unit(column: Column, usual: str) -> None:
    if "" in column.units or column.is_plain:
        raise ZslError(
            f'{column.place(next(iter(column.cells)))}: the header gives the unit "{column.stated_unit}", and this '
            f'column\'s numbers are in "{usual}". Write all alike.'
        )


def _categories(cell: Cell, reading: Reading) -> list[str]:
    if reading.is_literal:
        return literal_categories(cell)
    whole = categories_of(cell, separators="")
    # In a later sheet, a class may have two of the categories of which each trained class has one.
    is_whole = reading.role == "category" and (not reading.categories or reading.categories.issuperset(whole))
    return whole if is_whole else categories_of(cell)


def _measure(column: Column, cell: Cell, reading: Reading, mark: str | None) -> Value:
    if reading.role == "yes/no" and ((word := word_of(cell)) in reading.marks or word in FLAGS or word in CROSSES):
        return reading.marks.get(word, FLAGS.get(word, 1.0))
    if number := column.numbers.get(cell):
        value = _number(column, cell, number, reading, mark)
        return {"min": value, "max": value} if reading.role == "range" else value
    if reading.role == "range" and (ends := column.ranges.get(cell)):
        named = zip(("min", "max"), ends, strict=True)
        return {name: _number(column, cell, end, reading, mark) for name, end in named if end}
    wanted = WANTED[reading.role]
    raise _fault(
        column,
        cell,
        f"is not {wanted}, unlike the rest of the column. Type {wanted}. If it is unknown, leave the cell empty or "
        "name it with `--missing`; if the column is of another kind, give its role with `--column`.",
    )


def _number(column: Column, cell: Cell, number: Number, reading: Reading, mark: str | None) -> float:
    values = set(number.readings.values())
    scale = _scale(column, number.unit, reading) if any(values) else 1
    if scale is None:
        usual = f'are in "{reading.unit}"' if reading.unit else "have no unit"
        remedy = "Write all alike, or give the column another role with `--column`."
        raise _fault(column, cell, f"is unlike this column's numbers, which {usual}. {remedy}")
    if len(values) > 1 and mark is None:
        remedy = "Remove the thousands separator, or add a 0 to the decimals."
        raise _fault(column, cell, f"may mean {min(values):g} or {max(values):g}. {remedy}")
    value = (number.readings[mark] if mark in number.readings else values.pop()) * scale
    value = value if scale == 1 else float(f"{value:.12g}")
    if abs(value) > MAX_MAGNITUDE:
        raise _fault(column, cell, "is too large. Use a larger unit or, if it is unknown, name it with `--missing`.")
    return value / 100 if reading.unit == "%" else value  # as a spreadsheet stores a percentage


def _scale(column: Column, unit: str, reading: Reading) -> float | None:
    """What brings a number in `unit` to the column's unit. A bare number is in the header's."""
    stated = column.header_units | {reading.stated_unit}
    if unit == reading.unit or (not reading.unit and unit in stated) or (not unit and reading.unit in stated - {"%"}):
        return 1
    return factor(unit, reading.unit) if reading.mixes_units else None


def _fault(column: Column, cell: Cell, problem: str) -> ZslError:
    text = text_of(cell)
    quoted = text if len(text) <= MAX_QUOTED else f"{text[:MAX_QUOTED]}…"
    return ZslError(f'{column.place(column.first_with(cell))}: "{quoted}" {problem}')
