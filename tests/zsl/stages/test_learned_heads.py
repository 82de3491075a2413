import numpy as np
import pytest

import zsl
from tests.helpers import World
from zsl.registry import HEADS


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("small"), n_class=14, n_unseen=4, n_photo=15)
    return world, zsl.train(**world.options(split=world.split))


def accuracy(table):
    return np.mean([row["id"].startswith(row["class_name"]) for row in table.to_pylist() if row["rank"] == 1])


@pytest.mark.parametrize("head", HEADS)
def test_each_head_evaluates_and_classifies(small, head):
    world, model = small
    assert model.evaluate(head=head, way=4, shot=5, episodes=20)["few_shot"][0]["accuracy"] > 0.8
    answers = model.classify(world.write_table("seen.parquet", world.labels >= 4), head=head, among="seen", top=99)
    assert accuracy(answers) > 0.8 and sum(answers["probability"].to_pylist()) == pytest.approx(150, rel=1e-3)


def test_a_head_is_trained_once_and_kept(small, monkeypatch):
    world, model = small
    first = model.evaluate(head="matching", episodes=20)["few_shot"]
    monkeypatch.setattr("zsl.answering.learned_heads.train_head", None)
    assert zsl.load(world.workspace, run=model.run_id).evaluate(head="matching", episodes=20)["few_shot"] == first


def test_noise_lowers_accuracy_and_has_rows_of_its_own(small):
    clean, noisy = (small[1].evaluate(way=3, shot=5, episodes=100, noise=rate)["few_shot"][0] for rate in (0, 0.5))
    assert noisy["accuracy"] < clean["accuracy"] - 0.1
    assert clean in small[1].metrics["few_shot"] and noisy in small[1].metrics["few_shot"]


def test_a_learned_head_knows_added_photos_and_no_class_without_any(small):
    world, model = small
    with pytest.raises(zsl.ZslError, match='takes no among="unseen"'):
        model.classify(world.table, head="matching", among="unseen")
    added = model.add(photos=world.write_table("two.parquet", [0, 1]))
    assert accuracy(added.classify(world.write_table("ask.parquet", slice(2, 15)), head="matching")) > 0.7


def test_without_a_split_a_head_is_scored_on_classes_that_it_did_not_learn_from(small, tmp_path):
    model = zsl.train(small[0].table)
    assert {row["n_way"] for row in model.evaluate(head="matching", episodes=5)["few_shot"]} == {5}  # 14 less 9
    with pytest.raises(zsl.ZslError, match="Lower `way`"):
        model.evaluate(head="matching", way=12)
