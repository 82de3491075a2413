"""One true record of figures for each run, and the answers that `--accept` marks by it."""

import logging
import re

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

import zsl
from tests.helpers import ROOT, Small, World, cli, cli_json, write_csv, write_features


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Eight classes that overlap, a model of 80 photos of each, and new photos."""
    world = World(tmp_path_factory.mktemp("shop"), n_class=8, n_photo=80, dim=64, blur=5)
    labels = np.arange(4000) % 8
    names = np.array(world.names)[labels]
    new = write_features(
        world.folder / "new.parquet", map(str, range(4000)), names, world.draw(world.attributes[labels])
    )
    return world, zsl.train(world.table, workspace=world.workspace), new, names


def test_accepted_answers_are_right_as_often_as_promised(shop, caplog):
    _, model, new, names = shop
    with caplog.at_level(logging.INFO, "zsl"):
        rows = model.classify(new, accept=0.95, top=2).to_pandas()
    first, promised = rows[rows["rank"] == 1], model.acceptance(0.95)
    is_right = first.class_name.to_numpy() == names
    assert (
        is_right.mean() < 0.92 < 0.95 <= is_right[first.accepted].mean() and not rows.accepted[rows["rank"] == 2].any()
    )
    assert 0.3 < first.accepted.mean() == pytest.approx(promised["share"], abs=0.07)
    assert f"About {promised['share']:.0%} of the answers need no person" in caplog.text
    assert model.acceptance(0.8)["threshold"] < promised["threshold"]
    assert "accepted" not in model.classify(new).column_names


def test_an_unknown_photo_is_never_accepted(shop):
    world, model, _, _ = shop
    strangers = -30 * world.features[:40].mean(0) + world.features[:40]
    rows = model.classify(strangers, accept=0.8, top=1, unknown=0).to_pandas()
    assert (rows.probability > model.acceptance(0.8)["threshold"]).any() and not rows.accepted.any()


def test_the_sql_recipe_accepts_the_same_answers(shop):
    world, model, new, _ = shop
    model.embed(new, accept=0.95, output="embeddings.parquet")
    query = re.search(r"```sql\n(.*?)```", (ROOT / "docs/guides/shipping.md").read_text(), re.DOTALL)[1]
    found = duckdb.sql(query.replace("workspace/", f"{world.workspace}/")).df().set_index("id")
    expected = model.classify(new, accept=0.95, top=1).to_pandas().set_index("id").loc[found.index]
    assert expected.accepted.any() and (found.accepted != expected.accepted).sum() <= 1


@pytest.mark.parametrize("option", [{"among": ["Class 0000", "Class 0001"]}, {"head": "prototype"}, {"accept": 95}])
def test_what_no_threshold_was_proven_for_is_refused(shop, option):
    with pytest.raises(zsl.ZslError, match="`accept`"):
        shop[1].classify(shop[0].features[:1], **{"accept": 0.95} | option)


def test_every_place_shows_the_same_true_figure(shop):
    world, model, new, _ = shop
    headline = model.metrics["headline"]
    (low, high), shown = headline["interval"], f"{100 * headline['value']:.1f}%"
    assert low < model.evaluate(new)["accuracy"] < high < low + 0.08 and headline["n_photos"] == 640
    assert zsl.runs(world.workspace)[0]["headline"] == headline
    assert model.metrics["validation"]["seen"] == model.metrics["generalized"]["seen"] == headline["value"]
    assert shown in cli("runs", "--workspace", world.workspace).stdout and shown in model.report().read_text()


def test_precision_recall_and_the_matrix_count_each_photo_once(shop):
    world, model, new, names = shop
    own = pq.read_table(model.run_dir / "predictions.parquet").to_pandas().query("seen")
    assert sorted(own.id) == world.ids
    answers = model.classify(new, top=1, unknown=0)["class_name"].to_pylist()
    for result, pair in (
        (model.evaluate(episodes=2), (own.label, own.predicted)),
        (model.evaluate(new), (names, answers)),
    ):
        rows = sorted(result["per_class"], key=lambda row: row["class_name"])
        precision, recall, _, count = precision_recall_fscore_support(*pair)
        found = [[row[key] for row in rows] for key in ("precision", "recall", "n_tested")]
        assert np.allclose(found, [precision, recall, count])
        cells = [[result["confusion_matrix"][label].get(answer, 0) for answer in world.names] for label in world.names]
        assert cells == confusion_matrix(*pair).tolist()


def test_explain_names_the_nearest_labelled_photos(shop):
    world, model, new, _ = shop
    asked = pq.read_table(new)[:20]
    points, known = (np.stack(model.embed(each)["embedding"].to_pylist()) for each in (asked, world.table))
    rows = model.classify(asked, top=2, explain=True, unknown=0).to_pylist()
    for point, *pair in zip(points, rows[::2], rows[1::2], strict=True):
        for name in (row["class_name"] for row in pair):
            distances = np.where(world.labels == world.names.index(name), ((known - point) ** 2).sum(1), np.inf)
            assert f"nearest labelled photo of {name}: {world.ids[distances.argmin()]}" in pair[0]["explanation"]


@pytest.mark.parametrize("n_photo", [1, 2])
def test_a_handful_of_photos_promises_nothing_and_asks_for_more(n_photo, caplog):
    model = (world := Small("few", n_class=4, n_photo=n_photo, blur=0.1)).train()
    page = model.report().read_text()
    assert model.metrics["lacking"] == dict.fromkeys(world.names, 5 - n_photo)
    assert "too few photos to tell how often" in page and "times in 100" not in page and "No class needs" not in page
    assert not any(model.classify(world.features, accept=0.95)["accepted"].to_pylist())
    assert re.search(r"No answer is accepted.* about \d+ more answers", caplog.text)


def test_many_added_rows_get_the_figures_of_a_training_with_them(caplog):
    world = Small("guide", n_class=60, blur=2)
    data, rows = world.write_table("some.parquet", world.labels < 12), world.rows()
    first = world.train(data=data, attributes=write_csv("first.csv", rows[:13]))
    added = cli_json("add", "--attributes", write_csv("more.csv", [rows[0], *rows[13:]]))
    whole = world.train(data=data, workspace="whole").metrics
    assert (
        added["zero_shot"] == whole["zero_shot"]
        and first.metrics["zero_shot"]["accuracy"] > 0.5 > whole["zero_shot"]["accuracy"]
    )
    assert added["headline"]["value"] == pytest.approx(whole["headline"]["value"])
    assert zsl.runs()[-1]["headline"] == added["headline"]


def test_a_kept_fit_is_measured_against_the_labels_as_they_are_now():
    first = (world := Small("kept", n_class=4, n_photo=25, blur=0.3)).train()
    second = first.add(labels=pa.table({"id": world.ids[:2], "label": [world.names[1], "reject"]}))
    assert second._run.record.fitted_by == first.run_id and first.metrics["headline"]["value"] == 1
    assert second.metrics["headline"]["n_photos"] == 99
    assert second.metrics["headline"]["value"] == pytest.approx((3 + 25 / 26) / 4)


def test_a_withheld_class_that_gains_photos_is_scored_as_seen_and_its_copies_are_not(caplog):
    world = Small("split", n_class=24, n_photo=10, blur=0.5)
    first = world.train(split=world.split)
    caplog.clear()
    with caplog.at_level(logging.INFO, "zsl"):
        second = first.add(photos=write_features("copy.parquet", ["copy"], world.names[:1], world.features[:1] + 1e-4))
    rows = pq.read_table(second.run_dir / "predictions.parquet").to_pandas().query("label == 'Class 0000'")
    assert second.metrics["copies"] == world.ids[:1] and world.ids[0] in " ".join(second.metrics["notes"])
    assert sorted(rows.id) == world.ids[1:10] and rows.seen.all() and "is scored as a seen class" in caplog.text
    assert "episodes" not in caplog.text


def test_misfiled_photos_are_doubted_also_when_several_share_a_folder():
    world = World(".", n_class=4, n_photo=8, dim=200, blur=3)
    wrong = {8: 0, 16: 0, 17: 0, 1: 3, 25: 1}
    world.labels[list(wrong)] = list(wrong.values())
    rows = zsl.train(world.write_table("misfiled.parquet")).review().to_pandas()
    assert {world.ids[row] for row in wrong} <= set(rows.id[:10][rows.label != rows.suggested])
