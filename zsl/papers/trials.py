"""What the reproductions share: training one model from a recipe, and scoring it."""

import hashlib
import logging
import pkgutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from features.errors import ZslError
from features.files import locked
from features.hardware import compute_device
from zsl.episodes import Episodes, draw_episodes
from zsl.few_shot.training_loop import Learner, Schedule, fit, seeded
from zsl.heads import Head, head_named
from zsl.options import absolute
from zsl.papers.options import ReproduceOptions
from zsl.registry import HEADS
from zsl.storage.checkpoints import CheckpointFile
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")

Row = dict[str, Any]
VALIDATION_EPISODES = 200


class Shape(NamedTuple):
    n_way: int
    n_shot: int
    n_query: int


@dataclass(frozen=True)
class Part:
    """The examples of the training, the validation or the test classes."""

    source: str  # where they came from, for messages
    inputs: Tensor  # (n_example, ...)
    labels: Tensor  # (n_example,)

    def to(self, device: torch.device) -> "Part":
        return Part(self.source, self.inputs.to(device), self.labels.to(device))

    def require(self, shape: Shape) -> None:
        size = shape.n_shot + shape.n_query
        if (n_class := int((self.labels.bincount() >= size).sum())) < shape.n_way:
            raise ZslError(
                f"{self.source}: {shape.n_way}-way episodes need {shape.n_way} classes of {size} examples or more, and "
                f"there are {n_class}. Give `--data` the whole data set."
            )

    def episodes(self, shape: Shape, n_episode: int, seed: int, noise: float = 0.0) -> Iterator[Episodes]:
        self.require(shape)
        return draw_episodes(self.labels, *shape, n_episode, seed, noise)


@dataclass(frozen=True)
class Recipe:
    head: str
    shape: Shape  # of the training episodes
    schedule: Schedule
    noise: float = 0.0
    episodes_per_step: int = 1

    def within(self, options: ReproduceOptions) -> "Recipe":
        """The recipe, cut or stretched to --train-episodes."""
        if not options.train_episodes:
            return self
        steps = -(-options.train_episodes // self.episodes_per_step)
        return replace(self, schedule=replace(self.schedule, steps=steps))


def head_for(name: str, dim: int) -> Head:
    """A head for a network's raw output, which is longer than the unit vectors that HATT expects by default."""
    if name.startswith("hatt"):
        # On long vectors, a sharper start puts all the attention on one example.
        return pkgutil.resolve_name(HEADS[name])(dim, gain=1.0, focus=0.2)
    return head_named(name, dim)


def data_folder(options: ReproduceOptions, mark: str) -> Path:
    """--data, or the folder just below it, that holds a path which matches `mark`."""
    remedy = f"Give `--data` the unpacked {options.dataset} folder, which holds {mark}."
    if not options.data:
        raise ZslError(f"zsl does not download {options.dataset}. {remedy}")
    given = absolute(options.data)
    for folder in [given, *sorted(given.glob("*/"))]:
        if any(folder.glob(mark)):
            return folder
    raise ZslError(f"{given} {'lacks ' + mark if given.is_dir() else 'is not a folder'}. {remedy}")


def train(
    build: Callable[[], Learner],
    recipe: Recipe,
    inputs: Tensor,
    draw: Callable[[int], Episodes],
    validate: Callable[[Learner], float],
    options: ReproduceOptions,
) -> tuple[Learner, Row]:
    """Train, or go on from the workspace's checkpoint. Returns the learner, and what its training took."""
    with seeded(options.seed, inputs.device):
        learner = build().to(inputs.device)
    if not list(learner.parameters()):
        budget = {"train_episodes": 0, "kept_episode": 0, "cpu_seconds": 0.0, "checkpoint": None}
        return learner, budget | {"validation_accuracy": validate(learner)}
    # Other data, word vectors or settings must not take up this checkpoint.
    fingerprint = hashlib.sha256(repr((recipe, options.seed)).encode())
    stored = learner.state_dict()
    for tensor in (inputs, *(each for name, each in learner.named_buffers() if name not in stored)):
        fingerprint.update(tensor.cpu().contiguous().numpy().data)
    name = f"{options.dataset}-{recipe.head}-{fingerprint.hexdigest()[:12]}"
    checkpoint = Workspace(options.workspace).path / "papers" / f"{name}.safetensors"
    log.info("Training %s, %d-way %d-shot, with noise %g", recipe.head, *recipe.shape[:2], recipe.noise)
    with locked(checkpoint.with_suffix(".lock")):
        kept = CheckpointFile(checkpoint)
        progress = fit(learner, inputs, draw, lambda: validate(learner), recipe.schedule, options.seed, kept)
    return learner, {
        "train_episodes": progress.step * recipe.episodes_per_step,
        "kept_episode": progress.best_step * recipe.episodes_per_step,
        "validation_accuracy": progress.best_accuracy,
        "cpu_seconds": round(progress.cpu_seconds, 1),
        "checkpoint": str(checkpoint),
    }


def train_on_classes(
    build: Callable[[], Learner],
    recipe: Recipe,
    training: Part,
    validation: Part,
    check: Shape,
    options: ReproduceOptions,
) -> tuple[Learner, Row]:
    """`train`, where any classes can meet in an episode. `check` is the shape of the validation episodes."""
    device = compute_device(options.device)
    training, validation = training.to(device), validation.to(device)
    training.require(recipe.shape)
    checks = list(validation.episodes(check, VALIDATION_EPISODES, options.seed, recipe.noise))
    return train(
        build,
        recipe,
        training.inputs,
        lambda seed: next(training.episodes(recipe.shape, recipe.episodes_per_step, seed, recipe.noise)),
        lambda learner: learner.accuracies(learner.embed(validation.inputs), checks).mean().item(),
        options,
    )


def score(
    learner: Learner, recipe: Recipe, test: Part, shapes: Iterable[Shape], options: ReproduceOptions
) -> list[Row]:
    """One row for each shape of episode."""
    test = test.to(compute_device(options.device))
    embeddings = learner.embed(test.inputs)
    return [
        {**shape._asdict(), "head": recipe.head, "noise": recipe.noise, "episodes": options.episodes}
        | mean_and_interval(
            learner.accuracies(embeddings, test.episodes(shape, options.episodes, options.seed, recipe.noise))
        )
        for shape in shapes
    ]


def mean_and_interval(accuracies: Tensor) -> Row:
    """accuracies: (n_episode,)."""
    spread = accuracies.std().item() if len(accuracies) > 1 else 0.0
    return {"accuracy": accuracies.mean().item(), "ci95": 1.96 * spread / len(accuracies) ** 0.5}
