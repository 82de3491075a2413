import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import zsl
from tests.helpers import write_csv
from zsl.options import TrainOptions
from zsl.stages.train import fit_run
from zsl.storage.workspace import Workspace


def published_id():
    (run_id,) = set(pq.read_table("workspace/prototypes.parquet")["run_id"].to_pylist())
    assert zsl.load().run_id == run_id
    return run_id


def test_promote_rolls_back_until_the_next_training_and_prune_spares_it(world):
    ids = [zsl.train(**world.options(seed=seed)).run_id for seed in range(3)]
    assert published_id() == ids[2]
    zsl.promote(ids[0])
    assert zsl.prune(keep=1) == [ids[1]]
    assert published_id() == ids[0] and [run["published"] for run in zsl.runs()] == [True, False]
    assert zsl.train(**world.options()).run_id == published_id()


@pytest.mark.parametrize(
    ("spoilt", "margin", "held_back"), [(True, 0.05, True), (True, 0.9, False), (False, 0.05, False)]
)
def test_a_run_is_held_back_only_if_it_falls_by_more_than_the_margin(world, spoilt, margin, held_back):
    zsl.train(**world.options())
    header, *rows = world.rows()
    values = np.roll(world.attributes, int(spoilt), axis=0)
    sheet = write_csv("new.csv", [header, *([row[0], *value] for row, value in zip(rows, values, strict=True))])
    with Workspace().draft() as draft:
        fit_run(draft, TrainOptions(**world.options(attributes=sheet)), margin)
        assert bool(draft.record.held_back) == held_back


def test_a_run_that_lacks_a_file_is_passed_over_with_a_warning(world, caplog):
    first, second = zsl.train(**world.options()), zsl.train(**world.options())
    (second.run_dir / "model.safetensors").unlink()
    assert zsl.load().run_id == first.run_id and "lacks model.safetensors" in caplog.text


def test_a_moved_workspace_works_without_its_data(model, shared_world):
    shutil.copytree(shared_world.workspace, "moved")
    record = Path("moved/runs", model.run_id, "run.json")
    record.write_text(record.read_text().replace(str(shared_world.folder), "/gone"))
    assert zsl.load("moved").evaluate(episodes=9)["few_shot"] == model.evaluate(episodes=9)["few_shot"]
    record.write_text(record.read_text().replace('"format_version": 4', '"format_version": 99'))
    with pytest.raises(zsl.ZslError, match="Upgrade zsl"):
        zsl.load("moved")


@pytest.mark.parametrize(("run", "message"), [(None, "has no finished run"), ("../x", 'has no run "../x"')])
def test_a_missing_run_says_what_to_do(run, message):
    with pytest.raises(zsl.ZslError, match=message):
        zsl.load("empty", run=run)
