"""Photos and features as other tools export them."""

import json
import shutil
import uuid
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageOps

import zsl
from tests.helpers import read_store, write_csv, write_paints, write_photo
from tests.zsl.data.exports import reading, write_files
from zsl.data.crops import Box, cut_out
from zsl.data.readers import feature_table, open_source
from zsl.data.splits import read_split

COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}
FILES = {f"{name[0]}{number}.png": name for name in COLOURS for number in range(2)}
PAIRS = list(map(list, FILES.items()))


def touch(*paths):
    write_files(dict.fromkeys(paths, ""))


def test_photos_under_test_are_scored_and_never_fitted(tmp_path, tiny_backbone):
    write_paints(tmp_path)
    for photo in list(Path("photos").glob("*/*")):
        part = {"0": "test", "1": "val"}.get(photo.stem, "train")
        (folder := Path("data", part, photo.parent.name)).mkdir(parents=True, exist_ok=True)
        photo.rename(folder / photo.name)
    for photo in Path("data/test").glob("*/*"):  # To the tiny backbone, two photos of one paint may be copies.
        Image.open(photo).point(lambda value: value + 4).save(photo)
    options = {"attributes": "paints.csv", "backbone": tiny_backbone}

    def tested(model):
        return set(pq.read_table(model.run_dir / "predictions.parquet")["id"].to_pylist())

    model = zsl.train("data", **options)
    assert model.prototypes()["n_photos"].to_pylist() == [5] * 8 + [0] * 2
    assert tested(model) == {f"test/Paint {n}/0.png" for n in range(8)} and model.metrics["generalized"]["seen"] > 0.7
    assert model.report().exists() and model.evaluate(episodes=2)["few_shot"] is not None

    write_photo("data/test/Paint 0/0.png", (0, 0, 0), 1)
    assert zsl.train("data", **options).prototypes()["prototype"] == model.prototypes()["prototype"]
    split = zsl.train("data", split=["Paint 7"], **options)
    assert len(tested(split)) == 7 + 6 and split.prototypes()["n_photos"].to_pylist() == [5] * 7 + [0] * 3
    assert split.add(photos="data").prototypes()["n_photos"].to_pylist() == [5] * 8 + [0] * 2


@pytest.mark.parametrize(
    ("paths", "labels", "test"),
    [
        (["Training/a/1", "Testing/a/2", "Testing/b/3", "valid/b/4"], "abab", "23"),
        (["seg_train/a/1", "seg_test/b/2", "seg_pred/3"], "ba", "2"),
        (["train/a/1", "train/b/2", "test/3"], "ab", ""),
        (["train/a/1", "train/b/2"], "ab", ""),
        (["train/old/1", "bus/2"], ["bus", "train"], ""),
        (["steam_train/1", "toy_train/2"], ["steam_train", "toy_train"], ""),
    ],
)
def test_folders_above_the_classes_are_told_from_classes(paths, labels, test):
    touch(*(f"data/{path}.jpg" for path in paths))
    found, tested = reading("data")
    assert list(found.values()) == list(labels) and {Path(id).stem for id in tested} == set(test)


def test_folders_that_differ_only_in_case_are_named():
    touch("data/Cat/1.jpg", "data/cat/2.jpg", "data/dog/3.jpg")
    if len(list(Path("data").iterdir())) < 3:
        pytest.skip("needs a file system that tells letter case")
    result = zsl.check("data")
    assert result["n_seen"] == 2 and 'the folders "Cat", "cat" differ only in letter case' in result["warnings"][0]


ONE_HOT = [["filename", *COLOURS], *([file, *(int(name == each) for each in COLOURS)] for file, name in PAIRS)]
TABLES = {
    "metadata.csv": [["file_name", "caption", "label"], *([file, "a caption", name] for file, name in PAIRS)],
    "labels.csv": [["id", "breed"], *([file.removesuffix(".png"), name] for file, name in PAIRS)],
    "export.csv": [["Colour", "Picture"], *([name, f"C:\\Photos\\{file.upper()}"] for file, name in PAIRS)],
    "list.txt": PAIRS,
    "_classes.csv": ONE_HOT,
}


