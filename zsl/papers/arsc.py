"""ARSC: Amazon reviews (Blitzer et al.) as two-class tasks (Yu et al.), one for each kind of product and threshold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from features.errors import ZslError
from features.hardware import compute_device
from zsl.data.sheets.grid import read_utf8
from zsl.episodes import Episodes, draw_episodes
from zsl.few_shot.training_loop import Learner, Schedule
from zsl.heads.induction import InductionHead
from zsl.papers.options import ReproduceOptions
from zsl.papers.pretrained import frozen_learner, sentence_vectors
from zsl.papers.sentences import AttentiveBiLstm
from zsl.papers.trials import Recipe, Row, Shape, data_folder, head_for, mean_and_interval, train
from zsl.papers.words import FrozenWords, Vocabulary

TARGETS, KINDS = "workspace.target.list", "workspace.filtered.list"
THRESHOLDS = ("t2", "t4", "t5")
LENGTH, WORD_WIDTH, N_SLICE = 128, 300, 16
# An untrained LSTM gives all reviews much the same vector, on which sharp scores would saturate the sigmoid.
INVERSE_TEMPERATURE = 5.0
SHAPE = Shape(2, 5, 16)
VALIDATION_REVIEWS, VALIDATION_EPISODES = 1500, 50  # of each task
EARLY_SHARE = 0.75  # of the training episodes; with no others, training never gets started
EMBEDDED_REVIEWS = 300  # of each task that trains or validates a head on a sentence encoder
PUBLISHED = {"induction": 0.8563}
QUICK = Schedule(steps=2400, learning_rate=2e-3, check_every=600, clip=1.0)
ON_SENTENCES = Schedule(steps=3000, learning_rate=1e-3, check_every=500, clip=1.0)
FULL = Schedule(steps=30_000, learning_rate=1e-3, check_every=500, patience=20, clip=1.0)

Review = tuple[str, int]  # the text, and 1 for positive or 0
Encode = Callable[[list[str]], Tensor]


@dataclass(frozen=True)
class Reviews:
    """One task's reviews, or several tasks' one after the other."""

    inputs: Tensor  # (n_review, ...)
    labels: Tensor  # (n_review,)
    tasks: Tensor  # (n_review,)

    @classmethod
    def of(cls, tasks: list[list[Review]], encode: Encode, device: torch.device) -> "Reviews":
        inputs = encode([text for task in tasks for text, _ in task])
        labels = [label for task in tasks for _, label in task]
        numbers = [number for number, task in enumerate(tasks) for _ in task]
        return cls(*(torch.as_tensor(each, device=device) for each in (inputs, labels, numbers)))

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
        support = pool[drawn.support]
        order = torch.randperm(len(rows), generator=torch.Generator(rows.device).manual_seed(seed), device=rows.device)
        queries = rows[order][~torch.isin(rows[order], support)][:n_query]
        second = (self.labels[queries] == drawn.classes[0, 1]).long()
        return replace(drawn, support=support, queries=queries[None], query_labels=second)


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
    checks = validation_episodes(validation, options.seed)

    def draw(seed: int) -> Episodes:
        # The task of a random review: a task of a hundred reviews would soon be known by heart.
        key, review = divmod(seed, len(training.tasks))
        return training.episode(int(training.tasks[review]), 2 * SHAPE.n_query, seed, key % 12 < 12 * EARLY_SHARE)

    def validate(learner: Learner) -> float:
        return learner.accuracies(learner.embed(validation.inputs), checks).mean().item()

    return train(build, recipe, training.inputs, draw, validate, options)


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
    hits = learner.hits(learner.embed(reviews.inputs), batch)[0].float()
    return {
        "accuracy": hits.mean().item(),
        "balanced_accuracy": torch.stack([hits[truth == label].mean() for label in truth.unique()]).mean().item(),
        "always_positive": truth.float().mean().item(),
    }


def read_tasks(
    folder: Path, max_reviews: int | None = None
) -> tuple[list[list[Review]], list[list[Review]], dict[str, tuple[list[Review], list[Review]]]]:
    """The training tasks, the validation tasks, and each test task's examples and queries."""
    targets = _text(folder / TARGETS).split()
    tests = {}
    for name in (f"{kind}.{threshold}" for kind in targets for threshold in THRESHOLDS):
        support, _ = tests[name] = _read(folder / f"{name}.train"), _read(folder / f"{name}.test")
        if sorted(label for _, label in support) != [0] * SHAPE.n_shot + [1] * SHAPE.n_shot:
            raise ZslError(f"{folder / name}.train must hold five reviews of each class. Unpack the data set again.")
    # A film's reviews can be listed under both dvd and video.
    tested = {text for files in tests.values() for reviews in files for text, _ in reviews}
    sources = sorted(set(_text(folder / KINDS).split()) - set(targets))
    held = sources[2::10] or sources[-1:]
    training: list[list[Review]] = []
    validation: list[list[Review]] = []
    for kind, threshold in ((kind, threshold) for kind in sources for threshold in THRESHOLDS):
        paths = filter(Path.exists, (folder / f"{kind}.{threshold}.{ending}" for ending in ("train", "dev", "test")))
        task = [review for path in paths for review in _read(path) if review[0] not in tested]
        if limit := max_reviews or (kind in held and VALIDATION_REVIEWS):
            task = task[:: max(1, -(-len(task) // limit))]  # Spread over the files, it keeps the classes' proportions.
        if SHAPE.n_shot < sum(label for _, label in task) < len(task) - SHAPE.n_shot:
            (validation if kind in held else training).append(task)
    if not (training and validation and tests):
        raise ZslError(
            f"{folder} needs a kind of product each to train, validate and test on, with six reviews of each class. "
            f"Check {KINDS} and {TARGETS}, or unpack the data set again."
        )
    return training, validation, tests


def _text(path: Path) -> str:
    if not path.is_file() or not (text := read_utf8(path)).strip():
        raise ZslError(f"{path} is missing or empty. Unpack the data set again.")
    return text


def _read(path: Path) -> list[Review]:
    reviews = []
    for number, line in enumerate(_text(path).split("\n"), 1):
        text, _, label = line.strip().rpartition("\t")
        if text and label in ("1", "-1"):
            reviews.append((text, int(label == "1")))
        elif line.strip():
            raise ZslError(f"{path}, line {number}: write a review, a tab, and 1 or -1.")
    return reviews
