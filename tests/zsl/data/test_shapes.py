"""The shapes and formats in which one table may be kept."""

import json
import random
import zipfile
from pathlib import Path

import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

import zsl
from tests.helpers import write_csv
from tests.zsl.data.tables import (
    CLEAN,
    HEADER,
    MEANT,
    NAMES,
    ROWS,
    SEEN,
    long_form,
    read,
    turned,
    write_ods,
    write_xlsx,
)
from zsl.data.catalogue import Catalogue
from zsl.data.later_sheet import read_later_sheet
from zsl.options import SheetOptions

GROUPS = [["moth", "Size", "", "Habit", ""], ["", *HEADER[1:]]]
UNITS = ["", "cm", "", "", ""]
LEFT, RIGHT = [row[:3] for row in CLEAN], [[row[0].upper(), *row[3:]] for row in [HEADER, *ROWS[::-1]]]
BARS = "| {} | {} | {} | {} | {} |"
COVERED = b"<table:covered-table-cell/>"
SPANNED = b'<table:table-cell table:number-rows-spanned="2" office:value-type="string"><text:p>red</text:p>'
SPANNED += b"</table:table-cell>"


def typed(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


def with_cells(changes, rows=CLEAN):
    return [[changes.get((r, c), cell) for c, cell in enumerate(row, 1)] for r, row in enumerate(rows, 1)]


def lines(pattern, rows=CLEAN):
    return "".join(pattern.format(*row) + "\n" for row in rows)


def xls():
    book = xlwt.Workbook()
    page = book.add_sheet("Moths")
    for r, row in enumerate(CLEAN):
        for c, cell in enumerate(row):
            if (r, c) not in ((2, 3), (3, 3)):
                page.write(r, c, cell)
    page.write_merge(2, 3, 3, 3, "red")
    book.save("sheet.xls")
    return Path("sheet.xls")


SHAPES = {
    "units": lambda: [HEADER, UNITS, *ROWS],
    "units, labelled": lambda: [HEADER, ["Unit", "[cm]", "count", "-", "yes/no"], *ROWS],
    "explanations": lambda: [HEADER, ["", "tip to tip", "in a clutch", "of the wings", "flies at night"], *ROWS],
    "units, none": lambda: [HEADER, ["", "-", "-"], *ROWS],
    "units and scales": lambda: [HEADER, ["", "cm", "0-1000", "", "yes/no"], *ROWS],
    "types": lambda: [HEADER, ["string", "float64", "int", "category", "bool"], *ROWS],
    "footers with words": lambda: [*CLEAN, ["Min", 1, 2, "brown", "no"], ["Max", 9, 9, "white", "yes"]],
    "a legend": lambda: [*CLEAN, [], ["colour", "meaning"], ["red", "bright"]],
    "groups": lambda: [*GROUPS, *ROWS],
    "groups and units": lambda: [["Moths"], [], *GROUPS, UNITS, *ROWS],
    "groups, repeated": lambda: [["", "Size", "Size", "Habit", "Habit"], HEADER, *ROWS],
    "groups of pandas": lambda: [["", "Size", "Size", "Habit", "Habit"], GROUPS[1], ["moth"], *ROWS],
    "groups over some": lambda: [["moth", "Size", "", "colour", "nocturnal"], ["", *HEADER[1:3]], *ROWS],
    "a wide title": lambda: [["Exported", "Monday", "by", "the museum"], *CLEAN],
    "comments": lambda: [["# moths", " their eggs", " colours", " habits", " and more"], *CLEAN],
    "footers": lambda: [*CLEAN, ["Min", 3.25, 80], ["Max.", 24.5, 700], ["Std dev", 1, 2], ["Total (10)", 3, 4]],
    "notes": lambda: [*CLEAN, [], ["Source: a field guide", "1998"], ["Legend"], ["red", "any shade of it"]],
    "sections": lambda: [HEADER, ["Large"], *ROWS[:5], ["Subtotal", 1, 2], ["Small"], *ROWS[5:]],
    "margin": lambda: [HEADER, [*ROWS[0], "", "check this"], *ROWS[1:]],
    "an id first": lambda: [["no", *HEADER], *([n, *row] for n, row in enumerate(ROWS))],
    "turned": lambda: turned(CLEAN),
    "turned, with units": lambda: [["Moths"], *turned([["", *HEADER[1:]], ["unit", *UNITS[1:]], *ROWS]), ["A note"]],
    "long": lambda: long_form(CLEAN),
    "long, other titles": lambda: long_form(CLEAN, ("art", "merkmal", "wert")),
    "long, reordered": lambda: [[value, "guide", title, name] for name, title, value in long_form(CLEAN)],
    "long, named once": lambda: [[n if t in ("attribute", "wingspan") else "", t, v] for n, t, v in long_form(CLEAN)],
    "markdown": lambda: typed("a.txt", lines(BARS, [HEADER, ["---"] * 5, *ROWS])),
    "markdown, short rules": lambda: typed("a.md", lines(BARS, [HEADER, [":-", "-:", ":-:", "--", ":--"], *ROWS])),
    "markdown, marked up": lambda: typed("a.md", lines("| **{}** | {} | `{}` | *{}* | ***{}*** |")),
    "fenced": lambda: typed("a.csv", "```csv\n" + lines("{},{},{},{},{}") + "```\n"),
    "fenced and aligned": lambda: typed("a.txt", "~~~\n" + lines("{:12}{:>9}{:>6}  {:8}{}") + "~~~\n"),
    "aligned": lambda: typed("a.txt", lines("{:12}{:>9}{:>6}  {:8}{}")),
    "spaces": lambda: typed("a.txt", lines("{} {} {} {} {}")),
    "spaced commas": lambda: typed("a.txt", "Moths\n" + lines("{}, {}, {}, {}, {}")),
    "declared separator": lambda: typed("a.csv", "sep=;\n" + lines("{};{};{};{};{}")),
    "json": lambda: typed("a.json", json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS])),
    "json by name": lambda: typed("a.json", json.dumps({name: MEANT[name] for name in NAMES})),
    "json lines": lambda: typed("a.jsonl", "\n".join(json.dumps(dict(zip(HEADER, r, strict=True))) for r in ROWS)),
    "merged": lambda: write_xlsx([["Moths"], *GROUPS, *ROWS], merged=["A1:E1", "A2:A3", "B2:C2", "E5:E7"]),
    "columns on two worksheets": lambda: write_xlsx([["Read me"], ["Version", 2]], LEFT, RIGHT),
    "classes on two worksheets": lambda: write_xlsx(CLEAN[:7], [HEADER, *ROWS[6:]]),
    "an old copy": lambda: write_xlsx(CLEAN, with_cells({(3, 2): 1})[:6]),
    "xlsx named ods": lambda: write_xlsx(CLEAN, path="sheet.ods"),
    "xls": xls,
    "ods": lambda: write_ods([["Read me"]], [[], *with_cells({(3, 4): SPANNED, (4, 4): COVERED})]),
}  # fmt: skip


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_clean_reading(shape):
    table = SHAPES[shape]()
    assert read(table).descriptions == MEANT
    assert read(table, classes=(), names_suffice=True).descriptions == MEANT


