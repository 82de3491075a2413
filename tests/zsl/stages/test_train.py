import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import zsl
from tests.helpers import World, prototypes_of, write_csv, write_features
from zsl.registry import ENCODERS

pytestmark = pytest.mark.usefixtures("short_training")


@pytest.mark.parametrize("encoder", ENCODERS)
def test_each_encoder_learns_and_none_learns_from_what_is_withheld(world, encoder):
    options = world.options(split=world.split, encoder=encoder)
    model = zsl.train(**options)
    assert model.metrics["zero_shot"]["accuracy"] > 0.75 and model.metrics["generalized"]["harmonic"] > 0.4

    withheld = np.isin(world.ids, pq.read_table(model.run_dir / "predictions.parquet")["id"].to_pylist())
    assert withheld[world.labels < 6].all() and withheld.sum() == 6 * 25 + 24 * 5
    noise = np.where(withheld[:, None], 50 * world.chance.normal(size=world.features.shape), world.features)
    noisy = zsl.train(**options | {"data": world.write_table("noise.parquet", features=noise)})
    assert noisy.metrics["zero_shot"]["accuracy"] < 0.4
    np.testing.assert_array_equal(prototypes_of(noisy)[1], prototypes_of(model)[1])


def test_an_unseen_classs_attributes_change_no_other_prototype(model, shared_world):
    rows = shared_world.rows()
    rows[1][1:] = [-500, 900, 3, 4, 5, 6]
    other = zsl.train(shared_world.table, attributes=write_csv("other.csv", rows), split=shared_world.split)
    ours, theirs = prototypes_of(model)[1], prototypes_of(other)[1]
    np.testing.assert_array_equal(ours[1:], theirs[1:])
    assert not np.allclose(ours[0], theirs[0])


def test_the_order_of_a_tables_rows_does_not_matter(model, shared_world):
    shuffled = shared_world.write_table("shuffled.parquet", np.random.default_rng(0).permutation(750))
    other = zsl.train(shuffled, attributes=shared_world.sheet, split=shared_world.split)
    np.testing.assert_array_equal(prototypes_of(other)[1], prototypes_of(model)[1])


def test_a_run_records_enough_to_repeat_it(model):
    record = json.loads((model.run_dir / "run.json").read_text())
    again = zsl.train(**record["settings"] | {"workspace": "again"})
    assert json.loads((again.run_dir / "run.json").read_text())["data_fingerprint"] == record["data_fingerprint"]
    assert record["versions"]["torch"] in torch.__version__
    np.testing.assert_array_equal(prototypes_of(again)[1], prototypes_of(model)[1])


