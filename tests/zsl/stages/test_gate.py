"""What an unattended run must pass, and damage that must not pass."""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
import pytest

import zsl
from tests.helpers import World, cli, write_csv
from zsl.options import TrainOptions
from zsl.stages.train import fit_run
from zsl.storage.workspace import Workspace


@pytest.fixture(scope="module", autouse=True)
def few_folds():
    with patch("zsl.zero_shot.folds.WANTED_HELD_OUT", 20):
        yield


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("gate"), n_class=20, n_photo=10, blur=0.7)
    zsl.train(**world.options(encoder="eszsl"))
    return world


def reason(published, **changes):
    workspace = Path(shutil.copytree(published.workspace, "workspace"))
    with Workspace(workspace).draft() as draft:
        fit_run(draft, TrainOptions(**published.options(workspace=workspace, encoder="eszsl") | changes), 0.05)
        return draft.record.held_back


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.arange(200) >= 10, 'it has no photos of "Class 0000" any more'),
        (np.arange(200) % 10 < 7, "it has lost 60 of 200 training photos"),
        (np.arange(200) % 20 > 0, None),
    ],
)
def test_a_run_that_lost_photos_is_held_back(published, rows, message):
    assert reason(published, data=published.write_table("part.parquet", rows)) == message


def test_a_run_that_lost_a_class_is_held_back(published):
    data, sheet = published.write_table("part.parquet", slice(190)), write_csv("less.csv", published.rows()[:-1])
    assert reason(published, data=data, attributes=sheet) == 'it lacks the class "Class 0019"'


def test_another_catalogue_is_no_yardstick(published, tmp_path):
    harder = World(tmp_path, n_class=12, n_photo=5, names=list("ABCDEFGHIJKL"), blur=9)
    assert reason(published, data=harder.table, attributes=harder.sheet) is None


@pytest.mark.parametrize("spoilt", [None, "labels", "sheet"])
def test_more_and_harder_classes_are_no_reason_but_a_fall_on_the_same_ones_is(published, tmp_path, spoilt):
    world = World(tmp_path, n_class=30, n_photo=10, blur=3)
    world.features[:200], world.attributes[:20] = published.features, published.attributes
    if spoilt == "labels":
        world.labels[:200] = np.random.default_rng(0).permutation(world.labels[:200])
    if spoilt == "sheet":
        world.attributes = np.roll(world.attributes, 1, axis=0)
    data, sheet = world.write_table("table.parquet"), write_csv("sheet.csv", world.rows())
    kept = published.table.read_bytes()
    try:
        found = reason(published, data=shutil.copy(data, published.table), attributes=sheet)
    finally:
        published.table.write_bytes(kept)
    assert "validation accuracy" in found if spoilt else found is None, found


@pytest.fixture
def copy(model, shared_world):
    return Path(shutil.copytree(shared_world.workspace, "workspace"), "runs", model.run_id)


def zero_out(path):
    content = path.read_bytes()
    path.write_bytes(content[:-200] + bytes(100) + content[-100:])
    assert path.read_bytes() != content


@pytest.mark.parametrize("name", ["model.safetensors", "prototypes.parquet", "photos.parquet"])
def test_a_changed_file_is_neither_loaded_nor_published(copy, name):
    table = Path("workspace/prototypes.parquet").read_bytes()
    zero_out(copy / name)
    Workspace().mend_table()
    for act in (lambda: zsl.load().evaluate(episodes=2), lambda: zsl.promote(copy.name)):
        with pytest.raises(zsl.ZslError, match=f"{name} is damaged"):
            act()
    assert Path("workspace/prototypes.parquet").read_bytes() == table


@pytest.mark.parametrize("content", ["", "[]", "{}", '{"format_version": 1}', '{"format_version": "1"}', "\udcff"])
@pytest.mark.parametrize("name", ["runs/{}/run.json", "runs/{}/metrics.json", "promotion.json", "settings.json"])
def test_a_damaged_json_file_gets_a_message(copy, shared_world, name, content):
    path = Path("workspace", name.format(copy.name))
    path.write_text(content, errors="surrogateescape")
    done = cli("train", shared_world.table) if name == "settings.json" else cli("report")
    assert done.returncode == 1 and f"{path} is damaged" in done.stderr


def test_a_record_with_a_value_of_another_kind_is_damaged(copy):
    (copy / "run.json").write_text(json.dumps(json.loads((copy / "run.json").read_text()) | {"classes": None}))
    with pytest.raises(zsl.ZslError, match=r"run\.json is damaged"):
        zsl.load()


def test_what_embed_gave_is_answered_by_its_own_training_alone(model, shared_world, published, copy):
    table = model.embed(shared_world.table, output="out.parquet")
    expected = model.classify(shared_world.table, explain=True).drop_columns("probability")
    for given in ("out.parquet", table):
        assert model.classify(given, explain=True).drop_columns("probability") == expected
    assert zsl.load().add(photos=published.write_table("one.parquet", [0])).classify("out.parquet").num_rows
    pq.write_table(table.append_column("label", pq.read_table(shared_world.table)["label"]), "labelled.parquet")
    for act in (
        lambda: zsl.load(published.workspace).classify("out.parquet"),
        lambda: zsl.train("labelled.parquet"),
        lambda: zsl.load().add(photos="labelled.parquet"),
        lambda: model.classify([shared_world.table, "out.parquet"]),
        lambda: model.classify(["out.parquet", shared_world.table]),
        lambda: model.classify("out.parquet", head="matching"),
    ):
        with pytest.raises(zsl.ZslError, match="the output of `zsl embed`"):
            act()


def test_with_test_photos_the_gate_compares_on_those(tmp_path):
    """The training photos are the same, so the folds show no fall."""
    world = World(tmp_path, n_class=8, n_unseen=2, n_photo=10, blur=0.5)
    zsl.train(**world.options(encoder="eszsl", split=world.split))
    is_tested = np.isin(world.ids, pq.read_table(zsl.load(world.workspace).run_dir / "predictions.parquet")["id"])
    world.features[is_tested] = world.features[is_tested][::-1] + 0.2
    world.write_table("table.parquet")
    with Workspace(world.workspace).draft() as draft:
        fit_run(draft, TrainOptions(**world.options(encoder="eszsl", split=world.split)), 0.05)
        assert draft.record.held_back.startswith("test accuracy on")