@pytest.mark.parametrize("below", ["", "images/"])
@pytest.mark.parametrize("table", TABLES)
def test_a_table_labels_a_flat_folder(table, below):
    touch(*(f"data/{below}{file}" for file in FILES))
    write_csv("data/sheet.csv", [["name", "size"], ["red", 1]])
    write_csv(f"data/{table}", TABLES[table])
    assert reading("data") == ({below + file: name for file, name in PAIRS}, set())
    assert reading(f"data/{table}") == (FILES, set())


def test_each_part_of_a_split_may_have_its_own_table():
    for part in ("train", "test"):
        touch(*(f"data/{part}/{file}" for file in FILES))
        lines = (json.dumps({"file_name": file, "label": name}) for file, name in PAIRS)
        Path("data", part, "metadata.jsonl").write_text("\n".join(lines))
    labels, test = reading("data")
    assert labels["train/r0.png"] == "red" and len(labels) == 12 and test == {f"test/{file}" for file in FILES}


def test_a_table_of_something_else_leaves_class_folders_alone():
    touch("data/a/1.jpg", "data/b/2.jpg")
    write_csv("data/metadata.csv", [["file_name", "text"], ["a/1.jpg", "a caption"]])
    write_csv("data/old.csv", [["file", "label"], ["a/1.jpg", "c"]])
    assert reading("data")[0] == {"a/1.jpg": "a", "b/2.jpg": "b"}


def test_faults_in_a_table_of_labels_are_named():
    touch(*(f"data/{file}" for file in FILES))
    header = ["file_name", "label"]
    write_csv("data/metadata.csv", [header, *PAIRS[1:], ["gone.png", "red"]])
    lost, unlisted = zsl.check("data")["warnings"]
    assert 'row 7: there is no photo "gone.png"' in lost and 'want of a class: "r0.png"' in unlisted
    for rows, message in {
        (("r0.png", "red"), ("r0.png", "blue")): 'row 3: "r0.png" is labelled "blue", and "red" in',
        (("gone.png", "red"),): "Put the photos beside the table",
        (("r0.png", "red", " dark"),): "row 2 has more cells than the header",
    }.items():
        write_csv("data/metadata.csv", [header, *rows])
        with pytest.raises(zsl.ZslError, match=message):
            zsl.check("data")


def test_a_labelled_folder_trains_and_a_changed_label_counts(tiny_backbone):
    for seed, (file, name) in enumerate(PAIRS):
        write_photo(f"data/{file}", COLOURS[name], seed)
    write_csv("data/metadata.csv", TABLES["metadata.csv"])
    model = zsl.train("data", backbone=tiny_backbone)
    for given in ("data", "data/metadata.csv"):
        answers = model.classify(given, top=1).to_pydict()
        assert dict(zip(answers["id"], answers["class_name"], strict=True)) == FILES and len(model.embed(given)) == 6
    write_csv("data/metadata.csv", [["file_name", "label"], ["r0.png", "blue"], *PAIRS[1:]])
    runs = [
        json.loads((each.run_dir / "run.json").read_text())
        for each in (model, zsl.train("data", backbone=tiny_backbone))
    ]
    assert runs[0]["data_fingerprint"] != runs[1]["data_fingerprint"]
    write_photo("more/1.png", (0, 0, 0), 0)
    write_csv("more/metadata.csv", [["file_name", "label"], ["1.png", "black"]])
    assert "black" in zsl.load().add(photos="more").prototypes()["class_name"].to_pylist()


