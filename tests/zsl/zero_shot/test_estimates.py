"""Estimates without a split, and the sets of `--confidence`."""

import re

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import zsl
from tests.helpers import World, write_csv, write_features
from zsl.encoders import encoder_named
from zsl.report import findings
from zsl.report.figures import too_wide
from zsl.storage.run import Run
from zsl.zero_shot.bursts import find_bursts
from zsl.zero_shot.evidence import Recipe
from zsl.zero_shot.fitting import fit
from zsl.zero_shot.folds import Seen, make_folds
from zsl.zero_shot.ranking import best_scores


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    """A field guide: 120 rows without photos, two of them alike, and 40 with. Returns new photos of all too."""
    world = World(tmp_path_factory.mktemp("guide"), n_class=160, n_unseen=120, n_photo=10, blur=2)
    world.attributes[1] = world.attributes[0]
    write_csv(world.sheet, world.rows())
    model = zsl.train(**world.options(data=world.write_table("seen.parquet", world.labels >= 120)))
    return world, model, world.write_table("new.parquet", features=world.draw(world.attributes[world.labels]))


def test_the_estimates_hold_when_most_rows_have_no_photos(guide):
    _, model, new = guide
    zero_shot, among_all = model.metrics["zero_shot"], model.metrics["generalized"]
    true, (low, high) = model.evaluate(new), zero_shot["interval"]
    assert low < model.evaluate(new, among="unseen")["accuracy"] < high < low + 0.35
    for group in ("seen", "unseen"):
        assert among_all[group] == pytest.approx(true[group], abs=0.08)
    assert among_all["unseen"] <= zero_shot["accuracy"] and zero_shot["n_classes"] == 120


def test_the_report_opens_with_advice_and_lists_only_mistakes_of_the_real_task(guide):
    world, model, _ = guide
    page = model.report().read_text()
    assert page.index("How sure that is") < page.index("What to do next") < page.index("Zero-shot, among")
    advised = re.findall(r"<li>(.*?)</li>", re.search(r'id="photograph-next">(.*?)</ol>', page, re.DOTALL)[1])
    assert len(advised) == 5 and set(world.names[:2]) <= set(advised) <= set(world.unseen)
    assert "<li>Class 0000, Class 0001</li>" in page
    rows = pq.read_table(model.run_dir / "predictions.parquet").to_pylist()
    as_seen = {(row["id"], row["predicted"]) for row in rows if row["seen"]}
    pairs = findings.confusions(Run(model.run_dir))
    assert pairs and all((id, pair["predicted"]) in as_seen for pair in pairs for id in pair["ids"])


def test_a_wide_interval_is_named_with_its_remedy(guide):
    run, figures = (
        Run(guide[1].run_dir),
        {"estimated": True, "n_unseen": 120, "zero_shot": {"interval": [0.2, 0.7], "n_classes": 120}},
    )
    assert "20% to 70%. Photos of more classes" in too_wide(run, figures)[0]
    assert too_wide(run, figures | {"zero_shot": {"interval": [0.5, 0.7], "n_classes": 120}}) == []


@pytest.mark.parametrize("among", ["all", "unseen", "seen", [f"Class {number:04}" for number in range(0, 160, 4)]])
def test_sets_hold_the_truth_as_often_as_asked(guide, among):
    world, model, new = guide
    sets = model.classify(new, among=among, confidence=0.9).to_pandas()
    sets["label"] = sets.id.str.partition("/")[0]
    candidates = {"all": world.names, "unseen": world.unseen, "seen": world.names[120:]}.get(str(among), among)
    photos = sets[sets.label.isin(candidates)].assign(holds=lambda rows: rows.label == rows.class_name).groupby("id")
    assert photos.holds.any().mean() == pytest.approx(0.91, abs=0.04)
    assert (photos["rank"].max() == photos.size()).all() and photos.size().min() == 1 < photos.size().max()
    assert photos.probability.apply(lambda each: each.is_monotonic_decreasing).all()


def test_a_certainty_that_the_photos_cannot_give_keeps_every_class(guide, caplog):
    world, model, _ = guide
    assert len(model.classify(world.features[:1], confidence=1)) == 160 and "too few photos" in caplog.text


