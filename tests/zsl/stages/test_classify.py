import csv
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import zsl
from tests.helpers import World, prototypes_of, write_csv, write_features, write_paints, write_photo
from zsl.registry import ENCODERS

SQL = """
    SELECT id, if(familiarity <= 0.005, 'unknown', arg_max(class_name, bias - list_distance(embedding, prototype) ** 2))
    FROM 'embeddings.parquet', 'workspace/prototypes.parquet' GROUP BY id, familiarity
"""


def winners(model, inputs, **options):
    return {row["id"]: row["class_name"] for row in model.classify(inputs, top=1, **options).to_pylist()}


@pytest.mark.parametrize("encoder", ENCODERS)
def test_sql_alone_names_the_class_that_classify_does(world, encoder, short_training):
    model = zsl.train(**world.options(split=world.split, encoder=encoder))
    model.embed(world.table, output="embeddings.parquet")
    assert dict(duckdb.sql(SQL).fetchall()) == winners(model, world.table)


def test_the_table_has_the_promised_columns(model):
    assert pq.read_schema(model.run_dir / "prototypes.parquet").field("prototype").type == pa.list_(pa.float32())
    frame = pd.read_parquet(model.run_dir / "prototypes.parquet")
    assert list(frame) == ["class_name", "seen", "source", "n_photos", "prototype", "bias", "run_id"]
    assert set(frame.run_id) == {model.run_id} and (~frame.seen).sum() == 6


def test_probabilities_are_the_softmax_over_the_allowed_classes(model, shared_world):
    photo = shared_world.write_table("one.parquet", [0])
    rows = prototypes_of(model)[1][:6]
    odds = np.exp(rows[:, -1] - ((model.embed(photo)["embedding"][0].as_py() - rows[:, :-1]) ** 2).sum(1))
    answer = model.classify(photo, among="unseen", top=99).to_pydict()
    assert answer["rank"] == [1, 2, 3, 4, 5, 6] and answer["class_name"] == [
        shared_world.names[k] for k in (-odds).argsort()
    ]
    np.testing.assert_allclose(answer["probability"], -np.sort(-odds / odds.sum()), atol=1e-4)


def test_a_sheet_is_embedded_where_its_unseen_classes_are(model, shared_world):
    table = model.embed(shared_world.sheet).to_pydict()
    assert table["id"] == shared_world.names
    np.testing.assert_allclose(table["embedding"][:6], prototypes_of(model)[1][:6, :-1], atol=1e-4)


def test_explanations_name_the_attribute_that_decides(world):
    twins = [[name, 50, 50, value, 50, 50, 51 if value > 50 else 49] for name, value in (("Low", 5), ("High", 95))]
    model = zsl.train(**world.options(attributes=write_csv("twins.csv", [*world.rows(), *twins])))
    photo = write_features("photo.parquet", ["x"], [""], world.draw([twins[1][1:]]))
    first, second = model.classify(photo, among="unseen", explain=True).to_pylist()
    assert (
        first["explanation"].splitlines()[0] == "the sheet says trait c: 95 (Low: 5)" and second["explanation"] is None
    )


def test_photos_folders_and_broken_photos(tmp_path, tiny_backbone, caplog):
    paints = write_paints(tmp_path)
    model = zsl.train("photos", attributes="paints.csv", backbone=tiny_backbone)
    write_photo("new/deep/a.png", paints["Paint 3"], 7)
    Path("new/broken.jpg").write_text("?")
    assert winners(model, "new") == {"deep/a.png": "Paint 3"} and "Skipped broken.jpg" in caplog.text
    assert list(winners(model, ["new", "photos/Paint 1/0.png"])) == ["new/deep/a.png", "photos/Paint 1/0.png"]
    for bad, message in (("new/broken.jpg", "cannot be read"), ("gone.jpg", "no such file")):
        with pytest.raises(zsl.ZslError, match=message):
            model.classify(bad)
    with pytest.raises(zsl.ZslError, match="gives 2 numbers per photo"):
        model.classify(write_features("narrow.parquet", ["x"], [""], [[1.0, 2.0]]))
    with pytest.raises(zsl.ZslError, match=r"must end in \.parquet or \.csv"):
        model.classify("new", output="answers.txt")


