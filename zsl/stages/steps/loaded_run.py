"""A run in memory: what answering needs, each part loaded once."""

import logging
from collections.abc import Sequence
from functools import cache, cached_property, partial

from zsl.data.memory import Query
from zsl.stages.steps.inputs import InputReader
from zsl.stages.steps.learned_heads import head_scorer
from zsl.storage.run import Run
from zsl.storage.weights import load_current, load_familiarity

log = logging.getLogger("zsl")


class LoadedRun:
    """`current`, `familiarity` and `head` are called with a device; `head` with the head's name before it."""

    def __init__(self, run: Run, with_vlm: bool = True) -> None:
        self.run, self.with_vlm = run, with_vlm
        self.inputs = InputReader(run.record, with_vlm)
        self.current = current = cache(partial(load_current, run, with_vlm=with_vlm))
        self.familiarity = cache(partial(load_familiarity, run, with_vlm=with_vlm))
        self.head = cache(lambda name, device: head_scorer(run, name, *current(device)))

    def suited_to(self, queries: Sequence[Query]) -> "LoadedRun":
        """Features without the vision-language model's are answered by the model that was fitted without it."""
        if not self.inputs.lacks_vlm(queries):
            return self
        log.info("These features lack vlm_embedding, so the classes' names and prose are not used.")
        return self._without_vlm

    @cached_property
    def _without_vlm(self) -> "LoadedRun":
        return LoadedRun(self.run, with_vlm=False)
