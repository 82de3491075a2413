"""FewRel 1.0 (Han et al.). Its test set is not public, so its validation relations are the test here."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from features.errors import ZslError
from zsl.data.sheets.grid import read_utf8
from zsl.few_shot.training_loop import Learner, Schedule
from zsl.papers.options import ReproduceOptions
from zsl.papers.sentences import PositionCnn
from zsl.papers.trials import Part, Recipe, Row, Shape, data_folder, head_for, score, train_on_classes
from zsl.papers.words import Vocabulary

LENGTH, WORD_WIDTH = 40, 50
HELD_OUT_EVERY = 5
TRAINING, TEST = Shape(20, 5, 5), Shape(5, 5, 5)
PUBLISHED = {
    "prototype": {0.0: 0.8905, 0.1: 0.8763, 0.3: 0.8245, 0.5: 0.7291},
    "hatt": {0.0: 0.9012, 0.1: 0.8874, 0.3: 0.8471, 0.5: 0.7657},
}
QUICK = Schedule(steps=1500, learning_rate=2e-3, check_every=250)
FULL = Schedule(steps=30_000, learning_rate=0.1, halve_every=30_000, check_every=2000, optimizer="SGD")


def rows(options: ReproduceOptions) -> Iterator[Row]:
    vocabulary = Vocabulary()
    training, validation, test = read_parts(data_folder(options, "val_wiki.json"), vocabulary)
    test.require(TEST)
    vectors = vocabulary.vectors(WORD_WIDTH, options)
    for noise in options.noise or PUBLISHED["hatt"]:
        for head in options.head or PUBLISHED:
            schedule, per_step = (FULL, 4) if options.full_schedule else (QUICK, 1)
            recipe = Recipe(head, TRAINING, schedule, noise, per_step).within(options)
            build = partial(sentence_learner, head, vectors)
            learner, budget = train_on_classes(build, recipe, training, validation, TEST, options)
            (row,) = score(learner, recipe, test, [TEST], options)
            yield row | {"paper": PUBLISHED.get(head, {}).get(noise)} | budget


def sentence_learner(head: str, vectors: Tensor) -> Learner:
    network = PositionCnn(vectors, LENGTH)
    return Learner(network, head_for(head, network.dim))


def read_parts(folder: Path, vocabulary: Vocabulary) -> tuple[Part, Part, Part]:
    """Training, validation and test. Every fifth training relation is held out for validation."""
    path = next(iter(sorted(folder.glob("train_wiki*.json"))), folder / "train_wiki.json")
    whole = _read(path, vocabulary)
    held = whole.labels % HELD_OUT_EVERY == 0
    training, validation = (Part(whole.source, whole.inputs[rows], whole.labels[rows]) for rows in (~held, held))
    return training, validation, _read(folder / "val_wiki.json", vocabulary)


def _read(path: Path, vocabulary: Vocabulary) -> Part:
    remedy = "Unpack the data set again."
    try:
        relations = {name: list(each) for name, each in sorted(json.loads(read_utf8(path)).items())}
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise ZslError(f"{path} does not map relations to lists of sentences ({error}). {remedy}") from error
    inputs, labels = [], []
    for label, (name, sentences) in enumerate(relations.items()):
        for number, sentence in enumerate(sentences, 1):
            try:
                inputs.append(_encode(sentence, vocabulary))
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise ZslError(
                    f'{path}, relation {name}, sentence {number}: it needs "tokens", and "h" and "t" with their places '
                    f"among them. {remedy}"
                ) from error
            labels.append(label)
    if not inputs:
        raise ZslError(f"{path} has no sentences. {remedy}")
    return Part(str(path), torch.tensor(inputs), torch.tensor(labels))


def _encode(sentence: dict[str, Any], vocabulary: Vocabulary) -> list[int]:
    """The place of each entity's first word, then the words."""
    places = [range(len(sentence["tokens"])).index(sentence[entity][2][0][0]) for entity in "ht"]
    return [min(place, LENGTH - 1) for place in places] + vocabulary.encode(sentence["tokens"], LENGTH)
