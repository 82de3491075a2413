"""The limits that only a large catalogue reaches, lowered so that a small one does."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

import zsl
from tests.helpers import prototypes_of, write_csv, write_features
from zsl.data.readers import feature_table
from zsl.data.vectors import Vectors
from zsl.encoders import ridge
from zsl.encoders.weighted import DAMPING_FROM_COSINE, Damping
from zsl.sampling import even_sample
from zsl.storage.run import Run
from zsl.zero_shot.classifier import top_probabilities
from zsl.zero_shot.folds import Seen, make_folds

seeds = st.integers(0, 2**16)


@given(st.integers(1, 9), st.integers(1, 40), st.integers(0, 30), seeds)
def test_chosen_rows_are_read_whatever_the_chunks(n_chunk, size, n_row, seed):
    features, rows = np.arange(60, dtype=np.float32).reshape(30, 2), np.random.default_rng(seed).permutation(30)[:n_row]
    vectors = Vectors(2, lambda: iter(np.array_split(features, n_chunk)))
    for chosen in (rows, np.sort(rows)):
        parts = list(vectors.at(chosen).batches(size))
        assert np.array_equal(np.concatenate([features[:0], *parts]), features[chosen])
        assert all(len(part) == size for part in parts[:-1])
    assert np.array_equal(vectors.take(rows), features[rows])


@given(st.lists(st.integers(1, 30), min_size=1, max_size=8), st.integers(1, 200), seeds)
def test_a_sample_cuts_the_largest_classes_and_no_more_than_it_must(sizes, most, seed):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    cap = max([2, *(cap for cap in range(31) if sum(min(size, cap) for size in sizes) <= most)])
    assert np.bincount(labels[even_sample(labels, most, 2, seed)]).tolist() == [min(size, cap) for size in sizes]


@pytest.mark.parametrize("seed", range(4))
def test_nystroms_ridge_is_the_regression_on_the_anchors_with_the_best_left_out_error(monkeypatch, seed):
    monkeypatch.setattr(ridge, "MAX_ANCHORS", 10)
    chance, ridges = np.random.default_rng(seed), (0.01, 0.1, 1, 10)
    points = chance.normal(size=(40, 5))
    targets = np.sin(points @ chance.normal(size=(5, 3)) / 3) + 0.3 * seed * chance.normal(size=(40, 3))
    kernel = np.exp(-0.2 * np.square(points[:, None] - points[::4]).sum(-1))

    def weights(rows, penalty):
        return np.linalg.solve(kernel[rows].T @ kernel[rows] + penalty * kernel[::4], kernel[rows].T @ targets[rows])

    def error(penalty):
        return sum(np.square(kernel[k] @ weights(np.arange(40) != k, penalty) - targets[k]).sum() for k in range(40))

    ours = ridge.kernel_ridge(torch.tensor(points).float(), torch.tensor(targets).float(), 0.2, ridges)
    np.testing.assert_allclose(ours, weights(slice(None), min(ridges, key=error)), atol=2e-3)


@pytest.mark.parametrize("encoder", ["weighted", "kernel"])
def test_a_sample_fits_the_encoder_and_every_photo_moves_its_prototype(world, monkeypatch, encoder):
    monkeypatch.setattr("zsl.training.fitting.MAX_NUMBERS_FITTED", 24 * 24 * 10)
    monkeypatch.setattr("zsl.encoders.ridge.MAX_ANCHORS", 12)
    monkeypatch.setattr("zsl.encoders.kernel.MAX_CLASSES_TO_CHOOSE_BY", 12)
    model = zsl.train(**world.options(data=world.write_table("seen.parquet", world.labels >= 6), encoder=encoder))
    run = Run(model.run_dir)
    classifier = run.classifier(torch.device("cpu"))
    means = classifier.evidence.encoder.embed(torch.tensor(world.features)).view(30, 25, -1).mean(1)
    torch.testing.assert_close(classifier.means[6:], means[6:], atol=1e-4, rtol=0)
    assert classifier.n_photos[6:].tolist() == [25] * 24 and len(classifier.evidence.encoder.weights) == 12
    answers = model.classify(world.write_table("new.parquet", world.labels < 6), among="unseen", top=1).to_pylist()
    assert np.mean([row["id"].startswith(row["class_name"]) for row in answers]) > 0.8


def test_the_estimates_are_those_of_all_photos_and_not_of_the_sample(blurred, monkeypatch):
    def seen_accuracy():
        return zsl.train(**blurred[0].options(workspace="here")).metrics["validation"]["seen"]

    whole = seen_accuracy()
    monkeypatch.setattr("zsl.training.fitting.MAX_NUMBERS_FITTED", 24 * 40 * 3)
    assert seen_accuracy() == pytest.approx(whole, abs=0.08)


def test_a_table_that_changes_between_passes_is_noticed(world):
    vectors = feature_table.read(world.table, labelled=True)
    world.write_table(world.table.name, slice(700))
    with pytest.raises(zsl.ZslError, match="changed while it was being read"):
        vectors.take()


def test_small_chunks_and_files_change_no_result(model, shared_world, world, monkeypatch):
    expected = model.classify(shared_world.table, explain=True, unknown=0.1)
    monkeypatch.setattr("zsl.data.vectors.NUMBERS_PER_CHUNK", 24 * 100)
    chunked = zsl.train(**world.options(split=world.split))
    assert pq.ParquetFile(chunked.run_dir / "photos.parquet").num_row_groups > 2
    np.testing.assert_allclose(prototypes_of(chunked)[1], prototypes_of(model)[1], atol=1e-4)
    for figure, value in model.metrics["generalized"].items():
        assert chunked.metrics["generalized"][figure] == pytest.approx(value, abs=1e-5)
    answers = chunked.classify(world.table, explain=True, unknown=0.1)
    assert all(answers[column] == expected[column] for column in ("id", "class_name", "explanation"))
    added = chunked.add(attributes=write_csv("new.csv", [world.rows()[0], ["New", *[50] * 6]]))
    assert added.evaluate(episodes=20)["few_shot"] == model.evaluate(episodes=20)["few_shot"]


def test_a_fault_in_a_later_chunk_is_named_by_its_row(world, monkeypatch):
    monkeypatch.setattr("zsl.data.vectors.NUMBERS_PER_CHUNK", 24 * 100)
    world.features[432, 3] = np.nan
    for command in (zsl.check, zsl.train):
        with pytest.raises(zsl.ZslError, match="row 433: the embedding holds"):
            command(write_features("bad.parquet", world.ids, map(str, world.labels), world.features))


def test_episodes_from_a_sample_have_the_photos_that_they_ask_for(model, monkeypatch):
    monkeypatch.setattr("zsl.answering.pools.MAX_NUMBERS", 24)
    monkeypatch.setattr("zsl.answering.pools.MIN_PHOTOS_PER_CLASS", 1)
    (row,) = model.evaluate(way=6, shot=7, query=4, episodes=20)["few_shot"]
    assert row["n_classes"] == 6 and row["accuracy"] > 0.9


def test_a_fold_of_many_classes_tests_some_of_them_well():
    labels = torch.arange(8000).repeat_interleave(8)
    (fold,) = make_folds(Seen({}, labels, torch.zeros(8000, 1)), 1, 0)
    assert 2**23 < len(fold.test) * 8000 <= 2**24 and not torch.isin(fold.test, fold.training).any()
    assert labels[fold.test].bincount(minlength=8000)[fold.held_out].unique().tolist() == [0, 5]


def test_a_batch_too_large_to_refine_is_refused(model, shared_world, monkeypatch):
    monkeypatch.setattr("zsl.zero_shot.transductive.MAX_SCORES", 3000)
    for work in (model.evaluate, lambda **options: model.classify(shared_world.table, **options)):
        with pytest.raises(zsl.ZslError, match="at most 100 photos with 30 classes"):
            work(transductive=True)


@given(st.floats(0.1, 100), seeds)
def test_top_probabilities_are_those_of_the_softmax(inverse_temperature, seed):
    scores = inverse_temperature * torch.randn(4, 9, generator=torch.Generator().manual_seed(seed))
    scores[:, 0] = -torch.inf
    torch.testing.assert_close(top_probabilities(scores, scores.topk(3).values), scores.softmax(-1).topk(3).values)


@pytest.mark.parametrize("options", [{}, {"explain": True, "unknown": 0.1}, {"confidence": 0.9}, {"among": "unseen"}])
def test_batches_in_threads_give_the_answers_of_one_batch(options, blurred, monkeypatch):
    world, model = blurred
    expected = model.classify(world.table, **options).to_pandas()
    monkeypatch.setattr("zsl.data.vectors.NUMBERS_PER_CHUNK", 24 * 100)
    monkeypatch.setattr("zsl.answering.ranker.SCORES_PER_BATCH", 40 * 30)
    monkeypatch.setattr("zsl.zero_shot.ranking.SCORES_IN_CACHE", 40 * 7)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(torch, "set_num_threads", lambda threads: counts.append(threads))
    counts = []
    pd.testing.assert_frame_equal(model.classify(world.table, **options).to_pandas(), expected, atol=1e-5)
    assert counts.count(1) > 1


@pytest.mark.parametrize("dim", [8, 120, 1000])  # in which a photo resembles many classes, few, and none
def test_damping_among_many_classes_is_the_plain_sum_also_when_exported(dim, monkeypatch):
    directions, photos = normalize(torch.randn(2, 300, dim, generator=torch.Generator().manual_seed(0)), dim=-1)
    damping = Damping(directions, directions.flip(0))
    likeness = (photos @ directions.T - DAMPING_FROM_COSINE).clamp(min=0)
    expected = normalize(photos - likeness @ damping.removal, dim=-1)
    torch.testing.assert_close(damping(photos), expected)
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: True)
    monkeypatch.setattr(torch.Tensor, "numpy", None)
    assert torch.allclose(damping(photos), expected, atol=1e-5)
