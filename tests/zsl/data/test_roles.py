"""What cells and columns are taken for, and how the user corrects that."""

import json
from pathlib import Path

import numpy as np
import pytest

import zsl
from flows import display
from tests.helpers import ROOT, write_csv, write_features
from tests.zsl.data.tables import CLEAN, HEADER, MEANT, NAMES, ROWS, SEEN, read, with_column
from zsl.data.catalogue import Catalogue
from zsl.data.later_sheet import read_later_sheet
from zsl.data.sheets import attributes
from zsl.data.sheets.cells.numbers import read_number, read_range
from zsl.options import SheetOptions

NUMBERS = {
    "1 1/2": (1.5, ""), "1½": (1.5, ""), "-1-3/4": (-1.75, ""), '3/8"': (0.375, "in"), "12 Inches": (12, "in"),
    "5'11\"": (71, "in"), "5 ft 3 in": (63, "in"), "1 lb 4 oz": (20, "oz"), "approx. 12 metres": (12, "m"),
    "~12": (12, ""), "12 ± 2 cm": (12, "cm"), "12 cm (4.7 in)": (12, "cm"), "12*": (12, ""), "12[3]": (12, ""),
    "(12.50)": (-12.5, ""), "12-": (-12, ""), "USD 1,200.50": (1200.5, "$"), "4 legs": (4, "leg"), "3 m²": (3, "m2"),
    "–5 °C": (-5, "°c"), "1.5E-3": (0.0015, ""), "١٢": (12, ""), "38/40": None, "10³": None, "1/0": None,
    "2 x 3": None, "1.2.3": None, "10-12": None, "1e999": None,
}  # fmt: skip
RANGES = {
    "10-12": (10, 12), "10 – 12": (10, 12), "[2, 4]": (2, 4), "[2,4]": (2, 4), "(2.5; 4] cm": (2.5, 4),
    "3 to 5 cm": (3, 5), "between 3 and 5": (3, 5), "-5--2": (-5, -2), "-5 to 3": (-5, 3), "$10-$20": (10, 20),
    "1/2-3/4": (0.5, 0.75), "1 1/2 - 2": (1.5, 2), "3..5": (3, 5), "<5": (None, 5), "up to 5 kg": (None, 5),
    "10+": (10, None), "≥ 10": (10, None), "12-10": None, "2020-01": None, "01-12": None, "[2, 4, 6]": None,
    "2020-01-02": None, "3 kg - 5 m": None,
}  # fmt: skip


def test_numbers_and_ranges_as_people_type_them():
    assert {cell: (n := read_number(cell)) and (n.readings["."], n.unit) for cell in NUMBERS} == NUMBERS
    assert {c: (r := read_range(c)) and tuple(end and end.readings["."] for end in r) for c in RANGES} == RANGES


