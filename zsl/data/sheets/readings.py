"""Settling how each column is read: as an earlier sheet's was, as the user says, or as its cells suggest."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from features.errors import ZslError
from zsl.data.sheets.cells.words import CROSSES, DITTOS, ERRORS, TICKS, meaning_of_marks, word_of
from zsl.data.sheets.column import Column, Reading, filled_down
from zsl.data.sheets.grid import Cell, text_of
from zsl.data.sheets.hints import Hints
from zsl.data.sheets.naming import ENGLISH, SCIENTIFIC_TITLE, WORDS, is_name_title, rank_of, standing
from zsl.data.sheets.roles import SECOND_NAME, Guess, guess_role
from zsl.data.sheets.shapes.table import Table
from zsl.names import listing, name_key, suggestion

KINDS = {"number": "number", "yes/no": "yes/no", "category": "category", "list": "category", "range": "range"}

MAX_DOUBTS_SHOWN = 10
NEGATIVE_CODES = {-1, -9, -99, -999, -9999, -99999, -99.9, -99.99, -999.9, -999.99, -999.25, -32768}
LARGE_CODES = {99, 999, 9999, 99999, 999999, 999.9, 9999.9, 65535}


def settle(table: Table, hints: Hints, earlier: Mapping[str, Reading]) -> list[tuple[Column, Reading]]:
    """Each column without its unknown cells, and its reading. Doubts are added to the table's warnings."""
    given = _given_roles(table, hints)
    trained = {name_key(title): reading for title, reading in earlier.items() if reading.role != "class"}
    known = [_known(table, column, hints, trained.get(name_key(column.title))) for column in table.columns]
    words = [set(map(word_of, each.counts)) if len(each.counts) < 9 else set() for each in known]
    crosses_mean_no = any(each & CROSSES and each & TICKS for each in words)
    roles = {key: reading.role for key, reading in trained.items()} | given
    settled, doubts, guesses = [], [], _guesses(table, known, roles)
    for column, whole, own_words in zip(known, table.columns, words, strict=True):
        role, reading = given.get(name_key(column.title)), trained.get(name_key(column.title))
        if reading and reading.role in KINDS and role in KINDS and KINDS[role] != KINDS[reading.role]:
            raise ZslError(
                f'{table.place}: column "{column.title}" was trained on as {reading.role}, and `--column` cannot make '
                f"it {role}. Train again with that role."
            )
        if not reading or (role and not (role in KINDS and reading.role in KINDS)):
            guess = Guess(role, "you said so") if role else guesses[column.title]
            if role in KINDS and not column.cells:
                guess = Guess("ignored", "it is empty")
            reading = _reading(column, guess, own_words, crosses_mean_no)
            doubts += [] if role else _doubts(table.place, column, guess, reading, own_words)
        settled.append((_with_marks(table, column, whole, reading), reading))
    if len(doubts) > MAX_DOUBTS_SHOWN:
        doubts[MAX_DOUBTS_SHOWN:] = [f"{table.place}: `zsl check` shows the roles of the other doubtful columns."]
    table.warnings += doubts + _code_warnings(table.place, settled) + _comma_warnings(table.place, settled)
    return settled


def _guesses(table: Table, known: list[Column], roles: dict[str, str]) -> dict[str, Guess]:
    """For the columns without one of the `roles`. The best names get the role name, unless a column has it."""
    guesses = {c.title: guess_role(c, len(table.places)) for c in known if name_key(c.title) not in roles}
    names = {c.title: standing(c.title, c.texts) for c in known if guesses.get(c.title) == SECOND_NAME}
    if names and "name" not in (roles.get(name_key(title)) for title in [table.name_title, *(c.title for c in known)]):
        title, own = max(names, key=names.__getitem__), rank_of(table.name_title, table.places)
        if names[title][0] > own and (own < WORDS or names[title][0] == ENGLISH):
            reason = f'it says more to a text model than "{table.name_title}"'
            guesses[title] = Guess("name", reason, "" if is_name_title(title) else "ignored")
    return guesses


def _given_roles(table: Table, hints: Hints) -> dict[str, str]:
    titles = [column.title for column in table.columns]
    keys = set(map(name_key, titles))
    for title, role in hints.roles:
        if name_key(title) == name_key(table.name_title):
            if role not in ("class", "name"):
                raise ZslError(
                    f'{table.place}: column "{title}" names the classes, so `--column` cannot make it {role}. If '
                    "another one names them, give that one the role class."
                )
        elif name_key(title) not in keys or role == "class":
            raise ZslError(
                f'{table.place} has no column "{title}" to take the role {role}.{suggestion(title, titles)} Correct '
                f"`--column`; there are {listing([table.name_title, *titles], 8)}."
            )
    given = {name_key(title): role for title, role in hints.roles}
    if list(given.values()).count("name") > 1:
        raise ZslError("`--column` gives two columns the role name. Choose the one that a text model knows best.")
    return given