def test_titles_that_repeat_take_their_groups_name():
    rows = [
        ["moth", "Wing", "", "Body", ""],
        ["", "length", "max", "length", "hairs"],
        *([n, 1, 2, 3, 4] for n in NAMES),
    ]
    assert list(read(rows).kinds) == ["Wing length", "Wing max", "Body length", "hairs"]


def test_the_long_form_joins_categories_and_converts_units():
    rows = [["class", "trait", "value", "unit"], ["A", "food", "oak"], ["A", "food", "elm"], ["B", "food", "oak"]]
    rows += [["A", "size", 2, "cm"], ["B", "size", 5, "mm"]]
    assert read(rows, ["A"]).descriptions == {
        "A": {"food": ["elm", "oak"], "size": 2},
        "B": {"food": ["oak"], "size": 0.5},
    }
    tags = read([["class", "tag"], ["A", "oak"], ["A", "elm"], ["B", "oak"]], ["A"])
    assert tags.descriptions == {"A": {"tag": ["elm", "oak"]}, "B": {"tag": ["oak"]}}


def test_lines_above_a_narrow_table_are_not_its_header():
    assert list(read([["Author", "Sam"], ["Version", 2], [], *(row[:2] for row in CLEAN)]).descriptions) == NAMES


def test_a_group_that_is_named_once_holds_until_the_next():
    sheet = read([["size", *HEADER], *([{0: "big", 5: "small"}.get(n, ""), *row] for n, row in enumerate(ROWS))])
    assert [each["size"] for each in sheet.descriptions.values()] == [["big"]] * 5 + [["small"]] * 5


