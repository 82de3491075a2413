"""A run's learned heads: trained on its seen classes when first asked for, then kept in its folder."""

import logging
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from zsl.encoders import Encoder
from zsl.few_shot.head_training import train_head
from zsl.heads import Head, Task, head_named
from zsl.names import name_key
from zsl.storage.additions import load_additions, load_corrections, moved_photos
from zsl.storage.examples import load_examples
from zsl.storage.run import Run
from zsl.storage.weights import load_head, write_head
from zsl.zero_shot.classifier import Classifier

log = logging.getLogger("zsl")

MAX_SHOTS_TO_CLASSIFY = 10
PHOTOS_PER_BATCH = 256


@cache
def is_learned(name: str) -> bool:
    return any(True for _ in head_named(name, 8).parameters())


def kept_head(run: Run, name: str, encoder: Encoder, device: torch.device, noise: float = 0.0) -> Head:
    dim = encoder.compare(torch.zeros(1, run.record.n_features, device=device)).shape[1]
    head = head_named(name, dim).to(device).eval()
    if is_learned(name):
        if (weights := load_head(run, name, noise, device)) is None:
            log.info("Training the head %s on the seen classes", name)
            features, labels = load_examples(run, device)
            weights = train_head(
                name, encoder.compare(features), labels, run.record.settings["seed"], noise
            ).state_dict()
            write_head(run, name, noise, weights)
        head.load_state_dict(weights)
    return head


def head_scorer(run: Run, name: str, names: list[str], classifier: Classifier) -> Callable[[Tensor], Tensor]:
    """From features (n_photo, n_feature) to log-probabilities (n_photo, n_class), among the classes with photos."""
    device, seen = classifier.means.device, classifier.seen
    head, (features, labels) = kept_head(run, name, classifier.encoder, device), load_examples(run, device)
    index = {name_key(each): label for label, each in enumerate(names)}
    added = load_additions(run, device)
    (taken_out, _), (put_in, new_labels) = moved_photos(load_corrections(run, device), names, features)
    kept = torch.ones_like(labels, dtype=torch.bool)
    for photo in taken_out:
        kept &= ~(features == photo).all(1)
    kept |= ~torch.isin(labels, labels[kept])  # A class of which the sample has no other photo still needs one.
    kept &= seen[labels]
    features, labels = torch.cat([put_in, features[kept]]), torch.cat([new_labels, labels[kept]])
    features = torch.cat([*(each.features for each in added), features])
    added_labels = [index[name_key(each.name)] for each in added for _ in each.features]
    labels = torch.cat([labels.new_tensor(added_labels), labels])
    # Heads take as many examples of each class as of any other, so a class that has fewer repeats them.
    counts = labels.bincount(minlength=len(names))[seen]
    shots = torch.arange(min(MAX_SHOTS_TO_CLASSIFY, int(counts.max())), device=device)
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
