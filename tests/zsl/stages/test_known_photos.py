import shutil
from pathlib import Path

import numpy as np
from PIL import Image

import zsl
from tests.helpers import write_paints, write_photo, write_tiny_vlm
from zsl.answering.photo_index import PhotoIndex


def test_a_table_gives_its_training_photos_and_its_withheld_ones(model, shared_world):
    known, world = PhotoIndex(model._loaded, "cpu").known, shared_world
    tested = set(model._run.table("predictions.parquet")["id"].to_pylist())
    assert tested and list(known.ids[known.are("training")]) == [id for id in world.ids if id not in tested]
    assert list(known.labels) == [id.partition("/")[0] for id in world.ids] and set(known.files) == {""}
    assert np.array_equal(known.take()["embedding"], world.features)


def test_training_added_and_inbox_photos_are_told_apart(tmp_path, tiny_backbone):
    write_paints(tmp_path, n_class=4, n_photo=3, n_unseen=0)
    write_photo("New/a.png", [9, 9, 9], 0)
    model = zsl.train("photos", backbone=tiny_backbone, vlm=write_tiny_vlm("vlm")).add(photos="New")
    for number, id in enumerate(["Paint 0/0.png", "other.png"]):
        write_photo(Path("inbox", id), [200, 0, 0], number)
    zsl.inbox("inbox")

    known = (index := PhotoIndex(model._loaded, "cpu")).known
    assert list(known.origins) == ["training"] * 12 + ["added"] + ["inbox"] * 2
    assert list(known.ids[-2:]) == ["inbox:Paint 0/0.png", "other.png"] and list(known.labels[-3:]) == ["New", "", ""]
    assert known.origins[index.row_of("Paint 0/0.png")] == "training"
    assert index.row_of("inbox:other.png") == 14 and index.row_of("added:other.png") is None
    afresh = model.embed([Image.open(file) for file in known.files])["embedding"].to_pylist()
    stored = model.embed(np.hstack(list(known.take().values())))["embedding"].to_pylist()
    assert np.allclose(stored, afresh, rtol=0.05, atol=0.2)

    shutil.rmtree("photos")
    assert list(PhotoIndex(zsl.load()._loaded, "cpu").known.ids) == list(known.ids)