def test_some_titles_may_be_numbers():
    assert list(read([["moth", 2020, 2021, "colour"], *(row[:4] for row in ROWS)]).kinds) == ["2020", "2021", "colour"]


def test_a_class_may_be_called_max():
    assert "Max" in read([*CLEAN, ["Max", 1, 2, "red", "no"]]).descriptions
    assert "Max" in read([*CLEAN, ["Max", 1, 2]], [*SEEN, "max"]).descriptions


def matrix(rows, name="predicate-matrix-continuous.txt"):
    typed("awa/classes.txt", "".join(f"{n:6}\t{name}\n" for n, name in enumerate(NAMES, 1)))
    typed("awa/predicates.txt", "     1\twing+span\n     2\teggs\n")
    typed("awa/predicate-matrix-binary.txt", "0 1\n" * 10)
    return typed(f"awa/{name}", "".join("".join(f"{value:8.2f}" for value in row) + "\n" for row in rows))


def taken_for_summaries(rows, classes=SEEN):
    sheet = read(rows, classes)
    return [name for name in sheet.descriptions if any(f'"{name}" are totals' in each for each in sheet.warnings)]


@pytest.mark.parametrize(
    "footers",
    [
        [["Σ", 79.75, 2980]],
        [["Alle Arten", "", 2980, "red"]],
        [["Ø", 8.0, 298]],
        [["Insgesamt", 79.75, 2980], ["Durchschnitt", 7.98, 298], ["Beides", 7.98, 2980]],
    ],
)
def test_a_total_or_average_under_any_name_is_warned_of(footers):
    names, rows = [row[0] for row in footers], [*CLEAN, *([*row, "", ""][:5] for row in footers)]
    with_commas = typed("a.csv", lines("{};{};{};{};{}", rows).replace(".", ","))
    assert taken_for_summaries(rows) == taken_for_summaries(turned(rows)) == taken_for_summaries(with_commas) == names
    assert taken_for_summaries(rows, [*SEEN, *names]) == []  # They have photos.


def test_a_class_is_not_taken_for_a_total_by_chance():
    assert taken_for_summaries([*CLEAN, ["Hawk", 79.75, 90]]) == taken_for_summaries([*CLEAN, ["Hawk", 8.0]]) == []
    lights = [["light", "r", "g", "b"], ["Red", 9, 0, 0], ["Green", 0, 9, 0], ["Blue", 0, 0, 9], ["White", 9, 9, 9]]
    assert taken_for_summaries(lights, ["Red"]) == []


def test_names_that_a_run_recorded_with_their_marks_keep_them():
    """Earlier releases read a table with bars as one with commas is read."""
    rows = [[f"**{title}**" for title in HEADER], *([f"**{n}**", a, b, f"`{c}`", d] for n, a, b, c, d in ROWS)]
    first = read(rows, [row[0] for row in rows[1:]])
    trained = Catalogue.of(first.descriptions, first)
    later = read_later_sheet(typed("a.md", lines(BARS, rows)), trained, [], SheetOptions(), False)
    assert later.descriptions == first.descriptions and "**eggs**" in later.descriptions["**Atlas**"]


def test_ratings_in_asterisks_are_no_markup():
    ratings = ["*", "**", "***", "****", "* * *"]
    rows = [["moth", "rating"], *([name, ratings[index % 5]] for index, name in enumerate(NAMES))]
    with_bars, with_commas = (read(typed("a.txt", lines(pattern, rows))) for pattern in ("| {} | {} |", "{},{}"))
    assert with_bars.descriptions == with_commas.descriptions


