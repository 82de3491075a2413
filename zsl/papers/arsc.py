"""ARSC: Amazon reviews (Blitzer et al.) as two-class tasks (Yu et al.), one for each kind of product and threshold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor, nn

from features.errors import ZslError
from features.hardware import compute_device
from zsl.episodes import Episodes, draw_episodes
from zsl.few_shot.training_loop import Learner, Schedule
from zsl.heads import Head, Task
from zsl.heads.induction import InductionHead
from zsl.papers.arsc_files import N_SHOT, TARGETS, VALIDATION_REVIEWS, Review, read_tasks
from zsl.papers.options import ReproduceOptions
from zsl.papers.pretrained import frozen_learner, sentence_vectors
from zsl.papers.sentences import AttentiveBiLstm
from zsl.papers.trials import Recipe, Row, Shape, data_folder, head_for, mean_and_interval, train
from zsl.papers.words import FrozenWords, Vocabulary

LENGTH, WORD_WIDTH, N_SLICE = 128, 300, 16
# An untrained LSTM gives all reviews much the same vector, on which sharp scores would saturate the sigmoid.
INVERSE_TEMPERATURE = 5.0
SHAPE = Shape(2, N_SHOT, 16)
VALIDATION_EPISODES = 50  # of each task
N_DRAWN = 50  # episodes of each test task whose examples come at random from its queries
EARLY_SHARE = 0.75  # of the training episodes; with no others, training never gets started
EMBEDDED_REVIEWS = 300  # of each task that trains or validates a head on a sentence encoder
PUBLISHED = {"induction": 0.8563}
QUICK = Schedule(steps=2400, learning_rate=2e-3, check_every=600, clip=1.0)
ON_SENTENCES = Schedule(steps=3000, learning_rate=1e-3, check_every=500, clip=1.0)
FULL = Schedule(steps=30_000, learning_rate=1e-3, check_every=500, patience=20, clip=1.0)

Encode = Callable[[list[str]], Tensor]


@dataclass(frozen=True)
class Reviews:
    """One task's reviews, or several tasks' one after the other."""

    inputs: Tensor  # (n_review, ...)
    labels: Tensor  # (n_review,)
    tasks: Tensor  # (n_review,)
    in_fixed_order: bool = False  # whether the negative class is the first of every episode

    @classmethod
    def of(cls, tasks: list[list[Review]], encode: Encode, device: torch.device) -> "Reviews":
        inputs = encode([text for task in tasks for text, _ in task])
        labels = [label for task in tasks for _, label in task]
        numbers = [number for number, task in enumerate(tasks) for _ in task]
        return cls(inputs.to(device), torch.tensor(labels, device=device), torch.tensor(numbers, device=device))

    def episode(self, task: int, n_query: int, seed: int, early: bool = False) -> Episodes:
        """Five examples of each class, and queries in the task's own proportions, as the test's are.

        With `early`, the examples come from early in the task, as the test's do. The files list unhappy reviews
        first, so at the lowest threshold the early "positive" ones are complaints too, only milder.
        """
        pool = rows = (self.tasks == task).nonzero()[:, 0]
        if early:
            classes = [rows[self.labels[rows] == label] for label in (0, 1)]
            pool = torch.cat([each[: max(SHAPE.n_shot, min(map(len, classes)) // 2)] for each in classes])
        drawn = next(draw_episodes(self.labels[pool], 2, SHAPE.n_shot, 0, 1, seed))
        if self.in_fixed_order and drawn.classes[0, 0]:
            drawn = replace(drawn, classes=drawn.classes.flip(1), support=drawn.support.flip(1))
        support = pool[drawn.support]
        order = torch.randperm(len(rows), generator=torch.Generator(rows.device).manual_seed(seed), device=rows.device)
        queries = rows[order][~torch.isin(rows[order], support)][:n_query]
        second = (self.labels[queries] == drawn.classes[0, 1]).long()
        return replace(drawn, support=support, queries=queries[None], query_labels=second)


class ToldThePositiveClass(Head):
    """Marks each example with its class's place in the episode, from which a head can learn which one is positive."""

    def __init__(self, head: Head, dim: int) -> None:
        super().__init__(dim)
        self.head, self.marks = head, nn.Parameter(torch.randn(2, dim) / dim**0.5)

    def forward(self, task: Task) -> Tensor:
        marks = self.marks[task.support_labels] * task.support.norm(dim=-1, keepdim=True)
        return self.head(replace(task, support=task.support + marks))

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        return self.head.loss(scores, labels)


