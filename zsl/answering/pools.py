"""Choosing which of a run's photos its episodes are drawn from."""

import logging
from dataclasses import replace
from functools import cache, partial

import torch
from torch.nn.functional import normalize

from features.errors import ZslError
from features.hardware import compute_device
from zsl.answering.learned_heads import examples_of, is_learned, kept_head
from zsl.answering.loaded_run import LoadedRun
from zsl.few_shot.head_training import MIN_CLASSES, train_head
from zsl.few_shot.pool import Pool, Prior
from zsl.heads import head_named
from zsl.options import DEFAULT_QUERY, DEFAULT_SHOTS, EvaluateOptions
from zsl.registry import outputs_among
from zsl.sampling import even_sample
from zsl.storage.run import Run
from zsl.zero_shot.spaces import Views, on_device, side_by_side

log = logging.getLogger("zsl")

# Episodes are drawn from a sample of about this size, which leaves each class the photos for any usual episode.
MAX_NUMBERS, MIN_PHOTOS_PER_CLASS = 2**25, 25


def pool_of(loaded: LoadedRun, options: EvaluateOptions) -> Pool:
    """The withheld photos of the unseen classes or, without a split, the training photos."""
    run, device, fitted = loaded.run, compute_device(options.device), loaded.labelled.fitted
    if not run.record.has_test_split:
        return _without_split(run, *examples_of(fitted, loaded.names, device), options)
    classifier, photos = loaded.classifier(device), loaded.withheld()
    labels, rows = photos.numbers(loaded.names), photos.ids.argsort()
    rows = rows[~classifier.seen.cpu().numpy()[labels[rows]]]
    least = max(max(options.shot or DEFAULT_SHOTS) + (options.query or DEFAULT_QUERY), MIN_PHOTOS_PER_CLASS)
    rows = rows[even_sample(labels[rows], MAX_NUMBERS // sum(photos.widths.values()), least, options.seed)]
    views = on_device(photos.take(rows), device)
    prior = Prior(classifier.embed(views), classifier.episode_table) if run.record.knows_descriptions else None
    head = cache(partial(kept_head, run, classifier=classifier, photos=fitted, noise=options.noise))
    return Pool(
        classifier.evidence.compare(views), torch.as_tensor(labels[rows], device=device), loaded.names, head, prior
    )


def _without_split(run: Run, views: Views, labels: torch.Tensor, options: EvaluateOptions) -> Pool:
    """The encoder and the kept heads were fitted on these very photos, so neither gives a fair figure.

    Episodes use the bare features, and a learned head is trained anew on classes that the episodes leave out.
    """
    embeddings = normalize(side_by_side(list(outputs_among(views).values())), dim=-1)
    pool = Pool(embeddings, labels, run.record.classes, partial(head_named, dim=embeddings.shape[1]))
    if not any(map(is_learned, options.head or [])):
        return pool
    classes = labels.unique()
    n_taught = min(len(classes) * 2 // 3, len(classes) - max(options.way or [2]))
    if n_taught < MIN_CLASSES:
        remedy = "Lower `--way`" if len(classes) >= MIN_CLASSES + 2 else f"Train on {MIN_CLASSES + 2} or more"
        raise ZslError(
            f"A learned head needs {MIN_CLASSES} classes to learn from besides those of an episode, and run "
            f"{run.id} has {len(classes)} with photos in all. {remedy}, or use `--head prototype`."
        )
    order = torch.randperm(len(classes), generator=torch.Generator().manual_seed(options.seed), device="cpu")
    taught = torch.isin(labels, classes[order[:n_taught]])
    log.info("With no split, heads learn from %d classes and are scored on the others.", n_taught)
    head = partial(
        train_head, embeddings=embeddings[taught], labels=labels[taught], seed=options.seed, noise=options.noise
    )
    return replace(pool.only(~taught), head=cache(head))