def _known(table: Table, column: Column, hints: Hints, trained: Reading | None) -> Column:
    if not DITTOS.isdisjoint(column.counts) and not (trained and trained.is_literal):
        column = replace(column, cells=filled_down(column.cells, DITTOS))
    unknown = column.unknown_cells(hints.missing)
    if trained:  # What was a category then still is one.
        declared = set(map(name_key, hints.missing))
        unknown = {cell for cell in unknown if name_key(text_of(cell)) not in trained.categories - declared}
    if errors := sorted(text_of(cell) for cell in unknown if word_of(cell) in ERRORS):
        place = column.place(column.first_with(errors[0]))
        table.warnings.append(f"{place}: the error {errors[0]} is read as not known. Mend the formula.")
    return column.without(unknown)


def _reading(column: Column, guess: Guess, words: set[str], crosses_mean_no: bool) -> Reading:
    reading = Reading(guess.role, guess.reason)
    if guess.role == "yes/no":
        marks, meaning = meaning_of_marks(words, crosses_mean_no)
        return replace(reading, marks=marks, reason=meaning or guess.reason)
    if guess.role not in ("number", "range"):
        return reading
    units = column.units or [""]
    unit = "" if "" in units and set(units) <= column.header_units | {""} else units[0]
    mixes_units = len(set(units) - {""}) > 1
    reason = guess.reason + (f", converted to {unit}" if mixes_units else f", in {unit}" if unit else "")
    return replace(reading, reason=reason, unit=unit, stated_unit=column.stated_unit, mixes_units=mixes_units)


def _with_marks(table: Table, column: Column, whole: Column, reading: Reading) -> Column:
    """In a column of ticks, a dash and an empty cell are not unknown."""
    if "" not in reading.marks:
        return column
    described = {name for each in table.columns if each.title != column.title for name in each.cells} or table.places
    cells: dict[str, Cell] = {name: "" for name in table.places if name not in whole.cells and name in described}
    cells |= {name: cell for name, cell in whole.cells.items() if word_of(cell) in reading.marks}
    return replace(column, cells=cells | column.cells)


def _doubts(place: str, column: Column, guess: Guess, reading: Reading, words: set[str]) -> list[str]:
    about, flag = f'{place}: column "{column.title}"', f'--column "{column.title}='
    if guess.role == "ignored" and SCIENTIFIC_TITLE.fullmatch(name_key(column.title)):
        return []  # It is no attribute, but it is not left out: a Camtrap DP package names the classes by it.
    if guess.role == "ignored" and column.cells:
        return [f'{about} is left out, because {guess.reason}. To use it, give it a role: {flag}ROLE".']
    if guess.doubt:
        return [f'{about} is read as {guess.role}; {guess.reason}. If that is wrong, give {flag}{guess.doubt}".']
    if guess.role == "yes/no" and words & CROSSES and len(words - CROSSES) > (not {"yes", "y"} & words):
        return [
            f'{about} is read as yes/no, where {reading.reason}. If not, write yes and no, or give {flag}category".'
        ]
    return []


def _comma_warnings(place: str, settled: list[tuple[Column, Reading]]) -> list[str]:
    """Beside decimal points, "1,2" may well be a list."""
    marks = {column.title: column.decimal_marks for column, reading in settled if reading.role == "number"}
    commas = [title for title, each in marks.items() if each == {","}] if {"."} in marks.values() else []
    return [
        f'{place}: the commas in column "{title}" are read as decimal ones, though other columns have points. If they '
        f'separate categories, give --column "{title}=list".'
        for title in commas[:MAX_DOUBTS_SHOWN]
    ]


def _code_warnings(place: str, settled: list[tuple[Column, Reading]]) -> list[str]:
    titles = defaultdict(list)
    for column, reading in settled:
        if reading.role in ("number", "range", "category", "list"):
            for code in _likely_codes(column, reading):
                titles[code].append(column.title)
    return [
        f'{place}: {code:g} stands out in {listing(found)}, and is learnt as a value. If it means "not known", give '
        f"--missing {code:g}."
        for code, found in titles.items()
    ]


def _likely_codes(column: Column, reading: Reading) -> set[float]:
    if column.is_plain:
        values = set(map(float, column.counts))
    else:
        values = {next(iter(number.readings.values())) for _, number in column.quantities}
    negative, large = values & NEGATIVE_CODES, values & LARGE_CODES
    if not negative and not large:
        return set()
    others = values - negative - {max(large, default=None)}
    if not others or reading.role in ("category", "list"):
        return (negative | large) - {-1, -9, 99}
    low, high = min(others), max(others)
    found = {code for code in negative if (low >= 0 and others != {1}) or code < 5 * min(low, -high, -10)}
    return found | {code for code in large if code == max(large) and len(others) > 1 and code > 5 * max(high, -low)}