def write_coco(file, photos, **changes):
    """Two photos of three stripes, with a box around each stripe."""
    images, annotations = [], []
    for id in range(2):
        stripes = [
            np.random.default_rng([id, n]).normal(each, 9, (40, 30, 3)) for n, each in enumerate(COLOURS.values())
        ]
        Path(photos).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.hstack(stripes).clip(0, 255).astype(np.uint8)).save(Path(photos, f"{id}.png"))
        images.append({"id": id, "file_name": f"{id}.png", "width": 90, "height": 40})
        annotations += [
            {"id": 3 * id + n, "image_id": id, "category_id": n + 5, "bbox": [30 * n, 0, 30, 40]} for n in range(3)
        ]
    annotations[0] |= changes
    categories = [{"id": n + 5, "name": name} for n, name in enumerate([*COLOURS, "unused"])]
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return file


def test_each_box_of_a_coco_file_is_a_photo_of_its_category(tiny_backbone):
    file = write_coco("coco/annotations/instances_train2017.json", "coco/train2017")
    model = zsl.train(file, backbone=tiny_backbone)
    answers = model.classify(file, top=1).to_pydict()
    assert answers["id"][4] == "1.png#4.png" and answers["class_name"] == [*COLOURS] * 2 and len(model.embed(file)) == 6

    Path("cut/green").mkdir(parents=True)
    Image.open("coco/train2017/1.png").crop((30, 0, 60, 40)).save("cut/green/a.png")
    ours, theirs = (read_store(zsl.extract(data, backbone=tiny_backbone)["store"]) for data in (file, "cut"))
    np.testing.assert_allclose(ours["1.png#4.png"], theirs["green/a.png"], atol=1e-4)

    Path(file).write_text(Path(file).read_text().replace("[0, 0, 30, 40]", "[0, 5, 30, 99]", 1))
    again = zsl.extract(file, backbone=tiny_backbone)
    assert (again["extracted"], again["reused"]) == (1, 5)
    Path(file).write_text(Path(file).read_text().replace("red", "rose"))
    assert model.add(photos=file).prototypes(near="red")["class_name"][0].as_py() == "rose"


def test_a_folder_of_coco_files_keeps_its_test_part():
    for part in ("train", "valid", "test"):
        write_coco(f"data/{part}/_annotations.coco.json", f"data/{part}")
    labels, test = reading("data")
    assert len(labels) == 18 and {open_source("data").boxes[id].photo.parent.name for id in test} == {"test"}
    assert len(test) == 6 and not reading("data/test/_annotations.coco.json")[1]


def test_faults_in_a_coco_file_are_named():
    for change in ({"iscrowd": 1}, {"bbox": [3, 3, 0, 5]}):
        result = zsl.check(write_coco("data/a.json", "data", **change))
        assert result["n_photos"] == 5 and 'the annotations "0" are left out' in result["warnings"][0]
    outlined = write_coco("data/a.json", "data", bbox=[], segmentation=[[1, 2, 9, 2, 5, 8]])
    assert open_source(outlined).boxes["0.png#0.png"].area == (1, 2, 8, 6)
    for change, message in (({"category_id": 99}, "annotation 0 names an image or"), ({"bbox": [1]}, "not a whole")):
        with pytest.raises(zsl.ZslError, match=message):
            zsl.check(write_coco("data/a.json", "data", **change))
    shutil.move(write_coco("data/a.json", "data"), lonely := Path("far/away").mkdir(parents=True) or "far/away/a.json")
    with pytest.raises(zsl.ZslError, match=r'there is no photo "0\.png"'):
        zsl.check(lonely)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_box_fits_a_photo_that_is_turned_or_shrunk(orientation):
    pixels, exif = np.zeros((20, 40, 3), np.uint8), Image.Exif()
    pixels[2:8, 4:20], exif[274] = 255, orientation
    Image.fromarray(pixels).save("a.png", exif=exif)
    left, top, right, bottom = ImageOps.exif_transpose(Image.open("a.png")).getbbox()
    as_stored = Box(Path("a.png"), (8, 4, 32, 12), (80, 40))
    for box in (as_stored, Box(Path("a.png"), (left, top, right - left, bottom - top), (20, 40))):
        ((_, crop),) = cut_out({"a": box})
        assert crop.size == (6, 16) and np.asarray(crop).min() == 255