def test_no_held_out_photo_is_scored_on_a_calibration_that_its_class_chose(shared_world):
    world, kind = shared_world, encoder_named("weighted")
    features, labels, attributes = map(torch.as_tensor, (world.features, world.labels, world.attributes))
    fitted = fit(({"embedding": features}, labels), attributes, Recipe(kind, 0, torch.zeros(6, 0)))
    before = [fold.classifier.calibration for fold, _ in fitted.cross_calibrated()]
    for fold in fitted.folds:
        fold.embeddings[fold.labels % 2 == 0] *= 0.3
    for calibration, (fold, scored) in zip(before, fitted.cross_calibrated(), strict=True):
        if (held_out := fold.labels[scored & ~fold.is_seen]).numel():
            assert (fold.classifier.calibration == calibration) == bool((held_out % 2 == 0).all())


@given(st.lists(st.lists(st.integers(1, 4), min_size=2, max_size=6), min_size=3, max_size=8), st.integers(0, 99))
def test_a_burst_stays_on_one_side_of_every_fold(sizes, seed):
    chance, sizes = np.random.default_rng(seed), [*sizes, [3]]  # The last is one burst.
    burst = np.repeat(np.arange(sum(map(len, sizes))), np.concatenate(sizes))
    labels = np.repeat(np.arange(len(sizes)), list(map(sum, sizes)))
    features = chance.normal(size=(burst.max() + 1, 64))[burst] + 0.02 * chance.normal(size=(len(burst), 64))
    seen = Seen({"embedding": torch.as_tensor(features)}, torch.as_tensor(labels), torch.zeros(len(sizes), 1))
    bursts = find_bursts(seen.views["embedding"], seen.labels)
    assert bursts.tolist() == np.searchsorted(burst, burst).tolist()
    for fold in make_folds(seen, 5, seed, bursts):
        assert not set(burst[fold.training]) & set(burst[fold.test])
        assert set(labels[fold.training]) == set(np.flatnonzero(~fold.held_out.numpy()))


def test_bursts_do_not_flatter_the_estimate(tmp_path):
    world = World(tmp_path, n_class=20, n_photo=4, blur=4)
    features = np.repeat(world.features, 5, 0) + 0.1 * world.chance.normal(size=(400, 24)).astype(np.float32)
    write_features("bursts.parquet", map(str, range(400)), np.array(world.names)[np.repeat(world.labels, 5)], features)
    model, labels = zsl.train("bursts.parquet"), np.repeat(np.arange(20), 50)
    write_features(
        "new.parquet", map(str, range(1000)), np.array(world.names)[labels], world.draw(world.attributes[labels])
    )
    assert model.metrics["generalized"]["seen"] < model.evaluate("new.parquet")["accuracy"] + 0.1


@given(st.integers(1, 3), st.integers(1, 2500), st.integers(0, 99))
def test_the_best_scores_are_those_of_a_full_sort(k, n_class, seed):
    scores = torch.randn(7, max(k, n_class), generator=torch.Generator().manual_seed(seed))
    values, classes = best_scores(scores, k)
    assert values.equal(scores.sort(descending=True).values[:, :k]) and scores.gather(1, classes).equal(values)


def test_more_photos_of_some_classes_do_not_cost_them_their_answers(tmp_path):
    """With two photos each and a sheet that says everything, the folds would want photos to count for nothing."""
    world = World(tmp_path, n_class=40, n_photo=30, blur=2)
    place, some = np.arange(len(world.ids)) % 30, world.labels < 8
    model = zsl.train(**world.options(data=world.write_table("few.parquet", place < 2)))
    assert Run(model.run_dir).record.chosen["prior_weight"] <= 1
    asked = world.write_table("asked.parquet", some & (place >= 15))
    grown = model.add(photos=world.write_table("more.parquet", some & (place >= 2) & (place < 15)))
    assert grown.evaluate(asked)["accuracy"] >= model.evaluate(asked)["accuracy"]


def test_a_stray_photo_does_not_make_bursts_of_tight_classes():
    chance, labels = torch.Generator().manual_seed(0), torch.arange(5).repeat_interleave(8)
    features = torch.randn(5, 64, generator=chance)[labels] + 0.02 * torch.randn(40, 64, generator=chance)
    features[0] = features[-1]
    assert find_bursts(features, labels).tolist() == list(range(40))


def test_without_validation_photos_a_set_keeps_every_class(tmp_path, caplog):
    world = World(tmp_path, n_class=6, n_photo=1)
    assert len(zsl.train(world.table).classify(world.features[:1], confidence=0.9)) == 6
    assert "too few photos to rule classes out" in caplog.text
