"""The photos that a run's episodes are drawn from, and the heads that may be scored on them."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from features.errors import ZslError
from zsl.classifier import Classifier
from zsl.episodic import FEWEST_CLASSES, train_head
from zsl.heads import Head, head_named
from zsl.kept_heads import is_learned, kept_head
from zsl.options import DEFAULT_QUERY, DEFAULT_SHOTS, EvaluateOptions
from zsl.run import EXAMPLES, Run
from zsl.sampling import even_sample
from zsl.tensors import read_tensors
from zsl.withheld import Withheld

log = logging.getLogger("zsl")

# Episodes are drawn from a sample of about this size, which leaves each class the photos for any usual episode.
MOST_NUMBERS, FEWEST_PHOTOS_PER_CLASS = 2**25, 25


@dataclass(frozen=True)
class Prior:
    """What the attributes say, in the encoder's own space."""

    embeddings: Tensor  # (n_photo, dim)
    points: Tensor  # (n_class, dim)
    weight: float  # how many photos a point is worth


@dataclass(frozen=True)
class Pool:
    embeddings: Tensor  # (n_photo, dim), of unit length
    labels: Tensor  # (n_photo,)
    names: list[str]  # by label
    head: Callable[[str], Head]  # by name; it has learnt nothing from these classes
    prior: Prior | None = None

    def sizes(self) -> dict[str, int]:
        return {self.names[label]: n for label, n in enumerate(self.labels.bincount().tolist()) if n}

    def only(self, rows: Tensor) -> Self:
        prior = replace(self.prior, embeddings=self.prior.embeddings[rows]) if self.prior else None
        return replace(self, embeddings=self.embeddings[rows], labels=self.labels[rows], prior=prior)


def pool_of(run: Run, classifier: Classifier, withheld: Withheld, options: EvaluateOptions) -> Pool:
    """The withheld photos of the unseen classes or, without a split, the training photos."""
    encoder, device = classifier.encoder, classifier.means.device
    if not run.record.has_test_split:
        return _without_split(run, read_tensors(run, EXAMPLES, device), options)
    rows = ~classifier.seen[withheld.labels]
    least = max(max(options.shot or DEFAULT_SHOTS) + (options.query or DEFAULT_QUERY), FEWEST_PHOTOS_PER_CLASS)
    sample = even_sample(
        withheld.labels[rows].cpu().numpy(), MOST_NUMBERS // run.record.n_features, least, options.seed
    )
    rows[rows.clone()] = torch.as_tensor(sample, device=device)
    features, prior = withheld.features(rows), None
    if run.record.encoder:
        points = encoder.predict(classifier.attributes)[0]
        prior = Prior(encoder.embed(features), points, classifier.calibration.prior_weight)
    head = cache(partial(kept_head, run, encoder=encoder, device=device, noise=options.noise))
    return Pool(encoder.compare(features), withheld.labels[rows], run.record.classes, head, prior)


def _without_split(run: Run, examples: dict[str, Tensor], options: EvaluateOptions) -> Pool:
    """The encoder and the kept heads were fitted on these very photos, so neither gives a fair figure.

    Episodes use the bare features, and a learned head is trained anew on classes that the episodes leave out.
    """
    embeddings, labels = normalize(examples["features"], dim=-1), examples["labels"]
    pool = Pool(embeddings, labels, run.record.classes, partial(head_named, dim=embeddings.shape[1]))
    if not any(map(is_learned, options.head or [])):
        return pool
    classes = labels.unique()
    n_taught = min(len(classes) * 2 // 3, len(classes) - max(options.way or [2]))
    if n_taught < FEWEST_CLASSES:
        remedy = "Lower --way" if len(classes) >= FEWEST_CLASSES + 2 else f"Train on {FEWEST_CLASSES + 2} or more"
        raise ZslError(
            f"A learned head needs {FEWEST_CLASSES} classes to learn from besides those of an episode, and run "
            f"{run.id} has {len(classes)} with photos in all. {remedy}, or use --head prototype."
        )
    order = torch.randperm(len(classes), generator=torch.Generator().manual_seed(options.seed), device="cpu")
    taught = torch.isin(labels, classes[order[:n_taught]])
    log.info("With no split, heads learn from %d classes and are scored on the others.", n_taught)
    head = partial(
        train_head, embeddings=embeddings[taught], labels=labels[taught], seed=options.seed, noise=options.noise
    )
    return replace(pool.only(~taught), head=cache(head))
