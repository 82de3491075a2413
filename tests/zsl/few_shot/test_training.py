"""Noisy episodes, the training loop, and heads trained on frozen embeddings."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch import nn
from torch.nn.functional import normalize
from torch.testing import assert_close

from features.errors import ZslError
from zsl.episodes import draw_episodes
from zsl.few_shot import head_training
from zsl.few_shot.head_training import train_head
from zsl.few_shot.training_loop import Learner, Schedule, fit
from zsl.heads import head_named
from zsl.registry import HEADS
from zsl.storage.checkpoints import CheckpointFile

NAMES = [name for name in HEADS if name != "prototype+attributes"]
LEARNED = [name for name in NAMES if name != "prototype"]
SHORT = Schedule(steps=12, learning_rate=0.01, check_every=4)


def hidden_classes(n_class, seed, n_photo=12, loudness=4.0):
    """Classes differ in 8 dimensions, and 8 more hold only noise that drowns them."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(n_class).repeat_interleave(n_photo)
    centres = normalize(torch.randn(n_class, 8, generator=generator), dim=-1) * 8**0.5
    near, noise = torch.randn(2, len(labels), 8, generator=generator)
    return normalize(torch.cat([centres[labels] + 0.1 * near, loudness * noise], 1), dim=-1), labels


def accuracy(learner, inputs, labels):
    return learner.accuracies(learner.embed(inputs), draw_episodes(labels, 5, 5, 5, 30, seed=0)).mean().item()


@given(st.integers(2, 6), st.integers(1, 3), st.integers(0, 5), st.floats(0.1, 1), st.integers(0, 1000))
def test_noise_swaps_examples_for_photos_of_other_classes_and_leaves_the_rest(n_class, n_shot, spare, noise, seed):
    labels = torch.arange(n_class).repeat(n_shot + 9 + spare)
    (clean,), (noisy,) = (draw_episodes(labels, 2, n_shot, 9, 50, seed, rate) for rate in (0.0, noise))
    assert torch.equal(clean.queries, noisy.queries) and torch.equal(clean.classes, noisy.classes)
    wrong = labels[noisy.support] != noisy.classes[:, noisy.support_labels]
    assert wrong.any() and torch.equal(wrong, noisy.support != clean.support)
    assert not (noisy.support[:, :, None] == noisy.queries[:, None]).any()


def test_noise_comes_at_its_rate_from_all_other_classes_in_every_batch():
    labels = torch.arange(10).repeat(40)
    clean, noisy = (list(draw_episodes(labels, 2, 5, 5, 2000, 0, rate)) for rate in (0.0, 0.3))
    assert len(noisy) > 1 and torch.equal(clean[-1].queries, noisy[-1].queries)
    shifts = torch.cat([(labels[each.support] - each.classes[:, each.support_labels]) % 10 for each in noisy])
    assert_close(shifts.flatten().bincount() / shifts.numel(), torch.tensor([0.7] + [0.3 / 9] * 9), atol=0.01, rtol=0)


@pytest.mark.parametrize("name", NAMES)
def test_every_head_trains_a_network_on_a_task_that_needs_learning(name):
    torch.manual_seed(0)
    (inputs, labels), validation, new = (hidden_classes(n, seed) for seed, n in enumerate((100, 10, 20)))
    learner = Learner(nn.Linear(16, 16, bias=False), head_named(name, 16))
    assert accuracy(learner, *new) < 0.5
    schedule = Schedule(steps=200, learning_rate=0.02, check_every=100)
    fit(
        learner,
        inputs,
        lambda seed: next(draw_episodes(labels, 5, 5, 5, 2, seed)),
        lambda: accuracy(learner, *validation),
        schedule,
        0,
    )
    assert accuracy(learner, *new) > 0.85


# Plain matching learns only its inverse_temperature, and instance attention alone cannot silence a dimension.
@pytest.mark.parametrize("name", ["relation", "induction"])
def test_a_head_alone_learns_what_carries_over_to_new_classes(name, monkeypatch):
    monkeypatch.setattr(head_training, "SCHEDULE", Schedule(steps=200, learning_rate=0.02, check_every=100))
    torch.manual_seed(0)
    new = hidden_classes(20, 1, loudness=3.0)
    before, after = head_named(name, 16), train_head(name, *hidden_classes(100, 0, loudness=3.0), seed=0)
    assert accuracy(Learner(nn.Identity(), after), *new) > accuracy(Learner(nn.Identity(), before), *new) + 0.25


