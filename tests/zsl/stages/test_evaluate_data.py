"""`evaluate DATA` and `compare`."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.stats import ttest_rel
from sklearn.metrics import balanced_accuracy_score, top_k_accuracy_score
from sklearn.utils.class_weight import compute_sample_weight

import zsl
from tests.helpers import World, cli, write_features


@pytest.fixture(scope="module")
def fresh(blurred):
    """New photos in unequal numbers, under ids that say nothing."""
    world, _ = blurred
    labels = np.repeat(np.arange(40), 3 + np.arange(40) % 7)
    names = np.array(world.names)[labels]
    table = write_features(
        world.folder / "fresh.parquet", map(str, range(len(labels))), names, world.draw(world.attributes[labels])
    )
    return table, names


@pytest.fixture(scope="module")
def other(blurred):
    world, _ = blurred
    return zsl.train(**world.options(split=world.split, encoder="eszsl", workspace=world.folder / "other"))


def answers(model, table, **options):
    return np.array(model.classify(table, top=1, unknown=0, **options)["class_name"].to_pylist())


def test_the_figures_are_scikit_learns(blurred, fresh):
    (_, model), (table, names) = blurred, fresh
    result, predicted = model.evaluate(table), answers(model, table)
    assert result["accuracy"] == pytest.approx(balanced_accuracy_score(names, predicted))
    assert result["photo_accuracy"] == pytest.approx((names == predicted).mean()) != result["accuracy"]
    wide = (
        model.classify(table, top=99, unknown=0)
        .to_pandas()
        .pivot(index="id", columns="class_name", values="probability")
    )
    scores, weights = wide.loc[list(map(str, range(len(names))))], compute_sample_weight("balanced", names)
    assert result["top5"] == pytest.approx(top_k_accuracy_score(names, scores, k=5, sample_weight=weights))
    assert result["n_photos"] == len(names) == sum(row["n_photos"] for row in result["per_class"])
    for pair in result["confusions"]:
        assert {(names[int(id)], predicted[int(id)]) for id in pair["ids"]} == {(pair["label"], pair["predicted"])}
    assert result["confusions"][0]["label"] in Path(result["report"]).read_text()


def test_trained_photos_are_known_under_any_name_and_unknown_labels_are_counted_apart(blurred, monkeypatch):
    world, model = blurred
    withheld = set(pq.read_table(model.run_dir / "predictions.parquet")["id"].to_pylist())
    labels = np.array(world.names, object)[world.labels]
    labels[:3] = "<b>Dodo"
    rounded = world.features.astype(np.float16).astype(np.float32)
    write_features("all.parquet", [f"copy of {id}" for id in world.ids], [each.upper() for each in labels], rounded)
    done = cli("evaluate", "all.parquet", "--workspace", world.workspace, "--json")
    result = json.loads(done.stdout)
    assert set(result["trained_on"]) == {f"copy of {id}" for id in world.ids if id not in withheld}
    assert result["unknown_labels"] == {"<B>DODO": 3} and result["n_photos"] == len(withheld) - 3
    assert result["seen"] == pytest.approx(model.metrics["generalized"]["seen"], abs=0.01)
    assert "<B>DODO" not in Path(result["report"]).read_text()
    assert "Left out: 3 photos with labels" in cli("evaluate", "all.parquet", "--workspace", world.workspace).stdout


def test_among_gives_the_protocols_zero_shot_figure(blurred):
    world, model = blurred
    result = model.evaluate(world.table, among="unseen")
    assert result["accuracy"] == pytest.approx(model.metrics["zero_shot"]["accuracy"])
    assert result["n_not_among"] == (world.labels >= 10).sum()


def test_what_cannot_be_scored_is_refused(blurred):
    world, model = blurred
    write_features("dodos.parquet", ["a", "b"], ["Dodo"] * 2, world.features[:2])
    with pytest.raises(zsl.ZslError, match=r'no photo to score.*"Dodo"'):
        model.evaluate("dodos.parquet")
    with pytest.raises(zsl.ZslError, match="`shot` is for the run's own photos"):
        model.evaluate(world.table, shot=1)


def test_a_small_evaluation_leaves_the_headline_rows(blurred):
    _, model = blurred
    before = model.metrics["few_shot"]
    assert {row["n_query"] for row in model.evaluate(query=1, way=5, shot=1)["few_shot"]} == {1}
    assert [row for row in model.metrics["few_shot"] if row in before] == before


def test_compare_is_a_paired_test_over_classes(blurred, other, fresh):
    (_, model), (table, names) = blurred, fresh
    each = [
        [(answers(run, table) == names)[names == name].mean() for name in np.unique(names)] for run in (model, other)
    ]
    result, gains = zsl.compare(model, other, table), np.subtract(each[1], each[0])
    assert result["difference"] == pytest.approx(gains.mean())
    assert result["interval"] == pytest.approx(list(ttest_rel(each[1], each[0]).confidence_interval()))
    assert abs(np.diff(result["changes"][0]["accuracy"])[0]) == pytest.approx(np.abs(gains).max())


def test_compare_without_data_takes_the_withheld_photos_and_sees_additions(blurred, other):
    world, model = blurred
    expected = other.metrics["zero_shot"]["accuracy"] - model.metrics["zero_shot"]["accuracy"]
    assert zsl.compare(model, other, among="unseen")["difference"] == pytest.approx(expected)
    rows = (world.labels < 10) & (np.arange(len(world.ids)) % 2 == 0)
    added = other.add(photos=world.write_table("some.parquet", rows))
    arguments = "compare", other.run_id, added.run_id, "--workspace", world.folder / "other"
    result = json.loads(cli(*arguments, "--json").stdout)
    assert result["n_left_out"] == rows.sum()
    rest = added.evaluate(world.table)
    assert result["accuracy"][0] != result["accuracy"][1] == pytest.approx(rest["accuracy"])
    assert f"differs by {100 * result['difference']:+.1f} points" in cli(*arguments).stdout


def test_tight_classes_without_a_sheet(tmp_path):
    world = World(tmp_path, n_class=8, n_unseen=2, n_photo=10, blur=0.1, names=["a", "b", "killer+whale"])
    model = zsl.train(world.table, split=world.split)
    labels = [world.names[label].replace("+", " ") for label in world.labels]
    write_features("new.parquet", world.ids, labels, world.draw(world.attributes[world.labels]))
    result = model.evaluate("new.parquet")
    assert (result["trained_on"], result["n_photos"]) == ([], 60)
    compared = zsl.compare(model, model, "new.parquet")
    assert (compared["n_classes"], compared["accuracy"][0]) == (6, result["accuracy"])
    assert zsl.compare(model, model, among="Seen")["accuracy"] == [1, 1]
