"""What a class is called, in checklists, shops' exports and lists without a header."""

import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import zsl
from tests.helpers import cli, cli_json, prototypes_of, write_csv, write_tiny_vlm
from tests.zsl.data.tables import read, turned
from zsl.data.catalogue import Catalogue
from zsl.data.codes import are_codes
from zsl.data.later_sheet import read_later_sheet
from zsl.options import SheetOptions

ENGLISH = ["Barn Owl", "Grey Heron", "Mute Swan", "Common Swift", "Rook"]
LATIN = ["Tyto alba", "Ardea cinerea", "Cygnus olor", "Apus apus", "Corvus frugilegus"]
CODES = ["brnowl", "graher1", "mutswa", "comswi", "rookxx1"]
GERMAN = ["Schleiereule", "Graureiher", "Höckerschwan", "Mauersegler", "Saatkrähe"]
CHINESE = ["仓鸮", "苍鹭", "疣鼻天鹅", "雨燕", "秃鼻乌鸦"]
UUIDS = [f"{letter * 8}-abcd-4def-8123-0123456789ab" for letter in "abcde"]
HABITS = ["night", "day", "day", "day", "day"]
# The cells of a column, and titles that it may have.
KEYS = [
    (CODES, ["SPECIES_CODE", "eBird", "code"]),
    (["BNOW", "GRHE", "MUSW", "COSW", "ROOK"], ["Code4", "alpha", "banding"]),
    (["7350", "1220", "1520", "7950", "15630"], ["id", "EURING no"]),
    (UUIDS, ["uuid", "taxonConceptID"]),
    (LATIN, ["SCI_NAME", "species", "IOC 14.1", "scientificName"]),
    (CHINESE, ["中文名", "Chinese", "zh"]),
    (GERMAN, ["German", "name_de", "Deutscher Name"]),
]
ENGLISH_TITLES = ["PRIMARY_COM_NAME", "COMMONNAME", "English", "name_en", "vernacularName", "bird", "Title"]


def said(sheet):
    """The name that the text model is given for each class."""
    return {name: texts[0] for name, texts in Catalogue.of(sheet.descriptions, sheet).texts("{}").items()}


def lines(text, classes=(), name="list.txt"):
    Path(name).write_text(text)
    return read(Path(name), classes, names_suffice=True)


@pytest.mark.parametrize("has_photos", [True, False])
def test_the_everyday_names_are_found_in_any_order_and_under_any_titles(has_photos):
    for seed in range(60):
        chance = random.Random(seed)
        keys = chance.sample(KEYS, chance.randint(1, 3))
        columns = [[chance.choice(titles), *cells] for cells, titles in keys]
        columns += [[chance.choice(ENGLISH_TITLES), *ENGLISH], ["active", *HABITS]]
        rows = turned(chance.sample(columns, len(columns)))
        sheet = read(rows, keys[0][0][1:] if has_photos else (), names_suffice=True)
        assert list(said(sheet).values()) == ENGLISH, rows[0]
        assert not has_photos or list(sheet.descriptions) == keys[0][0]
        assert [title for title, kind in sheet.kinds.items() if kind == "category"] == ["active"], rows[0]


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({"bird": ENGLISH, "also called": GERMAN, "taxon": LATIN}, ENGLISH),
        ({"Name": GERMAN, "Englisch": ENGLISH}, ENGLISH),
        ({"species": LATIN, "authority": GERMAN, "beak": ["hooked", "dagger", "flat", "tiny", "stout"]}, LATIN),
        ({"code": CODES, "x": LATIN}, LATIN),
        ({"code": CODES, "English": [*ENGLISH[:4], ""]}, [*ENGLISH[:4], ""]),
        ({"code": ["owl", "hrn", "swn", "swft", "rk"], "active": HABITS}, [""] * 5),
    ],
)
def test_only_better_names_take_the_place_of_a_classs_own(columns, names):
    rows = turned([[title, *cells] for title, cells in columns.items()])
    assert list(said(read(rows, (), names_suffice=True)).values()) == names


def test_a_role_that_the_user_or_the_training_gave_is_kept():
    rows = turned([["code", *CODES], ["latin", *LATIN], ["English", *ENGLISH], ["active", *HABITS]])
    assert list(said(read(rows, CODES, roles=(("latin", "name"),))).values()) == LATIN
    trained = Catalogue.of(CODES, read(rows, CODES))
    new = write_csv("new.csv", [rows[0], ["eurjay1", "Garrulus glandarius", "Jay", "day"], ["y00478", "", "", "day"]])
    assert read_later_sheet(new, trained, [], SheetOptions(), True).spoken_names == {"eurjay1": "Jay", "y00478": ""}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("K210-A, K211-B", True), ("AB-1001, CD-1002, EF-77", True), ("SKU-10, SKU-11, sku 1b", True),
        ("TSH-RED-M, MUG-WHT-S", True), ("Stock item 1, Stock item 2", True), ("n02085620, n02085782", True),
        (", ".join(UUIDS), True), (", ".join(CODES), True), ("BNOW, GRHE, MUSW, COSW", True),
        ("Bolt M6, Nut M6", False), ("speed limit 30, speed limit 50", False), ("bear, deer, wolf, lynx", False),
        ("CAT, DOG, COW, PIG", False), ("Wren", False), ("001.ROOK, 002.OWL", False), ("A340-300, Spitfire", False),
        ("उल्लू, हंस, कौआ", False), ("นกฮูก, หงส์", False), ("ஆந்தை, காகம்", False), ("بُومَة, غُرَاب", False),
        ("可乐330ml, 雪碧500ml", False),
    ],
)  # fmt: skip
def test_codes_are_told_from_names(names, expected):
    assert are_codes(names.split(", ")) == expected


