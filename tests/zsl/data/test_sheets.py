import unicodedata
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zsl
from tests.helpers import World, prototypes_of, write_csv, write_features
from zsl.data.sheets import grid
from zsl.data.sheets.column import Column, Reading
from zsl.data.sheets.hints import Hints
from zsl.data.sheets.roles import guess_role
from zsl.data.sheets.sheet import read_sheet
from zsl.data.sheets.values import values_of

HEADER = ["class", "length mm", "lowest °C", "flies", "colour"]
ROWS = [
    ["Blue Jay", 250.5, -12.25, "yes", "blue"],
    ["007", 1200, 3, "no", "red"],
    ["NA", 90.75, "", "yes", "red"],
    ["Émeu", 1750, 0, "no", "brown"],
    ["Gull, grey", 430, -2.5, "", "blue"],
    ["Wren", 95, -8, "yes", "brown"],
]
CLEAN = [HEADER, *ROWS]


def changed(change, rows=CLEAN):
    return [[change(cell) for cell in row] for row in rows]


def with_cell(row, column, value):
    rows = [list(each) for each in CLEAN]
    rows[row - 1][column - 1] = value
    return rows


def workbook(*worksheets):
    book = openpyxl.Workbook()
    for rows in worksheets:
        page = book.create_sheet()
        for row in rows:
            page.append([None if cell == "" else cell for cell in row])
    book.save("sheet.XLSX")
    return Path("sheet.XLSX")


def parquet(index):
    frame = pd.DataFrame(changed(lambda cell: None if cell == "" else cell, ROWS), columns=HEADER)
    (frame.set_index("class") if index else frame).to_parquet("sheet.parquet")
    return Path("sheet.parquet")


def text(rows, **dialect):
    return write_csv("sheet.csv", rows, **dialect)


def decimal_comma(cell):
    return str(cell).replace(".", ",")


FORMS = {
    "semicolons and decimal commas": lambda: text(changed(decimal_comma), delimiter=";"),
    "commas and decimal commas": lambda: text(changed(decimal_comma)),
    "tabs": lambda: write_csv("sheet.tsv", CLEAN, delimiter="\t"),
    "byte-order mark": lambda: text(CLEAN, encoding="utf-8-sig"),
    "old Mac line ends": lambda: text(CLEAN, lineterminator="\r"),
    "title": lambda: text([["Birds; all of them", "", "", "", ""], ["Saved", "May"], [], *CLEAN]),
    "title with a comma": lambda: text([["Birds, 2026"], *changed(decimal_comma)], delimiter=";"),
    "empty rows and columns": lambda: text(
        [[], *(["", r[0], "", *r[1:], ""] for r in [*CLEAN[:3], [""] * 5, *CLEAN[3:]])]
    ),
    "rows and columns reversed": lambda: text([row[::-1] for row in [HEADER, *ROWS[::-1]]]),
    "nameless first column": lambda: text(with_cell(1, 1, "")),
    "numbered rows": lambda: text([[number or "", *row] for number, row in enumerate(CLEAN)]),
    "note and total below": lambda: text([*CLEAN, ["Total", 3816, -19], ["From the field guide"]]),
    "header repeated": lambda: text([*CLEAN[:4], HEADER, *CLEAN[4:]]),
    "spaces around cells": lambda: text(changed(lambda cell: f" {cell}\xa0")),
    "other words for yes and no": lambda: text(changed(lambda c: {"yes": "TRUE", "no": 0, "red": "Red"}.get(c, c))),
    "words for unknown": lambda: text(changed(lambda cell: "n/a" if cell == "" else cell)),
    "thousands separators": lambda: text(changed(lambda c: {1200: "1,200", 1750: "1 750"}.get(c, c))),
    "units": lambda: text([HEADER, *([r[0], f"{r[1]} mm", *r[2:]] for r in ROWS)]),
    "another scale and zero": lambda: text([HEADER, *([r[0], r[1] / 1000 - 7, *r[2:]] for r in ROWS)]),
    "typographic minus": lambda: text(changed(lambda cell: str(cell).replace("-", "−"))),
    "xlsx": lambda: workbook([["Read me"], ["Version", 2]], [["Birds"], [], *CLEAN]),
    "parquet": lambda: parquet(index=False),
    "parquet with an index": lambda: parquet(index=True),
}


