"""A run in memory: what answering needs, each part loaded once."""

from functools import cache, partial

from zsl.stages.steps.inputs import InputReader
from zsl.stages.steps.learned_heads import head_scorer
from zsl.storage.run import Run
from zsl.storage.weights import load_current, load_familiarity


class LoadedRun:
    """`current`, `familiarity` and `head` are called with a device; `head` with the head's name before it."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.inputs = InputReader(run.record)
        self.current = current = cache(partial(load_current, run))
        self.familiarity = cache(partial(load_familiarity, run))
        self.head = cache(lambda name, device: head_scorer(run, name, *current(device)))