def test_a_failed_training_leaves_nothing_behind(world, monkeypatch):
    first = zsl.train(**world.options())
    monkeypatch.setattr("zsl.stages.train.report_run", lambda run: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        zsl.train(**world.options())
    assert list((world.workspace / "runs").iterdir()) == [first.run_dir]
    assert (world.workspace / "prototypes.parquet").read_bytes() == (first.run_dir / "prototypes.parquet").read_bytes()


def test_without_a_split_every_photo_is_used_and_the_estimate_holds(world):
    model = zsl.train(**world.options(data=world.write_table("seen.parquet", world.labels >= 6)))
    table = model.prototypes().to_pydict()
    assert table["n_photos"] == [0] * 6 + [25] * 24 and table["source"] == ["attributes"] * 6 + ["both"] * 24
    answers = model.classify(world.write_table("new.parquet", world.labels < 6), among="unseen", top=1).to_pylist()
    actual = np.mean([row["id"].startswith(row["class_name"]) for row in answers])
    estimate = model.metrics["zero_shot"]
    assert model.metrics["estimated"] and estimate["n_classes"] == 6
    assert abs(estimate["accuracy"] - actual) < estimate["ci95"] < 0.25


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("sizes", [[8, 8, 8, 8, 1], [1, 1, 1, 1, 1], [2, 2, 2]], ids=str)
def test_small_catalogues_work(tmp_path, sizes, encoder):
    world = World(tmp_path, n_class=7, n_photo=8, n_attribute=2, dim=64)
    rows = np.concatenate([8 * label + np.arange(size) for label, size in enumerate(sizes)])
    model = zsl.train(**world.options(data=world.write_table("few.parquet", rows), encoder=encoder))
    assert np.isfinite(prototypes_of(model)[1]).all()
    answers = model.classify(world.write_table("ask.parquet", world.labels < len(sizes)), among="seen", top=1)
    assert np.mean([row["id"].startswith(row["class_name"]) for row in answers.to_pylist()]) > 0.5


def test_five_photos_beside_5000_are_not_drowned(tmp_path):
    world = World(tmp_path, n_class=5, n_photo=5000, n_attribute=2, dim=100)
    place = np.arange(25_000) % 5000
    model = zsl.train(**world.options(data=world.write_table("skewed.parquet", (world.labels == 0) | (place < 5))))
    answers = model.classify(world.write_table("ask.parquet", place >= 4900), top=1).to_pylist()
    assert np.reshape([row["id"].startswith(row["class_name"]) for row in answers], (5, -1)).mean(1).min() > 0.75


def test_without_a_sheet_it_is_a_few_shot_classifier(world):
    model = zsl.train(world.write_table("three.parquet", np.arange(750) % 25 < 3))
    assert set(model.prototypes()["source"].to_pylist()) == {"photos"}
    assert model.metrics["zero_shot"]["accuracy"] is None and model.metrics["generalized"]["seen"] > 0.6
    assert (
        np.mean([row["id"].startswith(row["class_name"]) for row in model.classify(world.table, top=1).to_pylist()])
        > 0.7
    )
    withheld = zsl.train(world.table, split=world.split)
    assert withheld.evaluate(way=5, shot=5)["few_shot"][0]["accuracy"] > 0.8
    assert withheld.prototypes()["class_name"].to_pylist() == world.names[6:]
    assert withheld.metrics["zero_shot"]["accuracy"] is None
    assert set(withheld.classify(world.table, top=99, unknown=0)["class_name"].to_pylist()) == set(world.names[6:])


@pytest.mark.parametrize("encoder", ["weighted", "kernel"])
def test_values_beyond_the_seen_range_still_tell_classes_apart(world, encoder):
    extremes = [[f"Extreme {size}", size, 50, 50, 50, 50, 50] for size in (-90, -20, 230, 400)]
    sheet = write_csv("extremes.csv", world.rows() + extremes)
    points = prototypes_of(zsl.train(world.table, attributes=sheet, encoder=encoder))[1][-4:]
    assert np.linalg.norm(points[:, None] - points, axis=-1)[np.triu_indices(4, 1)].min() > 0.02


def test_a_quick_evaluation_leaves_the_runs_figures(model):
    before = model.metrics["few_shot"]
    model.evaluate(episodes=2, query=1)
    assert model.metrics["few_shot"] == before


def test_a_class_with_photos_may_lack_attributes(world):
    rows = world.rows()
    rows[1][1:] = [""] * 6
    model = zsl.train(**world.options(attributes=write_csv("gap.csv", rows)))
    assert model.prototypes()["source"].to_pylist()[:2] == ["photos", "both"]


def test_episodes_as_asked(blurred):
    _, model = blurred
    defaults = {(row["n_way"], row["n_shot"]) for row in model.evaluate(episodes=2)["few_shot"]}
    assert defaults == {(5, 1), (5, 5), (10, 1), (10, 5)}
    one, same, other = (model.evaluate(way=3, shot=2, query=1, episodes=200, seed=s)["few_shot"] for s in (1, 1, 3))
    assert one == same and one[0]["accuracy"] != other[0]["accuracy"]
    assert other[0] in model.metrics["few_shot"]
    assert model.evaluate(way=3, shot=2, query=1, episodes=3200)["few_shot"][0]["ci95"] == pytest.approx(
        one[0]["ci95"] / 4, rel=0.25
    )


def test_attributes_help_at_one_shot(blurred):
    _, model = blurred
    plain, blended = model.evaluate(way=6, shot=1, head=["prototype", "prototype+attributes"])["few_shot"]
    assert blended["accuracy"] > plain["accuracy"] + 0.03


def test_a_class_with_too_few_photos_is_named(world, caplog):
    model = zsl.train(**world.options(data=world.write_table("few.parquet", slice(22, None)), split=world.split))
    assert '"Class 0000" has fewer' in caplog.text
    with pytest.raises(zsl.ZslError, match=r'need 20 photos per class, and 5 of the 6 .* "Class 0000" has fewer'):
        model.evaluate(way=6, shot=5)


@pytest.mark.parametrize("options", [{"way": 1}, {"episodes": 2.5}, {"head": "nearest"}, {"shot": [1, 0]}])
def test_a_bad_option_is_refused_by_name(model, options):
    with pytest.raises(zsl.ZslError, match=f"^`{next(iter(options))}` cannot be"):
        model.evaluate(**options)


@pytest.mark.gpu
def test_the_gpu_gives_the_figures_of_the_cpu(world):
    cpu, gpu = (zsl.train(**world.options(split=world.split, device=d)).metrics for d in ("cpu", "cuda"))
    assert gpu["zero_shot"]["accuracy"] == pytest.approx(cpu["zero_shot"]["accuracy"], abs=0.02)
    assert gpu["few_shot"][0]["accuracy"] == pytest.approx(cpu["few_shot"][0]["accuracy"], abs=0.02)


def test_thirty_cub_classes_name_ten_more(cub):
    table = pq.read_table(cub / "dinov2-small.parquet").to_pandas()
    lines = (cub / "attributes.csv").read_text().splitlines()
    # Seen classes of the proposed split only, so that this test is no reason to tune on its test classes.
    allowed = set((cub / "splits/proposed/trainvalclasses.txt").read_text().split())
    chosen = np.random.default_rng(0).permutation([line for line in lines if line.split(",")[0] in allowed])[:40]
    Path("forty.csv").write_text("\n".join([lines[0], *chosen]))
    names = [line.split(",")[0] for line in chosen]
    for file, classes in (("seen.parquet", names[:30]), ("new.parquet", names[30:])):
        write_features(file, *(table[table.label.isin(classes)][column] for column in table))
    model = zsl.train("seen.parquet", attributes="forty.csv")
    answers = model.classify("new.parquet", among="unseen", top=1).to_pylist()
    actual, estimate = np.mean([row["id"].startswith(row["class_name"]) for row in answers]), model.metrics["zero_shot"]
    assert actual > 0.55 and abs(estimate["accuracy"] - actual) < estimate["ci95"] < 0.25