SENTENCE = "It flies at dusk, mostly near {}, and rests on bark by day."
LATIN = [f"{name}ia major" for name in NAMES]
# The title, the cells, the role, and the values of the first classes.
COLUMNS = [
    ("size", ["10-12", "9", "<5"], "range", [{"min": 10, "max": 12}, {"min": 9, "max": 9}, {"max": 5}]),
    ("size", ["1,5-2,5 cm", "2-3 cm"], "range", [{"min": 1.5, "max": 2.5}]),
    ("cover", ["10-20%", "5%"], "range", [{"min": 0.1, "max": 0.2}]),
    ("mass", ["500 g", "1.2 kg", "250 grams"], "number", [500, 1200, 250]),
    ("size (mm)", ["12", "14 mm", "15"], "number", [12, 14]),
    ("legs", ["4 legs", "1 leg"], "number", [4, 1]),
    ("salt", ["10 mg/100 g", "2.5 mg/100g"], "number", [10, 2.5]),
    ("area", ["10 square metres", "1 5/12 square metres"], "number", [10, 17 / 12]),
    ("size", ["2 to 3 feet", "6 to 12 inches"], "range", [{"min": 2, "max": 3}, {"min": 0.5, "max": 1}]),
    ("shade", ["Red.", "<b>red</b>", "blue", '"'], "category", [["red"], ["red"], ["blue"], ["blue"]]),
    ("power", ["5V", "12V"], "number", [5, 12]),
    ("number of spots", [str(3 * n + 2) for n in range(10)], "number", [2, 5]),
    ("ID", ["1.5", "2.25"], "number", [1.5, 2.25]),
    ("drive", ["2WD", "4WD", "AWD"], "category", [["2wd"], ["4wd"], ["awd"]]),
    ("drive", ["2WD", "4WD"], "category", [["2wd"]]),
    ("radio", ["4G", "5G", "LTE"], "category", [["4g"]]),
    ("grade", ["1 low", "2 high"], "category", [["1 low"]]),
    ("family_id", ["7", "12", "30"], "category", [["7"]]),
    ("mood", ["Aloof/Wary", "Calm"], "category", [["aloof/wary"]]),
    ("sex", ["F", "F", "M"], "category", [["f"]]),
    ("chromosome", ["X", "Y"], "category", [["x"]]),
    ("shade", ["red (dark, matt)", "blue"], "category", [["red (dark, matt)"]]),
    ("family name", ["Arctiidae", "Saturniidae"], "category", [["arctiidae"]]),
    ("food", ["oak/birch", "oak"], "list", [["birch", "oak"]]),
    ("food", ["['oak', \"ash, dried\"]", "[]", "[oak]"], "list", [["ash, dried", "oak"], [], ["oak"]]),
    ("food", ["{oak,ash}", "oak | ash", "oak\nash", "oak, and ash"], "list", [["ash", "oak"]] * 4),
    ("months", ["[2, 4]", "[2, 4, 6]"], "list", [["2", "4"]]),
    ("notes", [f"oak, ash, {name}" for name in NAMES], "list", [["ash", "atlas", "oak"]]),
    ("hairy", ["✓", "x"], "yes/no", [1, 0]),
    ("hairy", ["✔️", "✗"], "yes/no", [1, 0]),
    ("hairy", ["x", "no"], "yes/no", [1, 0]),
    ("hairy", ["x", "", "-", "?"], "yes/no", [1, 0, 0, None]),
    ("hairy", ["yes", ""], "yes/no", [1, None]),
    ("hairy", ["+", "-"], "yes/no", [1, 0]),
    ("hairy", ["WAHR", "FALSCH"], "yes/no", [1, 0]),
    ("hairy", ["1.0", "0.0"], "yes/no", [1, 0]),
    ("habits", [SENTENCE.format(name) for name in NAMES], "text", []),
    ("habits", [f"{name} has large furry wings" for name in NAMES], "text", []),
    ("习性", [f"它在黄昏时飞行，白天停在{name}的树皮上休息。" for name in NAMES], "text", []),  # noqa: RUF001
    ("comments", ["rare", "ask Sam", *[""] * 8], "text", []),
    ("itemId", [str(907 - 13 * n) for n in range(10)], "ignored", []),
    ("SKU", [f"A-{n}" for n in range(10)], "ignored", []),
    ("bar", [f"40063813{n:05}" for n in range(10)], "ignored", []),
    ("page", ["https://example.org/a,b/c", "www.example.org/moths"], "ignored", []),
    ("picture", ["a.jpg", "b.JPG"], "ignored", []),
    ("folder", ["/data/moths/a", "C:\\moths\\b"], "ignored", []),
    ("sum", ["=B2*2", "=B3*2"], "ignored", []),
    ("checked", ["2024-05-01", "1.6.2024"], "ignored", []),
    ("Latin", LATIN, "ignored", []),
    ("vector", [f"[0.{n}1, 0.{n}2, 0.{n}3]" for n in range(10)], "ignored", []),
    ("spare", ["", "n/a"], "ignored", []),
]  # fmt: skip


@pytest.mark.parametrize(("title", "cells", "role", "values"), COLUMNS, ids=[each[1][0][:20] for each in COLUMNS])
def test_each_column_gets_the_role_that_a_person_would_give(title, cells, role, values):
    sheet = read(with_column(title, cells))
    assert sheet.readings[title].role == role and sheet.readings[title].reason
    assert [each.get(title) for each in sheet.descriptions.values()][: len(values)] == values
    assert {name: {t: each[t] for t in HEADER[1:]} for name, each in sheet.descriptions.items()} == MEANT
    assert (title in sheet.kinds) == bool(values) and bool(sheet.prose) == (role == "text")


