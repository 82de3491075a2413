"""`--transductive`."""

import numpy as np
import pandas as pd
import pytest

import zsl
from tests.helpers import ROOT


def answers(blurred, rows, **options):
    world, model = blurred
    table = model.classify(world.write_table("batch.parquet", rows), among="unseen", top=1, **options)
    return {row["id"]: row["class_name"] for row in table.to_pylist()}


def gain(blurred, rows):
    plain, refined = (answers(blurred, rows, transductive=flag) for flag in (False, True))
    return np.mean([id.startswith(refined[id]) - id.startswith(plain[id]) for id in plain])


def test_a_balanced_batch_gains(blurred):
    assert gain(blurred, np.arange(250)) > 0.01
    figures = blurred[1].evaluate(transductive=True, episodes=2)
    assert figures["transductive"]["zero_shot"]["accuracy"] > figures["zero_shot"]["accuracy"] + 0.01


def test_skewed_batches_and_those_that_lack_most_classes_lose_nothing(blurred):
    chance = np.random.default_rng(0)
    counts = [chance.multinomial(110, chance.dirichlet(np.ones(10))).clip(max=25) for _ in range(8)]
    assert np.mean([gain(blurred, np.flatnonzero(np.arange(25) < each[:, None])) for each in counts]) >= 0
    assert np.mean([gain(blurred, np.arange(first, first + 50)) for first in range(0, 250, 50)]) >= 0


def test_a_single_photo_gets_the_plain_answer(blurred):
    world, model = blurred
    photo = world.write_table("one.parquet", [3])
    refined, plain = (model.classify(photo, transductive=each).to_pydict() for each in (True, False))
    assert refined == plain | {"probability": pytest.approx(plain["probability"], abs=1e-5)}


def test_the_order_of_the_photos_does_not_matter(blurred):
    rows = np.arange(250)
    assert answers(blurred, rows, transductive=True) == answers(blurred, rows[::-1], transductive=True)


def test_it_is_scored_on_a_split_only(world):
    with pytest.raises(zsl.ZslError, match="Train with `attributes` and `split`"):
        zsl.train(**world.options()).evaluate(transductive=True)


def test_a_batch_of_one_group_loses_nothing_among_all_classes(blurred):
    world, model = blurred
    for rows in (world.labels < 10, world.labels >= 10):
        batch = world.write_table("group.parquet", rows)
        plain, refined = (model.classify(batch, top=1, transductive=flag).to_pylist() for flag in (False, True))
        right = [sum(row["id"].startswith(row["class_name"]) for row in each) for each in (plain, refined)]
        assert right[1] > right[0]


def test_a_batch_does_not_spoil_prototypes_of_one_real_photo():
    if not (table := ROOT.parent / "shared/data/grocery/features.parquet").exists():
        pytest.skip("needs ../shared/data/grocery")
    photos = pd.read_parquet(table, columns=["id", "label", "embedding"]).sample(frac=1, random_state=0)
    place = photos.groupby("label").cumcount()
    model, batch = zsl.train(photos[place == 0]), photos[place.between(1, 10)]
    plain, refined = (
        (batch.label == model.classify(batch, top=1, unknown=0, transductive=flag)["class_name"].to_pylist()).mean()
        for flag in (False, True)
    )
    assert refined > plain - 0.01