FEATURES = np.arange(24, dtype=np.float32).reshape(6, 4)
LABELS = ["a b", "a b", "c/d", "c/d", "e", "e"]
UUIDS = [uuid.UUID(int=2**127 + number) for number in range(6)]


def table(**columns):
    return pa.table({"id": range(6), "label": LABELS, "embedding": list(FEATURES), "other": list(-FEATURES)} | columns)


def as_spark_writes():
    Path("out/_temporary").mkdir(parents=True)
    vectors = [{"type": 1, "size": None, "indices": None, "values": row} for row in FEATURES.tolist()]
    whole = table(embedding=vectors)
    for number, part in enumerate([whole[:0], whole[:4], whole[4:]]):
        pq.write_table(part, f"out/part-0000{number}.snappy.parquet")
    touch("out/_SUCCESS", "out/.part-00001.snappy.parquet.crc", "out/_temporary/part-00009.parquet")


def as_duckdb_writes():
    select = "SELECT id::UUID AS id, label, embedding::FLOAT[4] AS embedding, other FROM source"
    with duckdb.connect() as connection:
        connection.register("source", table(id=list(map(str, UUIDS))))
        connection.sql(f"COPY ({select}) TO 'out' (FORMAT parquet, PARTITION_BY label)")


def as_pandas_writes():
    frame = pd.DataFrame({"Label": pd.Categorical(LABELS), "embedding": list(FEATURES), "other": list(-FEATURES)})
    frame.set_axis(list("012345")).to_parquet("out")


WRITERS = {
    "spark": as_spark_writes,
    "duckdb": as_duckdb_writes,
    "pandas": as_pandas_writes,
    "pandas, counting": lambda: table().drop_columns("id").to_pandas().rename_axis("id").to_parquet("out"),
    "large lists": lambda: pq.write_table(
        table(embedding=pa.array(list(FEATURES), pa.large_list(pa.float64()))), "out"
    ),
    "tensors": lambda: pq.write_table(table(embedding=pa.FixedShapeTensorArray.from_numpy_ndarray(FEATURES)), "out"),
    "batches of one": lambda: pq.write_table(table(embedding=FEATURES[:, None].tolist()), "out"),
    "uuid": lambda: pq.write_table(table(id=pa.array([each.bytes for each in UUIDS], pa.binary(16))), "out"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_feature_table_as_each_tool_writes_it(writer):
    WRITERS[writer]()
    vectors, other = open_source("out").features, feature_table.read(Path("out"), False, ["other"])
    assert list(vectors.ids) == list(other.ids) == list(map(str, UUIDS if writer in ("duckdb", "uuid") else range(6)))
    assert list(vectors.labels) == LABELS
    assert (vectors.take()["embedding"] == FEATURES).all() and (other.take()["other"] == -FEATURES).all()
    assert {"label", "other"} <= set(feature_table.column_names(Path("out")))


def test_a_folder_of_parts_is_trained_on_asked_about_and_added():
    as_spark_writes()
    model = zsl.train("out")
    assert len(model.classify("out", top=1)) == len(model.embed("out")) == 6
    Path("more").mkdir()
    pq.write_table(table(label=["f"] * 6, embedding=list(FEATURES + 100)), "more/0.parquet")
    assert len(model.add(photos="more").prototypes()) == 4
    shutil.copy("out/part-00002.snappy.parquet", "out/part-00003.snappy.parquet")
    with pytest.raises(zsl.ZslError, match=r'part-00003\.snappy\.parquet, row 1: the id "4" occurs twice'):
        zsl.check("out")


def test_numbered_names_are_not_enough_for_a_split_of_cub():
    with pytest.raises(zsl.ZslError, match="is for the classes of CUB"):
        read_split("proposed", [f"{number:03}.Part_{number}" for number in range(1, 201)])
    assert read_split("proposed", ["003.Sooty_Albatross", "004.groove billed ani"]).unseen == {"004.groove billed ani"}
