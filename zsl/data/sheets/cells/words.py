"""Cells of words: the ways to say yes, no and "not known", and lists of categories."""

import html
import re
from collections.abc import Collection

from zsl.data.sheets.grid import Cell, text_of
from zsl.names import name_key

UNKNOWN = {"?", "-", "–", "—", ".", "na", "n/a", "n.a.", "#n/a", "nan", "null", "unknown"}
UNKNOWN |= {"??", "???", "--", "---", "...", "…", "<na>", "\\n", "nat", "n.a", "n/d", "n.d.", "k.a.", "tbd", "tba"}
UNKNOWN |= {"not known", "not available", "not applicable", "no data", "missing", "undefined", "(blank)", "(null)"}
ERRORS = {"#ref!", "#div/0!", "#value!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!"}

TICKS = {"✓", "✔", "✅", "☑", "√", "●", "•", "+"}
YES = TICKS | {"yes", "y", "true", "t", "1", "ja", "oui", "si", "sí", "wahr", "vrai", "present"}
NO = {"no", "n", "false", "f", "0", "✗", "✘", "✕", "✖", "❌", "☐", "nein", "non", "falsch", "faux", "absent"}
FLAGS = dict.fromkeys(YES, 1.0) | dict.fromkeys(NO, 0.0)
CROSSES = {"x", "×"}  # yes or no, by what stands beside them

DITTOS = {'"', "〃", "''", "ditto", "Ditto", "same as above", "Same as above"}

BREAK = re.compile(r"<br ?/?>|</(?:p|li|div|h\d)>", re.IGNORECASE)
TAG = re.compile(r"</?(?:p|b|i|u|a|em|strong|span|div|ul|ol|li|h\d|sup|sub|font)(?: [^<>]{0,500})?>", re.IGNORECASE)
ENTITY = re.compile(r"&#?\w{2,8};")
BRACKETED = re.compile(r"\[.*\]|\{.*\}|c?\([^()]*\)", re.DOTALL)
QUOTED = re.compile(r"'([^']*)'|\"([^\"]*)\"")
# Among other categories ("yes", "no", "sometimes"), "Y" and "yes" are still one.
SPELT_OUT = {"y": "yes", "true": "yes", "n": "no", "false": "no"}


def word_of(cell: Cell) -> str:
    """The cell as the tables above spell it."""
    word = text_of(cell).casefold().removesuffix("\ufe0f")  # Phones add that to a tick.
    word = word[:-1] if word.endswith(".") and word[:-1] in FLAGS else word
    return {"1.0": "1", "0.0": "0"}.get(word, word)


def meaning_of_marks(words: set[str], crosses_mean_no: bool) -> tuple[dict[str, float], str]:
    """What a cross, a dash and an empty cell mean among a yes/no column's `words`, and that in a sentence."""
    if words & CROSSES and (words & TICKS or (words & YES and not words & NO) or (crosses_mean_no and not words & NO)):
        return dict.fromkeys(sorted(CROSSES), 0.0), "x is no"
    if words and words <= TICKS | CROSSES and not crosses_mean_no:
        return dict.fromkeys(["", "-", "–", "—"], 0.0), "it holds only ticks, so an empty cell is no"
    return {}, "x is yes" if words & CROSSES else ""


def without_markup(text: str) -> str:
    """A shop's export has HTML in its cells."""
    if "<" not in text and "&" not in text:
        return text
    return ENTITY.sub(lambda match: html.unescape(match[0]), TAG.sub("", BREAK.sub("\n", text))).strip() or text


def is_bracketed(cell: Cell) -> bool:
    return isinstance(cell, str) and bool(BRACKETED.fullmatch(cell))


def categories_of(cell: Cell, separators: Collection[str] = ",;|/\n") -> list[str]:
    """Sorted. Separators within round brackets, as in "red (dark, matt)", are part of the category."""
    text = without_markup(text_of(cell))
    if is_bracketed(text):
        text = text.removeprefix("c")[1:-1]
        if text.strip() and not QUOTED.sub("", text).strip(", \n"):
            return _distinct([single or double for single, double in QUOTED.findall(text)])
    parts = [""]
    for piece in re.split(r"(\([^()]*\))", text):
        is_whole = piece.startswith("(") and piece.endswith(")")
        first, *others = re.split(f"[{''.join(separators)}]", piece) if separators and not is_whole else [piece]
        parts[-1:] = [parts[-1] + first, *others]
    parts = [re.sub(r"^\s*(and|or|&|•) ", "", part) for part in parts] if len(parts) > 1 else parts
    return _distinct([re.sub(r"(?<=\w\w)\.$", "", part) for part in parts])


def literal_categories(cell: Cell) -> list[str]:
    return _distinct(re.split(r"[,;/]", text_of(cell)))


def _distinct(parts: list[str]) -> list[str]:
    return sorted({SPELT_OUT.get(key, key) for key in map(name_key, parts)} - {""})