@pytest.mark.parametrize("cells", [GERMAN, LATIN, CHINESE, [*LATIN[:4], ""]], ids=lambda cells: cells[-1])
def test_a_second_name_in_a_small_sheet_is_no_category(cells):
    sheet = read(
        turned([["bird", *ENGLISH], ["x", *cells], ["colour", "Red", "Grey", "White", "Brown", "Black"]]), ENGLISH
    )
    assert sheet.kinds == {"colour": "category"} and "second name" in sheet.warnings[0]


@pytest.mark.parametrize("cells", [("[1, 4]", "[5]"), ("(1, 4)", "(5)"), ("(1, 4)", "(5,)"), ("1-4", "[5]")], ids=str)
def test_one_value_among_ranges_is_a_range(cells):
    sheet = read([["bird", "eggs"], *zip(ENGLISH, [*cells, cells[0]], strict=False)], ENGLISH)
    assert [each["eggs"] for each in sheet.descriptions.values()][:2] == [{"min": 1, "max": 4}, {"min": 5, "max": 5}]


@pytest.mark.parametrize(
    ("columns", "gap"),
    [
        ([UUIDS, ["", "aves", "aves", "aves", "aves"], [name.split()[0].lower() for name in LATIN], ENGLISH], ";"),
        ([CODES, ENGLISH], ","),
        ([ENGLISH, LATIN], "\t"),
        ([[f"n0155{number}993" for number in range(5)], ENGLISH], " "),
        ([["0", "1", "2", "3", "4"], ENGLISH], " "),
    ],
)
def test_a_table_without_a_header_loses_no_row(columns, gap):
    text = "\n".join(map(gap.join, turned(columns)))
    assert list(said(lines(text)).values()) == ENGLISH
    assert said(lines(text, columns[0][1:])) == dict(zip(columns[0], ENGLISH, strict=True))


@pytest.mark.parametrize("second", [GERMAN, ["35", "90", "150", "17", "45"]])
def test_a_first_row_that_may_be_a_class_is_refused_until_the_user_says(second):
    rows = turned([ENGLISH, second])
    with pytest.raises(zsl.ZslError, match=r'row 1: the table starts with values.*"Barn Owl=class"'):
        read(rows, (), names_suffice=True)
    assert list(read(rows, (), names_suffice=True, roles=(("Barn Owl", "class"),)).descriptions) == ENGLISH[1:]


def test_a_header_without_evidence_is_warned_of():
    assert "row 1 is taken as the header" in lines("Owl,Eule\nSwan,Schwan\nRook,Krähe", name="a.csv").warnings[0]
    assert '"owl" is taken as the header' in lines("owl\nSwan\nRook\nSwift").warnings[0]
    assert not lines("Common name\nSwan\nRook\nSwift").warnings


SHOP = """Handle,Title,Vendor,Option1 Name,Option1 Value,Variant SKU,Variant Price,Image Src
mug,Tall Mug,Acme,Size,small,M-1,5.50,https://example.org/a.jpg
mug,,,,large,M-2,7.50,https://example.org/b.jpg
mug,,,,,,,https://example.org/c.jpg
copy-of-mug,Straw Hat,Acme,Size,small,H-1,15.00,https://example.org/d.jpg
cap-2,Wool Cap,Bolt,Size,large,C-1,9.00,https://example.org/e.jpg
"""
SHOP_WITH_PARENTS = """ID,Type,SKU,Name,Parent,Option1 Value,Variant Price
20,variable,MUG,Tall Mug,,"small, large",
30,simple,HAT,Straw Hat,,small,15
21,variation,M-1,Tall Mug - small,id:20,small,5.5
22,variation,M-2,Tall Mug - large,MUG,large,7.5
40,simple,CAP,Wool Cap,,large,9
"""


@pytest.mark.parametrize(
    ("text", "classes"),
    [(SHOP, []), (SHOP, ["Tall Mug"]), (SHOP, ["mug", "cap-2"]), (SHOP_WITH_PARENTS, []), (SHOP_WITH_PARENTS, ["MUG"])],
    ids=range(5),
)
def test_a_shops_export_gives_one_class_for_each_product(text, classes):
    sheet = lines(text, classes, "shop.csv")
    assert list(said(sheet).values()) == ["Tall Mug", "Straw Hat", "Wool Cap"] and {*classes} <= {*sheet.descriptions}
    mug = next(iter(sheet.descriptions.values()))
    assert mug["Option1 Value"] == ["large", "small"] and mug["Variant Price"] == {"min": 5.5, "max": 7.5}
    assert not {"Handle", "Variant SKU", "SKU", "ID"} & set(sheet.kinds)


