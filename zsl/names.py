"""Matching names as people type them."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")  # of what a spreadsheet would run
NAME_HEADERS = {"class", "class name", "classname", "name", "label", "species"}  # of a column of classes


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, spaces, underscores or Unicode form."""
    if name.isascii():  # Several times as fast, which counts in a sheet of millions of cells.
        return " ".join(name.lower().replace("_", " ").split())
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    visible = "".join(char for char in folded if unicodedata.category(char) != "Cf")
    return re.sub(r"[\s_]+", " ", visible.replace("’", "'")).strip()


def spellings(names: Iterable[str]) -> dict[str, str]:
    """Classes' names by the keys of the labels that stand for them. Animals with Attributes writes a space as "+"."""
    exact = {name_key(name): name for name in names}
    return {key.replace("+", " "): name for key, name in exact.items()} | exact


def closest(name: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_key = {name_key(candidate): candidate for candidate in candidates}
    matches = difflib.get_close_matches(name_key(name), by_key, n=1, cutoff=cutoff)
    return by_key[matches[0]] if matches else None


def suggestion(name: str, candidates: Iterable[str]) -> str:
    match = closest(name, candidates)
    return f' Did you mean "{match}"?' if match else ""


def listing(names: Iterable[str], most: int = 5) -> str:
    quoted = [f'"{name}"' for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")