def rows(options: ReproduceOptions) -> Iterator[Row]:
    if any(options.noise or []):
        raise ZslError("ARSC's test examples are fixed, so it takes no `--noise`. Leave it out, or use fewrel.")
    vocabulary, device = Vocabulary(), compute_device(options.device)
    *sources, tests = read_tasks(data_folder(options, TARGETS), EMBEDDED_REVIEWS if options.sentence_model else None)
    encode = partial(sentence_vectors, options=options) if options.sentence_model else in_numbers(vocabulary)
    training, validation = (Reviews.of(tasks, encode, device) for tasks in sources)
    targets = {name: Reviews.of(list(files), encode, device) for name, files in tests.items()}
    if options.sentence_model:
        heads, schedule = ["prototype", "induction"], ON_SENTENCES
        build = partial(frozen_learner, vectors=training.inputs, labels=2 * training.tasks + training.labels)
    else:
        heads, schedule = ["induction"], QUICK
        build = partial(review_learner, vectors=vocabulary.vectors(WORD_WIDTH, options))
    for head in options.head or heads:
        recipe = Recipe(head, SHAPE, FULL if options.full_schedule else schedule).within(options)
        learner, budget = train_on_tasks(partial(build, head), recipe, training, validation, options)
        tasks = {name: score_task(learner, reviews) for name, reviews in targets.items()}
        means = {key: sum(task[key] for task in tasks.values()) / len(tasks) for key in next(iter(tasks.values()))}
        row = {"n_way": 2, "n_shot": SHAPE.n_shot, "head": head, "noise": 0.0, "paper": PUBLISHED.get(head)}
        spread = mean_and_interval(torch.tensor([task["accuracy"] for task in tasks.values()]))
        yield row | spread | means | budget | {"tasks": tasks}


def in_numbers(vocabulary: Vocabulary) -> Encode:
    return lambda texts: torch.tensor([vocabulary.encode(text.split(), LENGTH) for text in texts])


def review_learner(head: str, vectors: Tensor) -> Learner:
    network = AttentiveBiLstm(FrozenWords(vectors), vectors.shape[1])
    if head == "induction":
        return Learner(network, InductionHead(network.dim, N_SLICE, INVERSE_TEMPERATURE))
    return Learner(network, head_for(head, network.dim))


def train_on_tasks(
    build: Callable[[], Learner], recipe: Recipe, training: Reviews, validation: Reviews, options: ReproduceOptions
) -> tuple[Learner, Row]:
    if options.fixed_class_order:
        training, validation = (replace(each, in_fixed_order=True) for each in (training, validation))
        build, recipe = partial(_told, build, training.inputs[:1]), replace(recipe, head=f"{recipe.head}-told")
    checks = validation_episodes(validation, options.seed)

    def draw(seed: int) -> Episodes:
        # The task of a random review: a task of a hundred reviews would soon be known by heart.
        key, review = divmod(seed, len(training.tasks))
        return training.episode(int(training.tasks[review]), 2 * SHAPE.n_query, seed, key % 12 < 12 * EARLY_SHARE)

    def validate(learner: Learner) -> float:
        return learner.accuracies(learner.embed(validation.inputs), checks).mean().item()

    return train(build, recipe, training.inputs, draw, validate, options)


def _told(build: Callable[[], Learner], example: Tensor) -> Learner:
    learner = build().to(example.device)
    return Learner(learner.network, ToldThePositiveClass(learner.head, learner.embed(example).shape[1]))


def validation_episodes(validation: Reviews, seed: int) -> list[Episodes]:
    """Those of each task, one task after the other."""
    return [
        validation.episode(task, VALIDATION_REVIEWS, seed + task * VALIDATION_EPISODES + number, early=True)
        for task in validation.tasks.unique().tolist()
        for number in range(VALIDATION_EPISODES)
    ]


def score_task(learner: Learner, reviews: Reviews) -> Row:
    """reviews: a test task's fixed examples as task 0, and its queries as task 1."""
    support, queries = ((reviews.tasks == part).nonzero()[:, 0] for part in (0, 1))
    support, truth = support[reviews.labels[support].argsort(stable=True)], reviews.labels[queries]
    batch = Episodes(truth.new_tensor([[0, 1]]), support[None], reviews.labels[support], queries[None], truth)
    embeddings = learner.embed(reviews.inputs)
    hits = learner.hits(embeddings, batch)[0].float()
    n_drawn = N_DRAWN if truth.bincount(minlength=2).min() > SHAPE.n_shot else 0
    drawn = [replace(reviews, in_fixed_order=True).episode(1, len(truth), seed) for seed in range(n_drawn)]
    return {
        "accuracy": hits.mean().item(),
        "balanced_accuracy": torch.stack([hits[truth == label].mean() for label in truth.unique()]).mean().item(),
        "with_drawn_examples": learner.accuracies(embeddings, drawn or [batch]).mean().item(),
        "always_positive": truth.float().mean().item(),
    }