def test_the_order_of_a_shops_columns_makes_no_difference():
    rows = [line.split(",")[::-1] for line in SHOP.splitlines()]
    assert read(rows, (), names_suffice=True).descriptions == lines(SHOP, name="shop.csv").descriptions


def test_variants_with_photos_of_their_own_are_classes():
    sheet = lines(SHOP, ["M-1", "M-2", "C-1"], "shop.csv")
    assert said(sheet) == {"M-1": "Tall Mug", "M-2": "Tall Mug", "H-1": "Straw Hat", "C-1": "Wool Cap"}
    assert sheet.descriptions["M-2"]["Vendor"] == ["acme"] and sheet.descriptions["M-2"]["Option1 Value"] == ["large"]


def test_a_class_without_a_second_name_is_no_variant():
    rows = turned([["bird", *ENGLISH[:3]], ["nest id", 7, 7, 9], ["local name", "Billy", "", "Cob"]])
    assert list(read(rows, (), names_suffice=True).descriptions) == ENGLISH[:3]


def test_a_forgotten_name_is_no_variant():
    with pytest.raises(zsl.ZslError, match="row 3: the class has no name"):
        read([["order", "name", "size"], ["Owls", "Barn Owl", 3], ["Owls", "", 4], ["Crows", "Rook", 5]], ["Rook"])


@pytest.fixture(scope="module")
def vlm(tmp_path_factory):
    return write_tiny_vlm(tmp_path_factory.mktemp("vlm"))


def test_check_shows_the_texts_of_a_sheet_alone(vlm):
    about = [f"The {name} is seen here all year." for name in ENGLISH]
    sheet = write_csv("a.csv", turned([["code", *CODES], ["English", *ENGLISH], ["about", *about]]))
    result = cli_json("check", "--attributes", sheet, "--vlm", vlm)
    assert result["classes"][0]["texts"] == ["a photo of a Barn Owl.", "Barn Owl", about[0]]
    assert [each["role"] for each in result["columns"]] == ["name", "text"]
    assert "a photo of a Rook." in cli("check", "--attributes", sheet, "--vlm", vlm).stdout
    coded = zsl.check(attributes=sheet, vlm=vlm, column={"English": "ignored"})
    assert coded["classes"][0]["texts"] == [about[0]]


def test_bare_codes_are_never_published(vlm):
    Path("codes.txt").write_text("K210-A\nK211-A\nK212-B")
    for command in (zsl.check, zsl.train):
        with pytest.raises(zsl.ZslError, match="are codes, which mean nothing to a text model"):
            command(attributes="codes.txt", vlm=vlm)
    with pytest.raises(zsl.ZslError, match="would score all classes alike"):
        zsl.train(attributes=write_csv("a.csv", [["sku", "size"], ["K210-A", 4], ["K211-A", 9]]), vlm=vlm)
    with pytest.raises(zsl.ZslError):
        zsl.load()


@pytest.mark.parametrize("english", [[""] * 5, ["", *ENGLISH[1:4], ""]], ids=["no names", "some names"])
def test_a_bare_code_is_an_answer_only_if_it_has_photos(vlm, english, caplog):
    vectors = list(np.eye(16)[:4].repeat(4, axis=0) + np.random.default_rng(0).normal(0, 0.05, (16, 16)))
    labels = np.repeat(CODES[:4], 4).tolist()
    photos = pa.table({"id": range(16), "label": labels, "embedding": vectors, "vlm_embedding": vectors})
    sheet = write_csv("a.csv", turned([["code", *CODES], ["English", *english], ["link", *["a.jpg"] * 5]]))
    model = zsl.train(photos, attributes=sheet, vlm=vlm)
    assert sorted(model.prototypes()["class_name"].to_pylist()) == sorted(CODES[:4])
    assert model.classify(photos, top=1)["class_name"].to_pylist()[:4] == labels[:4]
    assert f'nothing but a code is known of "{CODES[4]}"' in caplog.text


def test_long_names_keep_what_tells_them_apart_or_are_refused(vlm):
    start = "Carved by hand from lime wood, painted in our workshop and sent to you in a box, " * 2
    Path("long.txt").write_text("\n".join(start + name for name in ENGLISH))
    names, prototypes = prototypes_of(zsl.train(attributes="long.txt", vlm=vlm))
    assert names == sorted(start + name for name in ENGLISH) and len(np.unique(prototypes.round(2), axis=0)) == 5
    # This model reads only 64 letters.
    Path("long.txt").write_text("\n".join(["Rook", *(start[:70].replace(",", "") + name for name in ENGLISH[:2])]))
    with pytest.raises(zsl.ZslError, match=r'reads "Carved.*Barn Owl", "Carved.*Grey Heron" alike'):
        zsl.train(attributes="long.txt", vlm=vlm)
