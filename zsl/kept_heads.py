"""A run's learned heads: trained on its seen classes when first asked for, then kept in its folder."""

import logging
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from zsl.additions import load_additions
from zsl.classifier import Classifier
from zsl.data.names import name_key
from zsl.encoders import Encoder
from zsl.episodic import train_head
from zsl.heads import Head, Task, head_named
from zsl.run import EXAMPLES, Run
from zsl.sampling import places_in_class
from zsl.tensors import read_tensors, write_tensors

log = logging.getLogger("zsl")

MOST_EXAMPLES, FEWEST_EXAMPLES_PER_CLASS, MOST_EXAMPLES_PER_CLASS = 30_000, 10, 60
MOST_SHOTS_TO_CLASSIFY = 10
PHOTOS_PER_BATCH = 256


def write_examples(run: Run, features: Tensor, labels: Tensor) -> None:
    """Keep a sample of the training photos. features: (n_photo, n_feature). labels: (n_photo,)."""
    most = np.clip(MOST_EXAMPLES // len(labels.unique()), FEWEST_EXAMPLES_PER_CLASS, MOST_EXAMPLES_PER_CLASS)
    places = torch.as_tensor(places_in_class(labels.cpu().numpy(), np.random.default_rng(0)), device=labels.device)
    rows = places.argsort(stable=True)[: int((places < most).sum())]
    write_tensors(run.folder / EXAMPLES, {"features": features[rows], "labels": labels[rows]})


@cache
def is_learned(name: str) -> bool:
    return any(True for _ in head_named(name, 8).parameters())


def kept_head(run: Run, name: str, encoder: Encoder, device: torch.device, noise: float = 0.0) -> Head:
    dim = encoder.compare(torch.zeros(1, run.record.n_features, device=device)).shape[1]
    head = head_named(name, dim).to(device).eval()
    if is_learned(name):
        file = f"heads/{name}{f'-noise-{noise:g}' if noise else ''}.safetensors"
        if not (run.folder / file).exists():
            log.info("Training the head %s on the seen classes", name)
            examples = read_tensors(run, EXAMPLES, device)
            embeddings = encoder.compare(examples["features"])
            trained = train_head(name, embeddings, examples["labels"], run.record.settings["seed"], noise)
            write_tensors(run.folder / file, trained.state_dict())
        head.load_state_dict(read_tensors(run, file, device))
    return head


def head_scorer(run: Run, name: str, names: list[str], classifier: Classifier) -> Callable[[Tensor], Tensor]:
    """From features (n_photo, n_feature) to log-probabilities (n_photo, n_class), among the classes with photos."""
    device, seen = classifier.means.device, classifier.seen
    head, examples = kept_head(run, name, classifier.encoder, device), read_tensors(run, EXAMPLES, device)
    index = {name_key(each): label for label, each in enumerate(names)}
    added = load_additions(run, device)
    features = torch.cat([*(each.features for each in added), examples["features"]])
    added_labels = [index[name_key(each.name)] for each in added for _ in each.features]
    labels = torch.cat([examples["labels"].new_tensor(added_labels), examples["labels"]])
    # Heads take as many examples of each class as of any other, so a class that has fewer repeats them.
    counts = labels.bincount(minlength=len(names))[seen]
    shots = torch.arange(min(MOST_SHOTS_TO_CLASSIFY, int(counts.max())), device=device)
    rows = labels.argsort(stable=True)[(counts.cumsum(0) - counts)[:, None] + shots % counts[:, None]]
    support = classifier.encoder.compare(features[rows.flatten()])[None]
    support_labels = torch.arange(len(counts), device=device).repeat_interleave(len(shots))

    @torch.no_grad()
    def score(features: Tensor) -> Tensor:
        batches = classifier.encoder.compare(features)[None].split(PHOTOS_PER_BATCH, dim=1)
        tasks = (Task(len(counts), support, support_labels, queries) for queries in batches)
        scores = features.new_full((len(features), len(names)), -torch.inf)
        scores[:, seen] = torch.cat([head.probabilities(head(task))[0] for task in tasks]).clamp(min=1e-30).log()
        return scores

    return score
