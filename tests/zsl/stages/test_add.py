import shutil

import numpy as np
import pytest

import zsl
from tests.helpers import write_csv, write_paints, write_photo, write_tiny_backbone


@pytest.fixture
def base(world):
    """Trained without the first three classes, in photos or in the sheet."""
    rows = world.rows()
    data, sheet = world.write_table("base.parquet", world.labels >= 3), write_csv("base.csv", [rows[0], *rows[4:]])
    return world.options(data=data, attributes=sheet)


def row_of(model, name):
    return next(row for row in model.prototypes().to_pylist() if row["class_name"] == name)


def test_classes_from_a_row_photos_or_both_are_recognised_and_survive_training(world, base):
    first = zsl.train(**base)
    photos = world.write_table("photos.parquet", [25, 26, 27, 50, 51, 52])
    added = first.add(attributes=write_csv("rows.csv", world.rows()[:3]), photos=photos)
    assert zsl.load().run_id == added.run_id != first.run_id and len(first.prototypes()) == 27
    for model in (added, zsl.train(**base, seed=1)):
        rows = [row_of(model, name) for name in world.names[:3]]
        assert [(row["source"], row["n_photos"]) for row in rows] == [("attributes", 0), ("both", 3), ("photos", 3)]
        answers = model.classify(world.write_table("ask.parquet", world.labels < 3), top=1).to_pylist()
        assert np.reshape([row["id"].startswith(row["class_name"]) for row in answers], (3, -1)).mean(1).min() > 0.4


def test_an_added_row_gives_the_prototype_that_training_would(world, base):
    added = zsl.train(**base).add(attributes=world.sheet)
    trained = zsl.train(**base | {"attributes": world.sheet, "workspace": "other"})
    assert len(added.prototypes()) == 30
    np.testing.assert_allclose(*(row_of(model, "Class 0001")["prototype"] for model in (added, trained)), atol=1e-4)


def test_photos_that_join_the_training_data_are_not_counted_twice(world, base):
    photos = world.write_table("photos.parquet", [0, 1])
    model = zsl.train(**base).add(photos=photos)
    with pytest.raises(zsl.ZslError, match="has all of this already"):
        model.add(photos=photos)
    row = row_of(zsl.train(**world.options(data=world.write_table("more.parquet", slice(1, None)))), "Class 0000")
    assert (row["source"], row["n_photos"]) == ("both", 25)


def test_two_additions_to_one_model_both_stay_and_training_photos_do_not_count_again(world, base):
    model, rows = zsl.train(**base), world.rows()
    for row in rows[1:3]:
        latest = model.add(attributes=write_csv("row.csv", [rows[0], row]))
    assert len(latest.prototypes()) == 29
    with pytest.raises(zsl.ZslError, match="has all of this already"):
        model.add(photos=world.write_table("again.parquet", world.labels == 5))


def test_a_row_that_the_new_sheet_cannot_read_is_set_aside(world, base, caplog):
    zsl.train(**base).add(attributes=world.sheet)
    assert len(zsl.train(**base | {"attributes": None}).prototypes()) == 27 and "Add it again" in caplog.text
    assert len(zsl.train(**base).prototypes()) == 30


def test_added_numbers_must_have_the_units_of_the_sheet(world):
    rows = [["class", "length", "cover"], *([name, f"{a} mm", f"{b}%"] for name, a, b, *_ in world.rows()[1:])]
    model = zsl.train(world.table, attributes=write_csv("units.csv", rows))
    for cells, message in ((["5 cm", "40%"], 'are in "mm"'), (["5 mm", "40"], 'are in "%"')):
        with pytest.raises(zsl.ZslError, match=message):
            model.add(attributes=write_csv("new.csv", [rows[0], ["New", *cells]]))
    assert len(model.add(attributes=write_csv("new.csv", [rows[0], ["New", "5mm", "40 %"]])).prototypes()) == 31


def test_folders_to_add_are_understood_or_refused(tmp_path, tiny_backbone):
    write_paints(tmp_path)
    model = zsl.train("photos", attributes="paints.csv", backbone=tiny_backbone)
    for number, file in enumerate(["Paint 8/2023/a", "Paint 8/2024/a", "new/Paint 9/a", "new/cover", "Piant 9/a"]):
        write_photo(f"{file}.png", (50 * number, 0, 0), number)
    for folder, message in (("new", "both folders and loose photos"), ("Piant 9", '"Paint 9" has no photos')):
        with pytest.raises(zsl.ZslError, match=message):
            model.add(photos=folder)
    assert model.add(photos="Paint 8").prototypes()["n_photos"].to_pylist()[8:] == [2, 0]


def test_added_photos_follow_a_change_of_backbone(tmp_path, tiny_backbone):
    write_paints(tmp_path)
    for number in range(3):
        write_photo(f"Black/{number}.png", (0, 0, 0), number)
    options = {"data": "photos", "attributes": "paints.csv"}
    zsl.train(**options, backbone=tiny_backbone).add(photos="Black")
    model = zsl.train(**options, backbone=write_tiny_backbone("wider", dim=48))
    assert model.classify(write_photo("ask.png", (0, 0, 0), 9))["class_name"][0].as_py() == "Black"
    shutil.rmtree("Black")
    assert row_of(zsl.train(**options, backbone="wider"), "Black")["n_photos"] == 3
    write_photo("Black/0.png", (255, 255, 255), 0)
    model = zsl.train(**options, backbone=tiny_backbone)
    assert row_of(model, "Black")["n_photos"] == 3 and model.classify("ask.png")["class_name"][0].as_py() == "Black"
    shutil.rmtree("workspace/additions/.photos")
    with pytest.raises(zsl.ZslError, match=r"Black/0.png is gone or has changed. Put it back, .* zsl add --undo 2"):
        zsl.train(**options, backbone=write_tiny_backbone("third", seed=1))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["class", "trait a"], ["Class 0005", 1]], 'row 2: "Class 0005" was trained on with other attributes'),
        ([["class", "size"], ["New", 1]], 'row 2: "New" has no value in a column that was trained on'),
        ([["class", "trait a"], ["New", "tall"]], 'row 2, column "trait a": "tall" is not a number'),
    ],
)
def test_a_faulty_row_adds_nothing(model, rows, message):
    with pytest.raises(zsl.ZslError, match=message):
        model.add(attributes=write_csv("new.csv", rows))
    assert len(zsl.runs(model.run_dir.parents[1])) == 1