def test_a_matrix_is_read_with_the_lists_beside_it():
    numbers, meant = [row[1:3] for row in ROWS], {row[0]: {"wing span": row[1], "eggs": row[2]} for row in ROWS}
    assert read(matrix(numbers)).descriptions == read(Path("awa")).descriptions == meant
    assert read(matrix(turned(numbers))).descriptions == meant
    assert read(Path("awa/predicate-matrix-binary.txt")).descriptions["Luna"] == {"wing span": 0, "eggs": 1}


def far_cell(address):
    with zipfile.ZipFile(write_xlsx(CLEAN, path="near.xlsx")) as near, zipfile.ZipFile("far.xlsx", "w") as far:
        for name in near.namelist():
            far.writestr(name, near.read(name).replace(b'r="E11"', f'r="{address}"'.encode()))
    return Path("far.xlsx")


FILLED = b'<table:table-cell table:number-columns-repeated="900" office:value-type="float" office:value="1"/>'
FAULTS = {
    "row 13: a second table starts here": lambda: [*LEFT, [], *RIGHT],
    "Most classes have several rows": lambda: [*CLEAN, *ROWS],
    'row 42: "Atlas" has another "eggs" in row 3': lambda: [*long_form(CLEAN), ["Atlas", "eggs", 9]],
    'row 3, attribute "eggs": "many" is not a number': lambda: long_form(with_cells({(2, 3): "many"})),
    'column D, row "eggs": "many" is not a number': lambda: turned(with_cells({(4, 3): "many"})),
    'row 2, column "eggs": "many" is not a number': lambda: with_cells({(2, 3): "many"}),
    'row 4, column "eggs": "1e+300" is too large': lambda: write_xlsx(with_cells({(4, 3): 1e300})),
    "row 1: the table starts with values": lambda: [[row[0], row[3]] for row in ROWS[1:]],
    "put a bare matrix beside classes.txt": lambda: [row[1:3] for row in ROWS],
    "has 9 rows of 2 numbers, and the lists beside it name 10 classes": lambda: matrix([[1, 2]] * 9),
    "line 2 does not have 2 numbers": lambda: matrix([[1, 2], [3]]),
    "line 1: Expecting value": lambda: typed("a.json", "[,]"),
    "the text is not UTF-8. Name its encoding with encoding=NAME": lambda: write_csv("a.csv", CLEAN, "utf-16-le"),
    "cell A2: a formula with no stored value": lambda: write_xlsx(with_cells({(2, 1): "=Z1"})),
    "reaches cell CV900000": lambda: far_cell("CV900000"),
    "more than 10,000 columns": lambda: far_cell("XFD11"),
    "more than 20,000,000 cells": lambda: write_ods(
        [b'<table:table-row table:number-rows-repeated="90000">' + FILLED + b"</table:table-row>"]
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_each_faulty_shape_is_named(message):
    with pytest.raises(zsl.ZslError) as error:
        read(FAULTS[message]())
    assert message in str(error.value)


def test_a_file_past_a_limit_is_refused_before_its_end_is_read():
    Path("long.csv").write_bytes(b"a,1\n" * 200_000 + b"\xff")
    with pytest.raises(zsl.ZslError, match="more than 100,000 rows"):
        read(Path("long.csv"))


@pytest.mark.parametrize("markup", [[COVERED * 200], b"<table:table-row/>" * 200], ids=["cells", "rows"])
def test_empty_markup_cannot_fill_the_memory(markup, monkeypatch):
    monkeypatch.setattr("zsl.data.sheets.formats.workbook.markup.MAX_ELEMENTS_HELD", 100)
    assert read(write_ods(CLEAN)).descriptions == MEANT
    with pytest.raises(zsl.ZslError, match="holds more than a worksheet can"):
        read(write_ods([*CLEAN, markup]))


def test_text_in_another_encoding_is_read_when_that_is_named():
    rows = with_cells({(2, 4): "café"})
    for encoding in ("cp1252", "utf-16"):
        assert read(write_csv("a.csv", rows, encoding), encoding=encoding).descriptions["Atlas"]["colour"] == ["café"]
    with pytest.raises(zsl.ZslError, match="cannot be read as latin-99"):
        read(rows, encoding="latin-99")
    with pytest.raises(zsl.ZslError, match="line 3012: the text is not UTF-8"):
        read(write_csv("a.csv", [*CLEAN, *([f"Moth {n}", 1] for n in range(3000)), ["é"]], "cp1252"))


def test_a_cell_may_hold_paragraphs():
    about = "It is large, brown, furry, slow, and rare.\n\nIt eats oak, elm, ash, birch, and lime."
    assert read([[*HEADER, "about"], *([*row, about] for row in ROWS)]).prose["Luna"] == {"about": about}


def zeros_for_formulas():
    """As XlsxWriter stores them."""
    with zipfile.ZipFile(write_xlsx(with_cells({(2, 3): "=1+1"}))) as near, zipfile.ZipFile("z.xlsx", "w") as zeros:
        for name in near.namelist():
            zeros.writestr(name, near.read(name).replace(b"<v />", b"<v>0</v>").replace(b"<v></v>", b"<v>0</v>"))
    return Path("z.xlsx")


ODS_FORMULA = b'<table:table-cell table:formula="of:=1+1"></table:table-cell>'
ODS_ERROR = b'<table:table-cell table:formula="of:=1/0" office:value-type="string" office:string-value="" calcext:value-type="error"><text:p>#DIV/0!</text:p></table:table-cell>'  # noqa: E501


@pytest.mark.parametrize(
    ("write", "warning"),
    [
        (lambda: write_xlsx(with_cells({(2, 3): "=1+1"})), "cell C2: a formula with no stored value"),
        (zeros_for_formulas, "cell C2: a formula with no stored value"),
        (lambda: write_xlsx(with_cells({(2, 3): "#REF!"})), "cell C2: an error such as #REF!"),
        (lambda: write_ods(with_cells({(2, 3): ODS_ERROR})), "cell C2: an error such as #DIV/0!"),
        (lambda: write_ods(with_cells({(2, 3): ODS_FORMULA})), "cell C2: a formula with no stored value"),
    ],
)
def test_a_cell_without_its_value_is_unknown_and_warned_of(write, warning):
    sheet = read(write())
    assert "eggs" not in sheet.descriptions["Atlas"] and len(sheet.warnings) == 1 and warning in sheet.warnings[0]


def test_a_worksheet_that_is_left_out_is_named():
    (warning,) = read(SHAPES["an old copy"]()).warnings
    assert 'worksheet "Part 2" is left out, because it gives "Burnet" another "wingspan"' in warning


def test_rows_with_only_a_name_are_classes_where_names_suffice():
    rows = [*CLEAN[:3], ["Plume"], *CLEAN[3:], ["Garden Tiger"], [], ["Hawk"], ["From the guide"], ["Sizes are in cm."]]
    sheet = read(rows, names_suffice=True)
    assert sheet.descriptions == MEANT | {"Plume": {}, "Garden Tiger": {}, "Hawk": {}}
    assert 'nothing but the name is known of "Plume", "Garden Tiger", "Hawk"' in sheet.warnings[-1]
    assert read(rows).descriptions == MEANT


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "# moths\nAtlas\nTiger, garden\n\nLuna\nPuss\n"),
        ("a.csv", 'moth\nAtlas\n"Tiger, garden"\nLuna\nPuss\n'),
        ("a.csv", "Name\nAtlas\nTiger, garden\nLuna\nPuss\n"),
        ("a.txt", "1\tAtlas\n2\tTiger, garden\n3\tLuna\n4\tPuss\n"),
        ("a.txt", "1. Atlas\n2. Tiger, garden\n3. Luna\n4. Puss\n"),
        ("a.txt", "```text\nAtlas\nTiger, garden\nLuna\nPuss\n```\n"),
        ("a.json", '["Atlas", "Tiger, garden", "Luna", "Puss"]'),
    ],
)
def test_a_list_of_names_in_any_form(name, text):
    assert list(read(typed(name, text), (), names_suffice=True).descriptions) == [
        "Atlas",
        "Tiger, garden",
        "Luna",
        "Puss",
    ]


