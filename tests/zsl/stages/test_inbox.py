"""One pass over an inbox. tests/flows has the schedule."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import duckdb
import numpy as np
import pytest

import zsl
from features.store import StoreReader
from tests.helpers import cli, cli_json, write_paints, write_photo, write_tiny_vlm
from zsl.storage import inbox as storage
from zsl.storage.inbox import Inbox
from zsl.storage.workspace import Workspace


@pytest.fixture(scope="module")
def trained(tmp_path_factory, tiny_backbone):
    folder = tmp_path_factory.mktemp("paints")
    write_paints(folder, n_class=6, n_photo=4, n_unseen=1)
    options = {"attributes": folder / "paints.csv", "vlm": write_tiny_vlm(folder / "vlm"), "precision": "fp32"}
    options["backbone"] = tiny_backbone
    zsl.train(folder / "photos", encoder="kernel", workspace=folder / "workspace", **options)
    return SimpleNamespace(workspace=folder / "workspace", options=options)


@pytest.fixture
def inbox(trained):
    """With a copy of the trained workspace as the default one."""
    shutil.copytree(trained.workspace, "workspace")
    for number, name in enumerate(["a.png", "b.png", "day 2/c.png"]):
        write_photo(Path("inbox", name), [60 * number, 100, 200 - 60 * number], number)
    return Path("inbox")


def one_pass(*folder, **options):
    result = zsl.inbox(*folder, precision="fp32", **options)
    return result["extracted"], result["classified"]


def predictions():
    return duckdb.sql("SELECT * FROM 'workspace/predictions/*.parquet' ORDER BY id, rank").to_arrow_table().to_pylist()


def assert_answers_of_classify(inbox, top=3):
    model = zsl.load()
    expected = model.classify(inbox, top=top, precision="fp32").to_pylist()
    assert predictions() == [
        pytest.approx(row | {"run_id": model.run_id, "checked": False}, abs=1e-3) for row in expected
    ]


def test_new_changed_moved_and_deleted_photos(inbox):
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in inbox.rglob("*.png")}
    assert one_pass(inbox) == (3, 3) and one_pass() == (0, 0)
    assert before == {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in inbox.rglob("*.*")}
    assert_answers_of_classify(inbox)

    write_photo(inbox / "new.png", [9, 9, 9], 0)
    write_photo(inbox / "a.png", [250, 9, 9], 0)
    (inbox / "day 2/c.png").rename(inbox / "c.png")
    (inbox / "half.png").write_bytes((inbox / "b.png").read_bytes()[:200])
    assert one_pass() == (2, 3)
    assert_answers_of_classify(inbox)

    (inbox / "b.png").replace(inbox / "half.png")
    assert one_pass() == (0, 1) and one_pass(top=1) == (0, 4)
    assert_answers_of_classify(inbox, top=1)


def test_a_new_photo_has_only_its_own_shard_read_in_full(inbox, monkeypatch):
    one_pass(inbox)
    old, read = {path.name for path in Path("workspace/features").glob("*/*.h5")}, set()
    write_photo(inbox / "é, new.png", [9, 9, 9], 0)
    with monkeypatch.context() as patch:
        for name in ("entries", "features"):
            reader = getattr(StoreReader, name)
            patch.setattr(StoreReader, name, lambda store, file, reader=reader: read.add(file) or reader(store, file))
        assert one_pass() == (1, 1)
    assert len(read) == 1 and not read & old
    assert_answers_of_classify(inbox)


def test_a_new_run_scores_the_stored_vectors(inbox):
    one_pass(inbox)
    write_photo("more/Dusk/0.png", [0, 100, 200], 99)
    zsl.load().add(photos="more", precision="fp32")
    assert_answers_of_classify(inbox)
    assert one_pass() == (0, 0)


def test_a_run_without_photos_needs_no_extraction_either(inbox, trained):
    one_pass(inbox)
    model = zsl.train(**trained.options)
    assert one_pass() == (0, 3) and Inbox.of(Workspace()).photos(model._run.record.models).widths == {
        "vlm_embedding": 16
    }
    assert_answers_of_classify(inbox)


def test_an_emptied_inbox_has_no_rows_and_forgets_no_vector(inbox):
    one_pass(inbox)
    inbox.rename("away")
    assert "is not a folder" in cli("inbox").stderr and len(predictions()) == 9
    inbox.mkdir()
    assert one_pass() == (0, 0) and predictions() == []
    assert len(Inbox.of(Workspace()).photos(Workspace().find().record.models)) == 0
    Path("away").replace(inbox)
    assert cli_json("inbox")["extracted"] == 0
    assert_answers_of_classify(inbox)


@pytest.mark.parametrize("fault", ["between the files", "truncated", "deleted"])
def test_the_next_pass_mends_the_predictions(inbox, fault):
    one_pass(inbox)
    file, scored = Path("workspace/predictions/inbox.parquet"), Path("workspace/predictions/.scored")
    old_photo, old_scored = (inbox / "a.png").read_bytes(), scored.read_bytes()
    write_photo(inbox / "a.png", [250, 9, 9], 0)
    one_pass()
    if fault == "between the files":
        scored.write_bytes(old_scored)
        (inbox / "a.png").write_bytes(old_photo)
    elif fault == "truncated":
        file.write_bytes(file.read_bytes()[:100])
    else:
        shutil.rmtree(file.parent)
    assert one_pass()[1] == 3
    assert_answers_of_classify(inbox)


def test_a_reader_meets_each_photo_once_while_a_new_run_is_written(inbox, monkeypatch):
    one_pass(inbox, top=1)
    seen, write_table = [], storage.pq.write_table

    def watched(*arguments):
        write_table(*arguments)
        seen.append([row["id"] for row in predictions()])

    monkeypatch.setattr(storage, "pq", SimpleNamespace(**vars(storage.pq) | {"write_table": watched}))
    zsl.load().add(photos=inbox / "day 2", precision="fp32")
    one_pass(top=1)
    assert seen == [["a.png", "b.png", "day 2/c.png"]] * 2


def test_the_stored_vectors_are_read_while_a_shard_is_replaced(inbox, monkeypatch):
    assert Inbox.of(Workspace()) is None
    one_pass(inbox)
    features = StoreReader.features

    def after_a_pass(store, file):
        monkeypatch.setattr(StoreReader, "features", features)
        (inbox / "a.png").unlink()
        one_pass()
        return features(store, file)

    monkeypatch.setattr(StoreReader, "features", after_a_pass)
    model, vectors = zsl.load(), Inbox.of(Workspace()).photos(Workspace().find().record.models)
    assert list(vectors.ids) == ["b.png", "day 2/c.png"]
    ours, expected = (
        model.embed(each, precision="fp32")["embedding"].to_pylist()
        for each in (np.hstack([*vectors.take().values()]), inbox)
    )
    np.testing.assert_allclose(ours, expected, rtol=1e-2, atol=1e-2)


def test_mistakes_get_a_message(inbox):
    assert "has no inbox yet" in cli("inbox").stderr
    assert "holds the workspace" in cli("inbox", ".").stderr
    assert "no finished run" in cli("inbox", inbox, "--workspace", "typo").stderr and not Path("typo").exists()