def test_a_lone_cross_is_no_where_other_columns_pair_it_with_a_tick():
    rows = [[*row, "x" if index else "swims"] for index, row in enumerate(with_column("hairy", ["✓", "x"]))]
    assert {each["swims"] for each in read(rows).descriptions.values()} == {0}


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["-999", "3", "4"], 'is learnt as a value. If it means "not known", give --missing -999'),
        (["-1", "3", "4"], "--missing -1"),
        (["-9999", "-3", "4"], "--missing -9999"),
        (["999", "3", "4"], "--missing 999"),
        (["-1", "-3", "4"], None),
        (["-1", "1"], None),
        (["999", "499", "1299"], None),
        ([str(n) for n in range(1, 11)], '--column "odd=ignored"'),
        (["2 x 3", "2 x 4", "3 x 4", "3 x 5", "4 x 6"], '--column "odd=number"'),
        (["1,2", "2,3", "1"], '--column "odd=list"'),
        (["255;0;0", "0;255;9"], "several numbers, each taken as a category"),
        (["yes", "x"], "where x is no"),
        (["#REF!", "3", "4"], 'row 2, column "odd": the error #REF! is read as not known'),
        (LATIN, "a second name may have the role name"),
    ],
)  # fmt: skip
def test_a_doubtful_guess_is_warned_of(cells, warning):
    warnings = read(with_column("odd", cells)).warnings
    assert len(warnings) == bool(warning) and all(warning in each for each in warnings)


def test_a_declared_code_is_unknown_in_any_spelling():
    sheet = read(with_column("depth", ["-999", "-999.0", "n.k.", "-999 cm", "4 cm"]), missing=("-999", "N.K."))
    assert [each.get("depth") for each in sheet.descriptions.values()][:5] == [None] * 4 + [4] and not sheet.warnings


@pytest.fixture(scope="module")
def moths(tmp_path_factory):
    labels = np.repeat(SEEN, 3)
    features = np.random.default_rng(0).normal(size=(len(labels), 8)) + 3 * np.eye(8).repeat(3, axis=0)
    return write_features(tmp_path_factory.mktemp("moths") / "moths.parquet", map(str, range(24)), labels, features)


def test_check_shows_every_role_and_takes_corrections(moths):
    sheet = write_csv(
        "sheet.csv",
        [
            [*a, b[-1]]
            for a, b in zip(with_column("latin", LATIN), with_column("food", ["oak, elm", "oak"]), strict=True)
        ],
    )
    columns = zsl.check(moths, attributes=sheet, column={"Eggs": "category", "wingspan": "range", "colour": "text"})[
        "columns"
    ]
    assert [(each["name"], each["kind"], each["role"]) for each in columns] == [
        ("eggs", "category", "category"),
        ("food", "category", "list"),
        ("nocturnal", "yes/no", "yes/no"),
        ("wingspan", "range", "range"),
        ("colour", "text", "text"),
        ("latin", "ignored", "ignored"),
    ]
    assert columns[0]["reason"] == "you said so" and "role name" in columns[-1]["reason"]
    assert columns[3]["values"] == "3.25 to 24.5" and columns[-1]["values"] == "Atlasia major"


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"egs": "number"}, 'no column "egs" to take the role number. Did you mean "eggs"'),
        ({"eggs": "numeric"}, "`column` cannot be 'eggs=numeric'"),
        ({"colour": "number"}, 'row 2, column "colour": "brown" is not a number'),
        ({"moth": "ignored"}, 'column "moth" names the classes'),
        ({"colour": "name", "eggs": "name"}, "two columns the role name"),
        (dict.fromkeys(HEADER[1:], "ignored"), 'has no attribute column: "wingspan" is ignored'),
    ],
)
def test_a_faulty_correction_is_named(moths, column, message):
    with pytest.raises(zsl.ZslError, match=message):
        zsl.check(moths, attributes=write_csv("sheet.csv", CLEAN), column=column)


def test_the_user_can_say_which_column_names_the_classes():
    assert list(read(with_column("latin", LATIN), (), roles=(("latin", "class"),)).descriptions) == LATIN


def test_too_many_categories_are_refused_before_they_fill_the_memory(monkeypatch):
    monkeypatch.setattr(attributes, "MAX_VALUES", 100)
    with pytest.raises(zsl.ZslError, match='column "latin" has 10 categories'):
        attributes.list_attributes(read(with_column("latin", LATIN), roles=(("latin", "category"),)))