SPELLINGS = {
    "wingspan": [
        str,
        "{} cm".format,
        lambda x: f"{int(x)} {int(x % 1 * 4)}/4",
        lambda x: str(x).replace(".", ","),
        "~{}".format,
    ],
    "eggs": [int, " {} ".format, "{} eggs".format, "{:.2e}".format],
    "colour": [str, str.upper, "[{}]".format, "['{}']".format],
    "nocturnal": [
        str,
        *({"yes": a, "no": b}.get for a, b in [("✓", "x"), ("x", ""), ("TRUE", "FALSE"), (1, 0), ("Y", "N")]),
    ],
    "flight": [
        each.format for each in ("{0[0]}-{0[1]}", "[{0[0]}, {0[1]}]", "{0[0]} to {0[1]} weeks", "{0[0]} – {0[1]}")
    ],
}
EXTRAS = {
    "item_id": lambda n, name: 100 + 7 * n,
    "link": lambda n, name: f"https://example.org/{name}",
    "latin name": lambda n, name: f"{name}ia major",
    "about": lambda n, name: f"It flies at dusk, mostly near {name}, and rests on bark by day.",
}


def some_spelling(chance):
    """The table as rows, and what it means."""
    rows = [[*HEADER, "flight"], *([*row, (n + 1, 2 * n + 3)] for n, row in enumerate(ROWS))]
    meant = {name: MEANT[name] | {"flight": {"min": low, "max": high}} for name, *_, (low, high) in rows[1:]}
    columns = [[title, *map(chance.choice(SPELLINGS[title]), cells)] for title, *cells in turned(rows)[1:]]
    columns[1][gap := chance.randint(1, 10)] = chance.choice(["", "n/a", "?", -999])
    del meant[NAMES[gap - 1]]["eggs"]
    columns += [
        [t, *(EXTRAS[t](*each) for each in enumerate(NAMES))] for t in chance.sample(list(EXTRAS), chance.randint(0, 4))
    ]
    header, *body = turned([["moth", *NAMES], *chance.sample(columns, len(columns))])
    return [header, *chance.sample(body, len(body))], meant


