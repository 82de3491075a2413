"""The text networks with one thing changed at a time, on validation classes: `python -m benchmarks.text_networks`.

No test class is scored. Trainings are kept in the workspace, and go on from where they stopped.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import torch
from torch import Tensor, nn

from zsl.few_shot.training_loop import Learner
from zsl.heads.induction import InductionHead
from zsl.heads.prototype import PrototypeHead
from zsl.papers import arsc, fewrel
from zsl.papers.options import ReproduceOptions
from zsl.papers.sentences import AttentiveBiLstm, PositionCnn
from zsl.papers.trials import Part, Recipe, data_folder, score, train_on_classes
from zsl.papers.words import FrozenWords, Vocabulary

N_TRAINED_WORDS, WORD_PACE = 8000, 5


@dataclass(frozen=True)
class Variant:
    width: int = 300
    trains_words: bool = False
    span_dim: int = 128
    dropout: float = 0.5
    every_nth_sentence: int = 1
    n_slice: int = arsc.N_SLICE
    early_share: float = arsc.EARLY_SHARE


VARIANTS = {
    "fewrel": {
        "default": Variant(),
        "no spans": Variant(span_dim=0),
        "50 axes": Variant(width=50),
        "no dropout": Variant(dropout=0),
        "trained words": Variant(trains_words=True),
        "half the sentences": Variant(every_nth_sentence=2),
        "the paper's encoder": Variant(width=50, trains_words=True, span_dim=0, dropout=0),
    },
    "arsc": {
        "default": Variant(),
        "trained words": Variant(trains_words=True),
        "100 slices": Variant(n_slice=100),
        "no early examples": Variant(early_share=0),
    },
}


class TrainedWords(FrozenWords):
    """The commonest words' vectors are learnt further. All would cost an optimizer more than the network does."""

    places: Tensor

    def __init__(self, vectors: Tensor, words: Tensor) -> None:
        super().__init__(vectors)
        counts = words.flatten().bincount(minlength=len(vectors)).index_fill(0, torch.tensor(0), -1)
        self.register_buffer(
            "places", counts.argsort(descending=True, stable=True).argsort().clamp(max=N_TRAINED_WORDS)
        )
        self.changes = nn.Embedding(N_TRAINED_WORDS + 1, vectors.shape[1], padding_idx=N_TRAINED_WORDS)
        nn.init.zeros_(self.changes.weight)

    def forward(self, words: Tensor) -> Tensor:
        return super().forward(words) + WORD_PACE * self.changes(self.places[words])


def relations(variant: Variant, options: ReproduceOptions) -> list[float]:
    encode = fewrel.in_numbers(vocabulary := Vocabulary())
    whole, validation, _ = fewrel.read_parts(data_folder(options, "val_wiki.json"), encode)
    training = Part(whole.source, *(each[:: variant.every_nth_sentence] for each in (whole.inputs, whole.labels)))
    vectors = vocabulary.vectors(variant.width, options)

    def build() -> Learner:
        table = TrainedWords(vectors, training.inputs[:, 4:]) if variant.trains_words else FrozenWords(vectors)
        network = PositionCnn(table, variant.width, fewrel.LENGTH, span_dim=variant.span_dim, dropout=variant.dropout)
        return Learner(network, PrototypeHead(network.dim))

    recipe = Recipe("prototype", fewrel.TRAINING, fewrel.QUICK).within(options)
    learner, _ = train_on_classes(build, recipe, training, validation, fewrel.TEST, options)
    return [score(learner, recipe, validation, [fewrel.TEST], options)[0]["accuracy"]]


def reviews(variant: Variant, options: ReproduceOptions) -> list[float]:
    encode = arsc.in_numbers(vocabulary := Vocabulary())
    *sources, _ = arsc.read_tasks(data_folder(options, arsc.TARGETS))
    training, validation = (arsc.Reviews.of(tasks, encode, torch.device("cpu")) for tasks in sources)
    vectors = vocabulary.vectors(variant.width, options)

    def build() -> Learner:
        table = TrainedWords(vectors, training.inputs) if variant.trains_words else FrozenWords(vectors)
        network = AttentiveBiLstm(table, variant.width)
        return Learner(network, InductionHead(network.dim, variant.n_slice, arsc.INVERSE_TEMPERATURE))

    recipe = Recipe("induction", arsc.SHAPE, arsc.QUICK).within(options)
    with patch.object(arsc, "EARLY_SHARE", variant.early_share):
        learner, _ = arsc.train_on_tasks(build, recipe, training, validation, options)
    found = learner.accuracies(learner.embed(validation.inputs), arsc.validation_episodes(validation, options.seed))
    return [float(each.mean()) for each in (found, (found < 0.5).float(), found.maximum(1 - found))]


def table(dataset: str, data: str, only: list[str] | None, train_episodes: int | None) -> Iterator[list[str]]:
    options = ReproduceOptions(dataset=dataset, data=data, train_episodes=train_episodes, device="cpu")
    yield ["change", "accuracy", *(["episodes reversed", "with those turned round"] if dataset == "arsc" else [])]
    for name in only or VARIANTS[dataset]:
        # A checkpoint knows its data and its schedule, but not these changes.
        own = replace(options, workspace=str(Path("workspace", "text-networks", name)))
        figures = (reviews if dataset == "arsc" else relations)(VARIANTS[dataset][name], own)
        yield [name, *(f"{100 * each:.1f}" for each in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=VARIANTS)
    parser.add_argument("data")
    parser.add_argument("--only", nargs="+", help="names of rows")
    parser.add_argument("--train-episodes", type=int)
    for row in table(**vars(parser.parse_args())):
        print(*row, sep="\t", flush=True)


if __name__ == "__main__":
    main()
