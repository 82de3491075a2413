import shutil
from pathlib import Path

import numpy as np

import zsl
from features.backbones import find_backbone, find_vlm
from features.extract import update
from features.store import Store
from tests.helpers import write_paints, write_photo, write_tiny_vlm
from zsl.stages.steps.known_photos import known_photos
from zsl.storage.inbox import Inbox
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace


def test_a_table_gives_its_training_photos_and_no_withheld_one(model, shared_world):
    known, world = known_photos(Run(model.run_dir)), shared_world
    tested = set(Run(model.run_dir).table("predictions.parquet")["id"].to_pylist())
    assert tested and known.ids == [id for id in world.ids if id not in tested]
    assert known.labels == [id.partition("/")[0] for id in known.ids] and set(known.files) == {""}
    assert np.array_equal(known.vectors.whole(), world.features[list(map(world.ids.index, known.ids))])


def test_training_added_and_inbox_photos_are_told_apart(tmp_path, tiny_backbone, caplog):
    write_paints(tmp_path, n_class=4, n_photo=3, n_unseen=0)
    vlm, workspace = write_tiny_vlm("vlm"), Workspace()
    write_photo("New/a.png", [9, 9, 9], 0)
    model = zsl.train("photos", backbone=tiny_backbone, vlm=vlm).add(photos="New")
    run, inbox = Run(model.run_dir), Path("inbox").resolve()
    for number, id in enumerate(["Paint 0/0.png", "other.png"]):
        write_photo(inbox / id, [200, 0, 0], number)
    stores = [Store(workspace.features, inbox, each) for each in (find_backbone(str(tiny_backbone)), find_vlm("vlm"))]
    update(stores[0], "auto", "cpu", vlm_store=stores[1])
    Inbox(workspace, inbox).keep(run, stores)

    known = known_photos(run)
    assert known.origins == ["training"] * 12 + ["added"] + ["inbox"] * 2
    assert known.ids[-2:] == ["inbox:Paint 0/0.png", "other.png"] and known.labels[-3:] == ["New", "", ""]
    assert known.origins[known.row_of("Paint 0/0.png")] == "training"
    assert known.row_of("inbox:other.png") == 14 and known.row_of("added:other.png") is None
    afresh = model.embed(known.files)["embedding"].to_pylist()
    assert np.allclose(model.embed(known.vectors.whole())["embedding"].to_pylist(), afresh, rtol=0.05, atol=0.2)

    shutil.rmtree("photos")
    assert known_photos(run).origins == ["added", "inbox", "inbox"] and "not at hand" in caplog.text