def some_shape(chance, rows):
    header, *body = rows
    if chance.random() < 0.25:
        return long_form(rows)
    head = [header]
    if chance.random() < 0.4:
        head = [
            ["moth", *("" if n % 2 else f"Group {'ABCDEFGHI'[n]}" for n in range(len(header) - 1))],
            ["", *header[1:]],
        ]
    if chance.random() < 0.4:
        head.append([{"wingspan": "cm", "flight": "weeks"}.get(title, "") for title in header])
    footers = [[name, *(7 if title == "eggs" else "" for title in header[1:])] for name in ("Min", "Max", "Total")]
    rows = [*head, *body, *chance.sample(footers, chance.randint(0, 3))]
    return turned(rows) if chance.random() < 0.3 else rows


@settings(max_examples=150)
@given(st.integers(0, 2**32))
def test_any_mix_of_shapes_and_spellings_gives_the_clean_reading(seed):
    chance = random.Random(seed)
    rows, meant = some_spelling(chance)
    halves = [rows] if chance.random() < 0.8 else [[row[:3] for row in rows], [[row[0], *row[3:]] for row in rows]]
    tables = [[*chance.choice([[], [["Moths"], []]]), *some_shape(chance, half)] for half in halves]
    tables[0] += chance.choice([[], [[], ["Source: a field guide"]]])
    encoding = chance.choice(["utf-8", "utf-8-sig", "utf-16"])
    if len(tables) > 1 or chance.random() < 0.2:
        path = chance.choice([write_xlsx, write_ods])(*tables)
    else:
        path = write_csv("sheet.csv", tables[0], encoding, delimiter=chance.choice(",;\t|"))
    assert read(path, missing=("-999",), encoding=encoding if encoding == "utf-16" else None).descriptions == meant
