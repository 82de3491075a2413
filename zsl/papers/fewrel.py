"""FewRel 1.0 (Han et al.). Its test set is not public, so its validation relations are the test here."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from features.errors import ZslError
from zsl.data.sheets.grid import read_utf8
from zsl.few_shot.training_loop import Learner, Schedule
from zsl.papers.options import ReproduceOptions
from zsl.papers.pretrained import frozen_learner, sentence_vectors
from zsl.papers.sentences import PositionCnn
from zsl.papers.trials import Part, Recipe, Row, Shape, data_folder, head_for, score, train_on_classes
from zsl.papers.words import FrozenWords, Vocabulary

LENGTH, WORD_WIDTH = 40, 300
HELD_OUT_EVERY = 5
TRAINING, TEST = Shape(20, 5, 5), Shape(5, 5, 5)
PUBLISHED = {
    "prototype": {0.0: 0.8905, 0.1: 0.8763, 0.3: 0.8245, 0.5: 0.7291},
    "hatt": {0.0: 0.9012, 0.1: 0.8874, 0.3: 0.8471, 0.5: 0.7657},
}
QUICK = Schedule(steps=1200, learning_rate=1e-3, check_every=200)
FULL = Schedule(steps=30_000, learning_rate=0.1, halve_every=30_000, check_every=2000, optimizer="SGD")


class Sentence(NamedTuple):
    words: list[str]
    head: range  # the places of its words
    tail: range

    def as_numbers(self, vocabulary: Vocabulary) -> list[int]:
        """What `PositionCnn` reads."""
        places = self.head[0], self.tail[0], self.head[-1], self.tail[-1]
        return [min(place, LENGTH - 1) for place in places] + vocabulary.encode(self.words, LENGTH)

    def as_text(self) -> str:
        """A sentence encoder knows of no entities, so the text names them."""
        head, tail = (" ".join(self.words[each.start : each.stop]) for each in (self.head, self.tail))
        return f"{head} and {tail}: {' '.join(self.words)}"


Encode = Callable[[list[Sentence]], Tensor]


def rows(options: ReproduceOptions) -> Iterator[Row]:
    folder = data_folder(options, "val_wiki.json")
    if options.sentence_model:
        parts = read_parts(folder, lambda sentences: sentence_vectors([each.as_text() for each in sentences], options))
        build = partial(frozen_learner, vectors=parts[0].inputs, labels=parts[0].labels)
    else:
        parts = read_parts(folder, in_numbers(vocabulary := Vocabulary()))
        build = partial(sentence_learner, vectors=vocabulary.vectors(WORD_WIDTH, options))
    training, validation, test = parts
    test.require(TEST)
    for noise in options.noise or PUBLISHED["hatt"]:
        for head in options.head or PUBLISHED:
            schedule, per_step = (FULL, 4) if options.full_schedule else (QUICK, 1)
            recipe = Recipe(head, TRAINING, schedule, noise, per_step).within(options)
            learner, budget = train_on_classes(partial(build, head), recipe, training, validation, TEST, options)
            (row,) = score(learner, recipe, test, [TEST], options)
            yield row | {"paper": PUBLISHED.get(head, {}).get(noise)} | budget


def in_numbers(vocabulary: Vocabulary) -> Encode:
    return lambda sentences: torch.tensor([each.as_numbers(vocabulary) for each in sentences])


def sentence_learner(head: str, vectors: Tensor) -> Learner:
    network = PositionCnn(FrozenWords(vectors), vectors.shape[1], LENGTH)
    return Learner(network, head_for(head, network.dim))


def read_parts(folder: Path, encode: Encode) -> tuple[Part, Part, Part]:
    """Training, validation and test. Every fifth training relation is held out for validation."""
    paths = next(iter(sorted(folder.glob("train_wiki*.json"))), folder / "train_wiki.json"), folder / "val_wiki.json"
    files = {path: _read(path) for path in paths}  # Both are checked before either is embedded.
    whole, test = (Part(str(path), encode(sentences), labels) for path, (sentences, labels) in files.items())
    held = whole.labels % HELD_OUT_EVERY == 0
    training, validation = (Part(whole.source, whole.inputs[rows], whole.labels[rows]) for rows in (~held, held))
    return training, validation, test


def _read(path: Path) -> tuple[list[Sentence], Tensor]:
    remedy = "Unpack the data set again."
    try:
        relations = {name: list(each) for name, each in sorted(json.loads(read_utf8(path)).items())}
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise ZslError(f"{path} does not map relations to lists of sentences ({error}). {remedy}") from error
    sentences, labels = [], []
    for label, (name, records) in enumerate(relations.items()):
        for number, record in enumerate(records, 1):
            try:
                sentences.append(_sentence(record))
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise ZslError(
                    f'{path}, relation {name}, sentence {number}: it needs "tokens", and "h" and "t" with their places '
                    f"among them. {remedy}"
                ) from error
            labels.append(label)
    if not sentences:
        raise ZslError(f"{path} has no sentences. {remedy}")
    return sentences, torch.tensor(labels)


def _sentence(record: dict[str, Any]) -> Sentence:
    """Of each entity, its first mention."""
    words = [word.lower() for word in record["tokens"]]
    mentions = ([range(len(words)).index(place) for place in record[entity][2][0]] for entity in "ht")
    return Sentence(words, *(range(min(places), max(places) + 1) for places in mentions))