def test_names_stay_text_in_csv_and_exact_in_parquet(tmp_path):
    names = ["<script>alert(1)</script>", "=1+1", "O'Brien's \"Gull\"", "@SUM(A1)", "-2+3"]
    world = World(tmp_path, n_class=5, names=names)
    model = zsl.train(**world.options())
    for output in ("out.csv", "out.parquet"):
        model.classify(world.table, output=output)
    assert (
        set(pd.read_parquet("out.parquet").class_name)
        == set(model.prototypes()["class_name"].to_pylist())
        == set(names)
    )
    with Path("out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["class_name"] for row in rows} == {names[0], "'=1+1", names[2], "'@SUM(A1)", "'-2+3"}
    assert not any(cell.startswith(("=", "@", "-")) for row in rows for cell in row.values())


@pytest.fixture(scope="module")
def described(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("described"), n_class=4, names=["Hawk", "Red Kite", "Robin", "Red Finch"])
    rows = [
        ["class", "wing colour", "bill", "has_crest", "length"],
        ["Hawk", "brown", "hooked", "no", 50],
        ["Red Kite", "red", "hooked", "yes", 60],
        ["Robin", "brown", "thin", "yes", 14],
        ["Red Finch", "red", "cone", "no", 12],
    ]
    return zsl.train(**world.options(attributes=write_csv(world.sheet, rows)))


@pytest.mark.parametrize(
    ("search", "best"),
    [
        ("red wings, hooked bill", "Red Kite"),
        ("Wing color = RED; no crest", "Red Finch"),
        ("with a crest, short length", "Robin"),
        ("length 48", "Hawk"),
    ],
)
def test_search_by_a_partial_description(described, search, best):
    assert described.prototypes(search=search)["class_name"][0].as_py() == best


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"search": "green wings"}, 'No attribute matches "green wings"'),
        ({"search": "bill"}, '"bill" may mean'),
        ({"near": "red"}, '"red" may mean "Red Finch", "Red Kite"'),
        ({"near": "Robbin"}, 'Did you mean "Robin"'),
    ],
)
def test_a_search_that_is_not_understood_says_so(described, options, message):
    with pytest.raises(zsl.ZslError, match=message):
        described.prototypes(**options)


def test_near_sorts_by_distance(model):
    names, rows = prototypes_of(model)
    order = np.linalg.norm(rows[:, :-1] - rows[3, :-1], axis=1).argsort()
    assert model.prototypes(near="class_0003")["class_name"].to_pylist() == [names[k] for k in order[1:11]]


@pytest.fixture(scope="module")
def regional(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("regional"), n_class=12, n_unseen=4, n_photo=6)
    extra = [["Region", "Rare", "Eggs"]]
    extra += [
        [["North", "South", "North, West"][n % 3], ["no", "yes"][n < 5], f"{n % 4}-{n % 4 + 2}"] for n in range(12)
    ]
    write_csv(world.sheet, [row + more for row, more in zip(world.rows(), extra, strict=True)])
    return world, zsl.train(**world.options(data=world.write_table("seen.parquet", world.labels >= 4)))


@pytest.mark.parametrize(
    ("among", "classes"),
    [
        (["class_0001", "CLASS 0007"], [1, 7]),
        ("list.txt", [2, 9]),
        ("region = west", [2, 5, 8, 11]),
        ("Region=South,West", [1, 2, 4, 5, 7, 8, 10, 11]),
        ("rare=Y", [0, 1, 2, 3, 4]),
        ("Eggs=5", [3, 7, 11]),
    ],
)
def test_among_takes_names_a_file_or_a_value(regional, among, classes):
    world, model = regional
    Path("list.txt").write_text('\ufeffSpecies\r\n"class 0002",\r\n\r\nClass 0009\r\n')
    everything = model.classify(world.features[:1], top=99).to_pandas().set_index("class_name").probability
    expected = everything[[world.names[each] for each in classes]]
    found = model.classify(world.features[:1], top=99, among=among).to_pandas().set_index("class_name").probability
    assert found.to_dict() == pytest.approx((expected / expected.sum()).to_dict(), abs=1e-4)


@pytest.mark.parametrize(
    ("among", "message"),
    [
        ("unsen", "all, seen, unseen, a file"),
        (["Clas 0001"], 'Did you mean "Class 0001"'),
        ("Regoin=North", 'Did you mean "Region"'),
        ("Region=East", 'no value "East"'),
        ("Eggs=1,000", "a plain number"),
        ("Eggs=99", "no usable class"),
        ("~nobody9=" + "x" * 300, "no attribute column"),
        ([], "names no class"),
    ],
)
def test_a_wrong_among_is_named(regional, among, message):
    with pytest.raises(zsl.ZslError, match=message):
        regional[1].classify(regional[0].features[:1], among=among)


def test_an_unknown_photo_keeps_its_nearest_class(model, shared_world):
    (plain,), (row,) = (model.classify(shared_world.features[:1], top=1, **o).to_pylist() for o in ({}, {"unknown": 1}))
    assert (row["class_name"], row["nearest_class"]) == ("unknown", plain["class_name"])
    assert row["probability"] == plain["probability"]


def test_an_answer_that_rests_on_photos_is_explained_by_them(regional):
    world, model = regional
    rows = model.classify(world.features[world.labels >= 4], among="seen", head="prototype", top=1, explain=True)
    assert {each.partition("\n")[0] for each in rows["explanation"].to_pylist()} == {
        "its photos look more like this one"
    }