@pytest.fixture(scope="module")
def birds(tmp_path_factory):
    """Labels as folders might be named; Wren has no photos."""
    labels = np.repeat(["blue_jay", "007", "NA", unicodedata.normalize("NFD", "ÉMEU"), "gull,  grey"], 6)
    features = np.random.default_rng(0).normal(size=(30, 8)) + np.eye(5, 8).repeat(6, axis=0) * 3
    return write_features(tmp_path_factory.mktemp("birds") / "birds.parquet", map(str, range(30)), labels, features)


@pytest.fixture(scope="module")
def clean(birds):
    sheet = write_csv(birds.with_name("clean.csv"), CLEAN)
    return prototypes_of(zsl.train(birds, attributes=sheet, workspace=birds.with_name("workspace")))


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_prototypes_of_the_clean_sheet(form, birds, clean):
    names, prototypes = prototypes_of(zsl.train(birds, attributes=FORMS[form]()))
    assert names == clean[0] and set(names) == {row[0] for row in ROWS}
    np.testing.assert_allclose(prototypes, clean[1], atol=1e-3)


def test_the_clean_sheet_is_read_as_meant():
    sheet = read_sheet(text(with_cell(2, 5, "Blue / white")))
    assert list(sheet.kinds.values()) == ["number", "number", "yes/no", "category"]
    assert list(sheet.descriptions["Blue Jay"].values()) == [250.5, -12.25, 1, ["blue", "white"]]
    assert "lowest °C" not in sheet.descriptions["NA"] and sheet.descriptions["Émeu"]["lowest °C"] == 0


@given(st.lists(st.floats(-1e9, 1e9).map(lambda x: f"{x:,.2f}"), min_size=1, max_size=5), st.booleans())
def test_numbers_survive_either_convention(numbers, german):
    typed = [number.translate(str.maketrans(",.", ".,")) if german else number for number in numbers]
    sheet = read_sheet(text([["class", "a"], *([f"c{i}", n] for i, n in enumerate(typed))], delimiter=";"))
    assert [each["a"] for each in sheet.descriptions.values()] == [float(n.replace(",", "")) for n in numbers]


FAULTS = {
    'row 8: "blue_jay" is already in row 2': lambda: text([*CLEAN, ["blue_jay", *ROWS[0][1:]]]),
    'row 2: no label is named "Blue Jai". The label "blue_jay" has no row': lambda: text(with_cell(2, 1, "Blue Jai")),
    'has no row for the label "007"': lambda: text(CLEAN[:2] + CLEAN[3:]),
    'row 3, column "length mm": "long" is not a number': lambda: text(with_cell(3, 2, "long")),
    'row 3, column "length mm": "12 cm" is unlike this column': lambda: text(with_cell(3, 2, "12 cm")),
    'row 3, column "length mm": "inf" is not a number': lambda: text(with_cell(3, 2, "inf")),
    "line 1: the text is not UTF-8": lambda: text(CLEAN, encoding="cp1252"),
    "the text is not UTF-8": lambda: text(CLEAN, encoding="utf-16"),
    'row 1: two columns are named "Flies"': lambda: text(with_cell(1, 5, "Flies")),
    "row 2: column 3 has a value but no name": lambda: text(with_cell(1, 3, "")),
    "row 4: the class has no name": lambda: text(with_cell(4, 1, "")),
    "row 1: the table starts with values": lambda: text([row[:4] for row in ROWS]),
    '"1.250" may mean 1.25 or 1250': lambda: text([["c", "a"], ["NA", "1.250"], ["007", 3]], delimiter=";"),
    "holds no table": lambda: text([HEADER]),
    "no such file": lambda: Path("nowhere.csv"),
    "cannot be read": lambda: text(CLEAN).rename("sheet.xlsx"),
    "Save the sheet as xlsx": lambda: text(CLEAN).rename("sheet.ods"),
    "more than 10,000 columns": lambda: text([range(grid.MAX_COLUMNS + 1)]),
    "more than 100,000 rows": lambda: text([["a", 1]] * (grid.MAX_ROWS + 1)),
}