@pytest.mark.parametrize("name", LEARNED)
def test_a_head_trains_on_four_classes_of_two_photos_and_can_be_restored(name):
    embeddings, labels = hidden_classes(4, 0, n_photo=2, loudness=0.1)
    # Labels with gaps, and a class of one photo.
    embeddings, labels = torch.cat([embeddings, embeddings[:1]]), torch.cat([3 * labels, torch.tensor([1])])
    head, restored = train_head(name, embeddings, labels, seed=0, noise=0.1), head_named(name, 16)
    restored.load_state_dict(head.state_dict())
    assert not head.training
    new = hidden_classes(20, 1, loudness=0.1)
    assert accuracy(Learner(nn.Identity(), restored), *new) == accuracy(Learner(nn.Identity(), head), *new) > 0.9


def test_too_few_classes_are_refused_unless_the_head_has_nothing_to_learn():
    embeddings, labels = hidden_classes(3, 0)
    assert not train_head("prototype", embeddings, labels, 0).training
    with pytest.raises(ZslError, match=r"needs 4 .* There are 3"):
        train_head("relation", embeddings, labels, 0)


def test_validation_classes_are_never_trained_on(monkeypatch):
    embeddings, labels = hidden_classes(10, 0)
    embeddings[:, 0], met = labels, {True: set(), False: set()}

    def watched(name, dim):
        head = head_named(name, dim)
        head.register_forward_pre_hook(
            lambda _, tasks: met[head.training].update(tasks[0].support[..., 0].flatten().tolist())
        )
        return head

    monkeypatch.setattr(head_training, "head_named", watched)
    train_head("matching", embeddings, labels, 0, noise=0.5)
    assert len(met[True]) == 8 and len(met[False]) == 2 and not met[True] & met[False]


def test_the_seed_fixes_a_head_and_the_callers_randomness_is_left_alone():
    data, state = hidden_classes(6, 0), torch.get_rng_state()
    first, again, other = (train_head("relation", *data, seed).of_query.weight for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def run(schedule=SHORT, accuracies=range(99), checkpoint=None, dies_at=None, width=16):
    """Returns the final weights, those at each validation, and the progress."""
    torch.manual_seed(0)
    inputs, labels = hidden_classes(10, 0)
    network = nn.Sequential(nn.Linear(16, width), nn.BatchNorm1d(width), nn.Dropout(0.3))
    learner, accuracies, checked, draws = Learner(network, head_named("matching", width)), iter(accuracies), [], []

    def weights():
        return torch.cat([each.flatten() for each in learner.state_dict().values()])

    def draw(seed):
        draws.append(seed)
        if len(draws) == dies_at:
            raise KeyboardInterrupt
        return next(draw_episodes(labels, 3, 2, 2, 1, seed))

    def validate():
        checked.append(weights())
        return next(accuracies)

    progress = fit(learner, inputs, draw, validate, schedule, 0, checkpoint and CheckpointFile(checkpoint))
    assert len(set(draws)) == len(draws)
    return weights(), checked, progress


def test_training_stops_when_validation_does_not_gain_and_keeps_the_best():
    final, checked, progress = run(replace(SHORT, steps=100, patience=2), [0.1, 0.5, 0.4, 0.7, 0.6, 0.3, 0.9])
    assert (progress.step, progress.best_step, progress.best_accuracy) == (20, 12, 0.7)
    assert torch.equal(final, checked[3]) and not torch.equal(final, checked[-1])


@pytest.mark.parametrize("optimizer", ["AdamW", "SGD"])
def test_a_resumed_training_ends_as_an_unbroken_one(optimizer, tmp_path):
    schedule, path = replace(SHORT, optimizer=optimizer), tmp_path / "checkpoint"
    with pytest.raises(KeyboardInterrupt):
        run(schedule, checkpoint=path, dies_at=7)
    resumed, checked, _ = run(schedule, range(2, 9), path)
    assert len(checked) == 2 and torch.equal(resumed, run(schedule)[0])
    finished, checked, progress = run(schedule, checkpoint=path)
    assert not checked and progress.step == 12 and torch.equal(finished, resumed)


def test_unusable_checkpoints_are_named(tmp_path):
    path = tmp_path / "checkpoint"
    run(checkpoint=path)
    with pytest.raises(ZslError, match="checkpoint is damaged, or is another model's"):
        run(checkpoint=path, width=8)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ZslError, match="checkpoint is damaged"):
        run(checkpoint=path)
    save_file({"a": torch.zeros(1)}, path, {"format_version": "99"})
    with pytest.raises(ZslError, match="format version 99"):
        run(checkpoint=path)


def test_a_loss_that_is_no_number_stops_training():
    embeddings, labels = hidden_classes(6, 0)
    with pytest.raises(ZslError, match="loss is nan at step 1"):
        train_head("matching", embeddings * torch.nan, labels, 0)


def test_learning_rates():
    halving, cosine = replace(SHORT, halve_every=2000), replace(SHORT, steps=1000)
    assert [halving.rate(step) for step in (0, 1999, 2000, 4000)] == [0.01, 0.01, 0.005, 0.0025]
    assert [cosine.rate(step) for step in (0, 500, 1000)] == pytest.approx([0.01 / 30, 0.005, 0])
