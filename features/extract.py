"""Extraction: give every photo below a folder exactly one vector in its store."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from features.backbones import Backbone
from features.errors import TransientError
from features.photos import Photo, digest
from features.store import Entry, Shard, Skip, Store, batched, write_shard
from features.survey import Survey, photos_of

# The most work that a kill can lose.
PHOTOS_PER_JOB, PHOTOS_PER_JOB_ON_GPU = 128, 4096


@dataclass(frozen=True)
class Job:
    """The photos for one shard. Any process that sees the same paths can run it, once or several times."""

    photos: list[Photo]
    root: Path
    folder: Path
    backbone: Backbone
    precision: str
    device: str
    texts: list[str] | None = None  # what to embed, if the "photos" are rows of a text table


@dataclass(frozen=True)
class Outcome:
    shard: Shard | None
    skipped: dict[str, Skip]


@dataclass(frozen=True)
class Extraction:
    extracted: int
    reused: int
    skipped: dict[str, str]  # id: reason
    fingerprint: str  # of the ids and contents of the photos that have a vector


RunJobs = Callable[[Iterable[Job]], Iterable[Outcome]]
Progress = Callable[[int, int], None]  # photos done, photos to do


def photos_per_job(device: str) -> int:
    import torch

    return PHOTOS_PER_JOB_ON_GPU if device != "cpu" and torch.cuda.is_available() else PHOTOS_PER_JOB


def run_job(job: Job) -> Outcome:
    from features.embed import load_embedder

    def entry_of(photo: Photo) -> Entry | Skip:
        try:
            return Entry(*photo, photo.stamp if job.texts else digest(job.root / photo.id))
        except OSError as error:
            # With no stamp it is tried again next time: the fault may be the drive's.
            return Skip("", f"cannot be read: {error.strerror}")

    with ThreadPoolExecutor() as pool:
        read = dict(zip((photo.id for photo in job.photos), pool.map(entry_of, job.photos), strict=True))
    entries = [each for each in read.values() if isinstance(each, Entry)]
    skipped = {id: each for id, each in read.items() if isinstance(each, Skip)}
    if not entries:
        return Outcome(None, skipped)
    embed = load_embedder(job.backbone, job.precision, job.device)
    vectors = {}
    for entry, result in zip(entries, embed(job.texts or [job.root / entry.id for entry in entries]), strict=True):
        if isinstance(result, str):
            skipped[entry.id] = Skip(entry.stamp, result)
        else:
            vectors[entry] = result
    shard = write_shard(job.folder, list(vectors), np.stack(list(vectors.values()))) if vectors else None
    return Outcome(shard, skipped)


def run_here(jobs: Iterable[Job]) -> Iterator[Outcome]:
    return map(run_job, jobs)


def progress_bar(total: int) -> tqdm:
    """Shows the rate and the time left; in a log file, only now and then."""
    interval = 0.5 if sys.stderr.isatty() else 20
    return tqdm(total=total, desc="Extracting", unit=" photos", mininterval=interval, smoothing=0.1, delay=1)


def update(
    store: Store, precision: str, device: str, run_jobs: RunJobs = run_here, progress: Progress | None = None
) -> Extraction:
    """Compute the vectors that `store` lacks. The caller holds its lock."""
    store.load()
    if store.settled and (fingerprint := store.settled.get(store.state(sum(each.mark for each in photos_of(store))))):
        return _summary(store, sum(shard.rows for shard in store.shards), fingerprint)
    store.settled = {}
    with closing(Survey(store)) as survey:
        reused = sum(shard.rows for shard in store.shards)
        # A cluster shares out small jobs more evenly, and its devices are not this machine's.
        size = photos_per_job(device) if survey.n_pending and run_jobs is run_here else PHOTOS_PER_JOB
        jobs = (
            Job(photos, store.root, store.folder, store.backbone, precision, device, texts)
            for photos in batched(survey.pending(), size)
            for texts in [[store.texts[photo.id] for photo in photos] if store.texts else None]
        )
        with progress_bar(survey.n_pending) as bar:
            for outcome in run_jobs(jobs) if survey.n_pending else ():
                store.skipped |= outcome.skipped
                if outcome.shard:
                    store.add(outcome.shard)
                else:
                    store.save()
                bar.update(len(outcome.skipped) + (outcome.shard.rows if outcome.shard else 0))
                if progress:
                    progress(bar.n, survey.n_pending)
        fingerprint = _verify(store, survey)
    if all(skip.stamp for skip in store.skipped.values()):
        store.settled = {store.state(survey.listing): fingerprint}
        store.save()
    return _summary(store, reused, fingerprint)


def _summary(store: Store, reused: int, fingerprint: str) -> Extraction:
    stored = sum(shard.rows for shard in store.shards)
    skipped = {id: skip.reason for id, skip in sorted(store.skipped.items())}
    return Extraction(stored - reused, reused, skipped, fingerprint)


def _verify(store: Store, survey: Survey) -> str:
    """Check, from the shards on disk, that each photo has exactly one vector. Returns their fingerprint."""
    total = 0  # A sum of hashes does not depend on how the rows fall into shards.
    for shard in store.shards:
        entries = store.entries(shard.file)
        survey.tick_off(entry.id for entry in entries)
        total += sum(int.from_bytes(hashlib.sha256(f"{e.id} {e.digest}".encode()).digest()) for e in entries)
    if not survey.each_has_one_vector():
        raise TransientError(f"{store.folder} does not hold exactly one vector per photo. Extract again.")
    return f"{total % 2**256:064x}"