@pytest.mark.parametrize("message", FAULTS)
def test_each_fault_is_named_with_its_place(message, birds):
    sheet = FAULTS[message]()
    with pytest.raises(zsl.ZslError) as error:
        zsl.check(birds, attributes=sheet)
    assert str(error.value).startswith(str(sheet)) and message in str(error.value)


def test_an_open_quotation_mark_does_not_swallow_classes():
    Path("sheet.csv").write_text('class,size,colour\nA,1,red\nB,2,"blue\nC,3,red\nD,4,red\n')
    with pytest.raises(zsl.ZslError, match="row 3: a quotation mark"):
        read_sheet(Path("sheet.csv"))


def test_classes_that_the_attributes_cannot_tell_apart_are_warned_of(birds):
    (warning,) = zsl.check(birds, attributes=text([*CLEAN, ["Twin", *ROWS[-1][1:]]]))["warnings"]
    assert 'cannot tell "Twin", "Wren" apart' in warning


def test_a_column_of_free_text_is_left_out(world):
    rows = [[*row, f"notes {number}"] for number, row in enumerate(world.rows())]
    result = zsl.check(world.table, attributes=text(rows))
    assert [column["kind"] for column in result["columns"]] == ["number"] * 6 + ["ignored"]
    assert '"notes 0" is left out' in result["warnings"][0]


def test_an_empty_cell_is_not_zero(tmp_path):
    world = World(tmp_path, n_class=12)
    values = {"Empty": "", "Zero": 0, "Middling": np.median(world.attributes[:, 0])}
    sheet = text([*world.rows(), *([name, value, 50, 50, 50, 50, 50] for name, value in values.items())])
    near = zsl.train(**world.options(attributes=sheet)).prototypes(near="Empty", unseen=True).to_pydict()
    assert near["class_name"] == ["Middling", "Zero"] and near["distance"][1] > 3 * near["distance"][0]


def test_cubs_sheet_divided_by_100_gives_the_same_prototypes(cub):
    (pd.read_csv(cub / "attributes.csv", index_col=0) / 100).to_csv("shares.csv")
    photos = pd.read_parquet(cub / "dinov2-small.parquet")[:1500:4]
    ours, theirs = (
        prototypes_of(zsl.train(photos, attributes=sheet))[1] for sheet in ("shares.csv", cub / "attributes.csv")
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


@given(
    st.lists(st.from_regex(r"-?[01]{1,4}(\.[05]{2,3})?", fullmatch=True) | st.floats(-9, 9), min_size=1, max_size=4),
    st.sampled_from(["number", "yes/no", "category"]),
    st.sampled_from([".", ","]),
)
def test_the_shortcut_for_plain_numbers_reads_what_the_long_way_does(cells, kind, mark):
    quick, slow = (Column("size", dict(enumerate(cells)), str) for _ in range(2))
    vars(slow)["is_plain"] = False
    assert (guess_role(quick, 9), quick.decimal_marks) == (guess_role(slow, 9), slow.decimal_marks)
    assert not any(quick.units + slow.units) and quick.unknown_cells(["1"]) == slow.unknown_cells(["1"])
    assert values_of(quick, Reading(kind), mark) == values_of(slow, Reading(kind), mark)


def test_prose_and_spoken_names_are_no_attributes():
    about = "It lives near water, and is seldom seen before dusk."
    rows = [[*HEADER, "about", "called"], *([*row, about, f"the {row[0]}"] for row in ROWS)]
    sheet = read_sheet(text(rows), hints=Hints(roles=(("Called", "name"),)))
    assert list(sheet.kinds) == HEADER[1:]
    assert sheet.prose["Wren"] == {"about": about} and sheet.spoken_names["Wren"] == "the Wren"


@pytest.mark.parametrize("header", ["", "Class\n"])
def test_a_plain_list_of_names_suffices_only_when_asked(header):
    Path("names.txt").write_text(f"{header}Blue Jay\nGull, grey\n\nWren\n")
    sheet = read_sheet(Path("names.txt"), names_suffice=True)
    assert sheet.kinds == {} and sheet.descriptions == {"Blue Jay": {}, "Gull, grey": {}, "Wren": {}}
    with pytest.raises(zsl.ZslError, match="holds no table"):
        read_sheet(Path("names.txt"))
