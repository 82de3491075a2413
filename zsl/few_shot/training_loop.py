"""The one training loop: a network and a head learn from episodes, and validation classes say when to stop."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from features.errors import ZslError
from zsl.episodes import Episodes
from zsl.heads import Head, Task

log = logging.getLogger("zsl")

WARM_UP = 0.03  # of a cosine schedule's steps
SECONDS_BETWEEN_CHECKPOINTS = 60


@dataclass(frozen=True, kw_only=True)
class Schedule:
    steps: int
    learning_rate: float
    check_every: int  # steps between validations
    patience: int | None = None  # validations without a gain, after which training stops
    halve_every: int | None = None  # None: a short warm-up, then half a cosine down to zero
    optimizer: str = "AdamW"  # or SGD
    weight_decay: float = 0.0
    clip: float | None = None  # the gradient's greatest norm

    def rate(self, step: int) -> float:
        if self.halve_every:
            return self.learning_rate * 0.5 ** (step // self.halve_every)
        warmth = min(1, (step + 1) / (WARM_UP * self.steps))
        return self.learning_rate * warmth * (1 + math.cos(math.pi * step / self.steps)) / 2


@dataclass
class Progress:
    step: int = 0
    best_step: int = 0
    best_accuracy: float = -1.0
    checks_without_gain: int = 0
    cpu_seconds: float = 0.0
    history: list[list[float]] = field(default_factory=list)  # step and validation accuracy, at each check


def copy_of(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: each.detach().cpu().clone(memory_format=torch.contiguous_format) for name, each in weights.items()}


class Checkpoint(Protocol):
    """Where a training is kept, so that it can go on after a stop."""

    def save(
        self, model: nn.Module, optimizer: torch.optim.Optimizer, best: dict[str, Tensor], progress: Progress
    ) -> None: ...

    def restore(self, model: nn.Module, optimizer: torch.optim.Optimizer) -> tuple[dict[str, Tensor], Progress]:
        """Load the model and the optimizer, if saved. Returns the best weights so far, and the progress."""


class Learner(nn.Module):
    """A network that embeds inputs as (n, dim), and a head that compares the embeddings."""

    def __init__(self, network: nn.Module, head: Head) -> None:
        super().__init__()
        self.network, self.head = network, head

    def loss(self, inputs: Tensor, batch: Episodes) -> Tensor:
        """inputs: (n_example, ...), which the episodes index."""
        rows = torch.cat([batch.support, batch.queries], 1)
        embeddings = self.network(inputs[rows.flatten()]).unflatten(0, rows.shape)
        support, queries = embeddings.split([batch.support.shape[1], batch.queries.shape[1]], 1)
        scores = self.head(Task(batch.classes.shape[1], support, batch.support_labels, queries))
        return self.head.loss(scores, batch.query_labels)

    @torch.no_grad()
    def embed(self, inputs: Tensor) -> Tensor:
        """inputs: (n_example, ...). Returns (n_example, dim). In eval mode, no example affects another's vector."""
        self.eval()
        return torch.cat([self.network(chunk) for chunk in inputs.split(64 if inputs.is_cpu else 1024)])

    @torch.no_grad()
    def hits(self, embeddings: Tensor, batch: Episodes) -> Tensor:
        """Whether each query is answered rightly, (n_episode, n_query). embeddings: (n_example, dim)."""
        self.eval()
        task = Task(batch.classes.shape[1], embeddings[batch.support], batch.support_labels, embeddings[batch.queries])
        return self.head(task).argmax(-1) == batch.query_labels

    def accuracies(self, embeddings: Tensor, batches: Iterable[Episodes]) -> Tensor:
        """Each episode's accuracy, (n_episode,)."""
        return torch.cat([self.hits(embeddings, batch).float().mean(-1) for batch in batches])


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Fix initial weights and dropout, and leave the caller's random state as it was."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


def fit(
    learner: Learner,
    inputs: Tensor,
    draw: Callable[[int], Episodes],
    validate: Callable[[], float],
    schedule: Schedule,
    seed: int,
    checkpoint: Checkpoint | None = None,
) -> Progress:
    """Train, and leave the learner in eval mode with the weights that validated best, be they the initial ones.

    `draw` makes one step's episodes from a seed, and `validate` gives the accuracy on classes that `draw` never uses.
    A step's randomness depends only on `seed` and its number, so a resumed training ends as an unbroken one does.
    """
    trained = [each for each in learner.parameters() if each.requires_grad]
    optimizer = getattr(torch.optim, schedule.optimizer)(trained, weight_decay=schedule.weight_decay, fused=True)
    best, progress = checkpoint.restore(learner, optimizer) if checkpoint else ({}, Progress())
    started, saved = time.process_time() - progress.cpu_seconds, time.monotonic()

    def check() -> None:
        accuracy = validate()
        progress.history.append([progress.step, accuracy])
        progress.checks_without_gain = 0 if accuracy > progress.best_accuracy else progress.checks_without_gain + 1
        # On a tie the later weights win: they have the lower loss, and so the better probabilities.
        if accuracy >= progress.best_accuracy:
            progress.best_step, progress.best_accuracy = progress.step, accuracy
            best.update(copy_of(learner.state_dict()))
        level = logging.INFO if checkpoint else logging.DEBUG
        log.log(level, "Step %d of %d: validation accuracy %.4f", progress.step, schedule.steps, accuracy)

    if not best:
        check()
    while progress.step < schedule.steps and progress.checks_without_gain != schedule.patience:
        episode_seed, dropout_seed = np.random.SeedSequence([seed, progress.step]).generate_state(2).tolist()
        with seeded(dropout_seed, inputs.device), torch.enable_grad():
            loss = learner.train().loss(inputs, draw(episode_seed))
            optimizer.zero_grad()
            loss.backward()
        if not loss.isfinite():
            raise ZslError(
                f"The loss is {loss.item()} at step {progress.step + 1} of training. "
                "Look for values in the data that are huge or not numbers, or try another `--seed`."
            )
        if schedule.clip:
            nn.utils.clip_grad_norm_(trained, schedule.clip)
        optimizer.param_groups[0]["lr"] = schedule.rate(progress.step)
        optimizer.step()
        progress.step += 1
        if due := progress.step % schedule.check_every == 0 or progress.step == schedule.steps:
            check()
        progress.cpu_seconds = time.process_time() - started
        if checkpoint and (due or time.monotonic() - saved > SECONDS_BETWEEN_CHECKPOINTS):
            checkpoint.save(learner, optimizer, best, progress)
            saved = time.monotonic()
    optimizer.zero_grad()
    learner.load_state_dict(best)
    learner.eval()
    return progress
