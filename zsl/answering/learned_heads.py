"""A run's learned heads: trained on its seen classes when first asked for, then kept in its folder."""

import logging
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from zsl.data.photo_set import PhotoSet
from zsl.few_shot.head_training import train_head
from zsl.heads import Head, Task, head_named
from zsl.sampling import places_in_class
from zsl.storage.run import Run
from zsl.storage.tensors import read_tensors, write_tensors
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.spaces import Views, on_device, rows_of

log = logging.getLogger("zsl")

MAX_EXAMPLES, MIN_EXAMPLES_PER_CLASS, MAX_EXAMPLES_PER_CLASS = 30_000, 10, 60
MAX_SHOTS_TO_CLASSIFY = 10
PHOTOS_PER_BATCH = 256


@cache
def is_learned(name: str) -> bool:
    return any(True for _ in head_named(name, 8).parameters())


def examples_of(photos: PhotoSet, classes: list[str], device: torch.device) -> tuple[Views, Tensor]:
    """A sample of each class's photos, and their labels."""
    by_key = photos.keys.argsort()
    labels = photos.numbers(classes)[by_key]
    most = np.clip(MAX_EXAMPLES // max(1, len(set(labels))), MIN_EXAMPLES_PER_CLASS, MAX_EXAMPLES_PER_CLASS)
    places = places_in_class(labels, np.random.default_rng(0))
    rows = places.argsort(stable=True)[: (places < most).sum()]
    return on_device(photos.take(by_key[rows]), device), torch.as_tensor(labels[rows], device=device)


def kept_head(run: Run, name: str, classifier: Classifier, photos: PhotoSet, noise: float = 0.0) -> Head:
    """`photos` are those that the run was fitted on."""
    compare, device = classifier.evidence.compare, classifier.means.device
    head = (
        head_named(
            name,
            compare({view: torch.zeros(1, width, device=device) for view, width in photos.widths.items()}).shape[1],
        )
        .to(device)
        .eval()
    )
    file = f"heads/{name}{f'-noise-{noise:g}' if noise else ''}.safetensors"
    if is_learned(name):
        if not run.has(file):
            log.info("Training the head %s on the seen classes", name)
            views, labels = examples_of(photos, run.record.classes, device)
            trained = train_head(name, compare(views), labels, run.record.settings["seed"], noise)
            write_tensors(run.folder / file, trained.state_dict())
        head.load_state_dict(run.read(file, read_tensors))
    return head


def head_scorer(run: Run, name: str, classifier: Classifier, photos: PhotoSet) -> Callable[[Views], Tensor]:
    """From photos' views to log-probabilities (n_photo, n_class), among the classes with photos."""
    device, head = classifier.means.device, kept_head(run, name, classifier, photos)
    views, labels = examples_of(photos, run.record.classes, device)
    seen = labels.bincount(minlength=len(classifier.seen)) > 0
    # Heads take as many examples of each class as of any other, so a class that has fewer repeats them.
    counts = labels.bincount(minlength=len(seen))[seen]
    shots = torch.arange(min(MAX_SHOTS_TO_CLASSIFY, int(counts.max())), device=device)
    rows = labels.argsort(stable=True)[(counts.cumsum(0) - counts)[:, None] + shots % counts[:, None]]
    support = classifier.evidence.compare(rows_of(views, rows.flatten()))[None]
    support_labels = torch.arange(len(counts), device=device).repeat_interleave(len(shots))

    @torch.no_grad()
    def score(views: Views) -> Tensor:
        points = classifier.evidence.compare(views)
        batches = points[None].split(PHOTOS_PER_BATCH, dim=1)
        tasks = (Task(len(counts), support, support_labels, queries) for queries in batches)
        scores = points.new_full((len(points), len(seen)), -torch.inf)
        scores[:, seen] = torch.cat([head.probabilities(head(task))[0] for task in tasks]).clamp(min=1e-30).log()
        return scores

    return score