def test_a_run_reads_later_sheets_with_its_own_roles_and_codes(moths, caplog):
    extra = [
        ["hairy", "size", "mood", "habits"],
        *([["✓", "x"][n % 2], f"{n}-{2 * n + 3} cm", ["a/b", "c", "d"][n % 3], SENTENCE.format(n)] for n in range(10)),
    ]
    rows = [[*row, *more] for row, more in zip(CLEAN, extra, strict=True)]
    sheet = write_csv("sheet.csv", rows, "utf-16")
    model = zsl.train(moths, attributes=sheet, column={"eggs": "category"}, missing=-999, encoding="utf-16")
    settings = json.loads((model.run_dir / "run.json").read_text())["settings"]
    assert [settings[name] for name in ("column", "missing", "encoding")] == [["eggs=category"], ["-999"], "utf-16"]

    later = write_csv("later.csv", [rows[0], ["Plume", -999, 80, "red", "no", "x", "4 cm", "c/d", "Shy."]])
    added = model.add(attributes=later)
    assert added._loaded.labelled.entries[0].rows[0].description == {
        "eggs": ["80"], "colour": ["red"], "nocturnal": 0, "hairy": 0, "size": {"min": 4, "max": 4}, "mood": ["c", "d"]
    }  # fmt: skip
    stored = {row["class_name"]: row["prototype"] for row in added.prototypes().to_pylist()}
    np.testing.assert_allclose(model.embed(later)["embedding"][0].as_py(), stored["Plume"], atol=1e-5)
    assert "later.csv" not in caplog.text and added.classify(moths, explain=True).num_rows
    with pytest.raises(zsl.ZslError, match="has all of this already"):
        added.add(attributes=sheet, encoding="utf-16")
    with pytest.raises(zsl.ZslError, match='"eggs" was trained on as category'):
        added.add(attributes=later, column={"eggs": "number"})


def later(rows, trained, names_suffice=False):
    return read_later_sheet(write_csv("later.csv", rows), trained, [], SheetOptions(), names_suffice)


def test_a_later_sheet_keeps_to_the_row_of_units():
    sheet = read([HEADER, ["", "cm", "", "", ""], *ROWS])
    trained = Catalogue.of(NAMES, sheet)
    assert later([HEADER[:2], ["Plume", "3 cm"]], trained).descriptions == {"Plume": {"wingspan": 3}}
    assert later([["", "Plume"], ["eggs", 9], ["colour", "red"]], trained).descriptions == {
        "Plume": {"eggs": 9, "colour": ["red"]}
    }
    with pytest.raises(zsl.ZslError, match='the header gives the unit "mm"'):
        later([HEADER[:2], ["", "mm"], ["Plume", 30]], trained)


def test_a_run_of_the_first_release_reads_later_sheets_as_it_did():
    levels = [("food", "[oak"), ("food", "elm]"), ("size", "10-12"), ("state", "missing")]
    old = [attributes.Attribute(column, "category", level) for column, level in levels]
    old.append(attributes.Attribute("hairy", "yes/no"))
    trained = Catalogue({}, old, {each.column: {"role": each.kind, "is_literal": True} for each in old})
    rows = [
        ["moth", "food", "size", "state", "hairy"],
        ["A", "[oak, elm]", "10-12", "missing", "x"],
        ["B", "", "", "", "✓"],
    ]
    assert later(rows, trained).descriptions == {
        "A": {"food": ["[oak", "elm]"], "size": ["10-12"], "state": ["missing"], "hairy": 1},
        "B": {"hairy": 1},
    }


def test_a_later_sheet_needs_no_trained_column_where_names_suffice():
    rows = [["name", "about"], ["Plume", SENTENCE], ["Hawk"]]
    sheet = later(rows, Catalogue.of(NAMES, None), names_suffice=True)
    assert sheet.descriptions == {"Plume": {}, "Hawk": {}} and sheet.prose == {"Plume": {"about": SENTENCE}}


@pytest.mark.parametrize(
    ("name", "others"),
    [("dogs", {"description": "text", "temperament": "list"}), ("grocery", {"description": "text"})],
)
def test_the_roles_in_two_published_sheets(name, others):
    if not (folder := Path(ROOT.parent, "shared/data", name)).exists():
        pytest.skip(f"needs ../shared/data/{name}")
    result = zsl.check(folder / "features.parquet", attributes=folder / "sheet.csv")
    words = ("category", "group", "country", "department", "kind", "maker")
    for column in result["columns"]:
        assert column["role"] == others.get(column["name"], "category" if column["name"].endswith(words) else "number")
    assert len(result["columns"]) > 7 and all("cannot tell" in warning for warning in result["warnings"])


def test_the_command_prints_each_role_with_its_reason(moths, capsys):
    display.check(zsl.check(moths, attributes=write_csv("sheet.csv", with_column("item_id", range(10, 20)))))
    printed = " ".join(capsys.readouterr().out.split())
    assert "item_id ignored 10 0 it only numbers the rows" in printed and "4 attribute columns" in printed


@pytest.mark.parametrize(("title", "n_warning"), [("Scientific name", 0), ("scientificName", 0), ("also called", 1)])
def test_scientific_names_are_kept_for_packages_and_not_said_to_be_left_out(title, n_warning):
    sheet = read(with_column(title, [f"{name}us major" for name in NAMES]))
    assert title not in sheet.kinds and sheet.cells["Goat"][title] == "Goatus major"
    assert len(sheet.warnings) == n_warning
