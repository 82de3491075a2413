"""A run in memory: what answering needs, each part loaded once."""

import logging
from collections.abc import Sequence
from dataclasses import fields
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NoReturn

import torch

from features.errors import ZslError
from zsl.data.memory import Query
from zsl.data.readers.feature_table import Mark, is_parquet, mark_on
from zsl.options import InMemory
from zsl.stages.steps.inputs import EmbeddingReader, InputReader
from zsl.stages.steps.learned_heads import head_scorer
from zsl.storage.run import Run
from zsl.storage.weights import load_current, load_familiarity
from zsl.storage.workspace import Workspace
from zsl.zero_shot.classifier import Classifier

log = logging.getLogger("zsl")


class LoadedRun:
    """`current`, `familiarity` and `head` are called with a device; `head` with the head's name before it."""

    def __init__(self, run: Run, with_vlm: bool = True) -> None:
        self.run, self.with_vlm = run, with_vlm
        self.inputs = InputReader(run.record, with_vlm)
        self.current = current = cache(partial(load_current, run, with_vlm=with_vlm))
        self.familiarity = cache(partial(load_familiarity, run, with_vlm=with_vlm))
        self.head = cache(lambda name, device: head_scorer(run, name, *current(device)))

    def mark(self) -> Mark:
        return Mark(self.run.id, Workspace.of(self.run).training_of(self.run), self.with_vlm)

    def suited_to(self, queries: Sequence[Query]) -> "LoadedRun":
        """Features without the vision-language model's are answered by the model that was fitted without it."""
        if (mark := _mark_on(queries)) and mark.training == self.mark().training:
            return _ForEmbeddings(self.run, mark.with_vlm)
        if not self.inputs.lacks_vlm(queries):
            return self
        log.info("These features lack vlm_embedding, so the classes' names and prose are not used.")
        return self._without_vlm

    @cached_property
    def _without_vlm(self) -> "LoadedRun":
        return LoadedRun(self.run, with_vlm=False)


class _ForEmbeddings(LoadedRun):
    """Answers what `zsl embed` gave, which is in the prototypes' space already."""

    def __init__(self, run: Run, with_vlm: bool) -> None:
        super().__init__(run, with_vlm)
        plain = self.current

        def current(device: torch.device) -> tuple[list[str], Classifier]:
            names, classifier = plain(device)
            return names, _Embedded(**{each.name: getattr(classifier, each.name) for each in fields(classifier)})

        def head(name: str, device: torch.device) -> NoReturn:
            raise ZslError(
                f"The head {name} needs features, and these are the output of `zsl embed`. Leave out `--head`."
            )

        self.current, self.head = cache(current), cache(head)
        self.inputs = EmbeddingReader(run.record, self.mark(), plain(torch.device("cpu"))[1].table[0].shape[1])


class _Embedded(Classifier):
    def embed(self, features: torch.Tensor) -> torch.Tensor:
        return features


def _mark_on(queries: Sequence[Query]) -> Mark | None:
    first = next(iter(queries), None)
    if isinstance(first, Path) and is_parquet(first.expanduser()):
        return mark_on(first.expanduser())
    return mark_on(first) if isinstance(first, InMemory) else None
