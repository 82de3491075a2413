"""The class that a cell of labels stands for."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from features.errors import ZslError
from zsl.data.documents import parse_json, parse_yaml
from zsl.data.sheets.cells.words import UNKNOWN
from zsl.names import listing

NUMBER = re.compile(r"[-−]?\d+(\.\d*)?([eE][-+]\d+)?")
MINUS_ONE = ("(1)", "1-", "\uff0d\uff11")  # as accountants and East Asian keyboards write it
CHOICES = ("choices", "labels", "label", "value", "result")  # the keys under which JSON holds them


def classes_in(cells: Sequence[str], place: Callable[[int], str]) -> list[str]:
    """Empty for none, such as "NA" among numbers, or Hugging Face's -1. That is a class beside 1 alone, or with -2."""
    found: dict[str, str] = {}
    for position, cell in enumerate(cells):
        if cell not in found:
            try:
                names = list(dict.fromkeys(_choices(_parsed(cell))))
            except (ValueError, RecursionError) as error:
                raise ZslError(f"{place(position)}: the label {cell[:60]} names no class. Write its name.") from error
            if len(names) > 1:
                raise ZslError(f"{place(position)}: it has the classes {listing(names)}. Give each row one.")
            found[cell] = "".join(names)
    numbers = {name: float(name.replace("−", "-")) for name in found.values() if NUMBER.fullmatch(name)}
    words, values = set(found.values()) - numbers.keys(), set(numbers.values())
    none = words if numbers and set(map(str.lower, words)) <= {"", *UNKNOWN, *MINUS_ONE} else set()
    none |= {name for name, value in numbers.items() if value == -1 and values != {-1, 1} and -2 not in values}
    return ["" if found[cell] in none else found[cell] for cell in cells]


def _parsed(cell: str) -> Any:
    if not cell.startswith(("{", "['", '["', "[{", "[[")) and cell[:1] + cell[-1:] != "[]":
        return cell
    with suppress(ZslError):
        return parse_json("", cell, "", parse_int=str, parse_float=str)
    with suppress(ZslError):  # It reads Python's quotes, and none.
        return parse_yaml("", cell, "")
    if any(quote in cell for quote in "'\""):
        raise ValueError(cell)
    return cell


def _choices(value: Any) -> list[str]:
    if isinstance(value, dict) and value:
        if not (keys := [key for key in CHOICES if key in value]):
            raise ValueError(value)
        return _choices(value[keys[0]])
    if isinstance(value, list):
        return [name for each in value for name in _choices(each)]
    return [name] if value and (name := str(value).strip()) else []
