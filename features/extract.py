"""Extraction: give every photo below a folder exactly one vector in each of its stores."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import combinations, compress, filterfalse
from pathlib import Path

import numpy as np

from features.backbones import Backbone
from features.errors import TransientError
from features.listing import Listing, Unchanged
from features.photos import Photo
from features.pictures import vector_key
from features.progress import progress_bar
from features.stocktaking import Stocktaking, photos_of
from features.store import Entry, Shard, Skip, Store, batched, write_shard

# The most work that a kill can lose.
PHOTOS_PER_JOB, PHOTOS_PER_JOB_ON_GPU = 128, 4096


@dataclass(frozen=True)
class Job:
    """The photos for one shard of each store. Any process that sees the same paths can run it, even twice."""

    photos: list[Photo]
    root: Path
    models: dict[Path, Backbone]  # by the folder of its store, each model that these photos need
    precision: str
    device: str
    texts: list[str] | None = None  # what to embed, if the "photos" are rows of a text table


@dataclass(frozen=True)
class Outcome:
    shards: dict[Path, Shard | None]  # by the folder of its store
    skipped: dict[str, Skip]
    n_photos: int


@dataclass(frozen=True)
class Extraction:
    extracted: int  # photos that needed a model
    reused: int  # photos that needed none
    skipped: dict[str, str]  # id: reason
    fingerprint: str  # of the ids and contents of the photos that have a vector
    is_whole: bool = True  # False if some photos were left for later


RunJobs = Callable[[Iterable[Job]], Iterable[Outcome]]
Progress = Callable[[int, int], None]  # photos done, photos to do


def photos_per_job(device: str) -> int:
    from features.hardware import choose_device

    return PHOTOS_PER_JOB_ON_GPU if choose_device(device).type == "cuda" else PHOTOS_PER_JOB


def run_job(job: Job) -> Outcome:
    from features.embed import load_models

    def entry_of(photo: Photo) -> Entry | Skip:
        try:
            return Entry(*photo, photo.stamp if job.texts else vector_key(job.root / photo.id))
        except OSError as error:
            # With no stamp it is tried again next time: the fault may be the drive's.
            return Skip("", f"cannot be read: {error.strerror}")

    with ThreadPoolExecutor() as pool:
        read = dict(zip((photo.id for photo in job.photos), pool.map(entry_of, job.photos), strict=True))
    entries = [each for each in read.values() if isinstance(each, Entry)]
    skipped = {id: each for id, each in read.items() if isinstance(each, Skip)}
    items: Sequence[str | Path] = job.texts or [job.root / entry.id for entry in entries]
    backbone, *others = job.models.values()
    results = load_models(backbone, job.precision, job.device, *others)(items) if entries else []
    vectors = {}
    for entry, result in zip(entries, results, strict=True):
        if isinstance(result, str):
            skipped[entry.id] = Skip(entry.stamp, result)
        else:
            vectors[entry] = result
    shards: dict[Path, Shard | None] = dict.fromkeys(job.models)
    for folder, features in zip(job.models, zip(*vectors.values(), strict=True), strict=False):
        shards[folder] = write_shard(folder, list(vectors), np.stack(features))
    return Outcome(shards, skipped, len(job.photos))


def run_here(jobs: Iterable[Job]) -> Iterator[Outcome]:
    return map(run_job, jobs)


def update(
    stores: Sequence[Store],
    precision: str,
    device: str,
    run_jobs: RunJobs = run_here,
    progress: Progress | None = None,
    only: Container[str] | None = None,
) -> Extraction:
    """Compute the vectors that the stores lack, after which they hold the same ids. The caller holds their locks.

    With `only`, the photos of other ids keep the vectors that they have, and get no new ones.
    """
    for each in stores:
        each.load()
    with closing(Listing(photos_of(stores[0]))) as listing:  # once, because photos may arrive meanwhile
        extracted, fingerprint, is_whole = 0, _settled_fingerprint(stores, listing), True
        if fingerprint is None:
            fill = partial(_fill, precision=precision, device=device, run_jobs=run_jobs, progress=progress)
            extracted, fingerprint, is_whole = _bring_up_to_date(stores, listing, fill, only)
    for each in stores:
        each.forget_long_missing()
    stored = sum(shard.rows for shard in stores[0].shards)
    skipped = {id: skip.reason for id, skip in sorted(stores[0].skipped.items())}
    return Extraction(extracted, stored - extracted, skipped, fingerprint, is_whole)


def _bring_up_to_date(
    stores: Sequence[Store], listing: Listing, fill: Callable[[Sequence[Stocktaking]], int], only: Container[str] | None
) -> tuple[int, str, bool]:
    """Returns how many photos were extracted, the fingerprint, and whether none was left for later."""
    store = stores[0]
    # A photo is broken for all models or for none.
    remembered = {
        id: skip for id, skip in store.skipped.items() if all(each.skipped.get(id) == skip for each in stores)
    }
    unchanged = list(map(listing.unchanged_in, stores))
    with ExitStack() as stack:
        stocktakings: list[Stocktaking] = []
        for each, own in zip(stores, unchanged, strict=True):
            each.settled, each.skipped = {}, dict(remembered)
            stocktakings.append(
                stack.enter_context(closing(Stocktaking(each, listing.photos(~own.photos), own.shards)))
            )
            if only is not None:
                stocktakings[-1].postpone_all_but(only)
            stocktakings[-1].borrow()
        extracted, is_whole = fill(stocktakings), not any(stocktaking.n_postponed for stocktaking in stocktakings)
        skipped = {id: skip for each in reversed(stores) for id, skip in each.skipped.items()}
        for each in stores:
            each.skip(skipped)
        for stocktaking, own in zip(stocktakings, unchanged, strict=True):
            _verify(stocktaking, listing, own)
    if is_whole and all(skip.stamp for skip in skipped.values()):
        for each in stores:
            each.settled = {each.state(listing.digest): each.fingerprint()}
            each.save()
    return extracted, store.fingerprint(), is_whole


def _settled_fingerprint(stores: Sequence[Store], listing: Listing) -> str | None:
    """The fingerprint of the last extraction, if neither the photos nor the stores have changed since."""
    if not all(store.settled and store.skipped == stores[0].skipped for store in stores):
        return None
    fingerprints = [store.settled.get(store.state(listing.digest)) for store in stores]
    return fingerprints[0] if all(fingerprints) else None


def _work(stocktakings: Sequence[Stocktaking]) -> Iterator[tuple[list[Store], Iterator[Photo]]]:
    """The pending photos, grouped by the stores that lack them, so that the loaded models seldom change."""
    for size in range(len(stocktakings), 0, -1):
        for lacking in combinations(stocktakings, size):
            yield [each.store for each in lacking], _lacked_by(lacking, stocktakings)


def _lacked_by(lacking: Sequence[Stocktaking], stocktakings: Sequence[Stocktaking]) -> Iterator[Photo]:
    others = [each for each in stocktakings if each is not lacking[0]]
    return (photo for photo in lacking[0].pending() if all(each.lacks(photo) == (each in lacking) for each in others))


def _fill(
    stocktakings: Sequence[Stocktaking], precision: str, device: str, run_jobs: RunJobs, progress: Progress | None
) -> int:
    """Run the models on the pending photos. Returns how many of these got their vectors."""
    n_pending, extracted = sum(1 for _, photos in _work(stocktakings) for _ in photos), 0
    if not n_pending:
        return 0
    first, stores = stocktakings[0].store, {stocktaking.store.folder: stocktaking.store for stocktaking in stocktakings}
    # A cluster shares out small jobs more evenly, and its devices are not this machine's.
    size = photos_per_job(device) if run_jobs is run_here else PHOTOS_PER_JOB
    jobs = (
        Job(photos, first.root, {store.folder: store.backbone for store in lacking}, precision, device, texts)
        for lacking, pending in _work(stocktakings)
        for photos in batched(pending, size)
        for texts in [[first.texts[photo.id] for photo in photos] if first.texts else None]
    )
    with progress_bar(n_pending) as bar:
        for outcome in run_jobs(jobs):
            for folder, shard in outcome.shards.items():
                stores[folder].skipped |= outcome.skipped
                if shard:
                    stores[folder].add(shard)
                else:
                    stores[folder].save()
            extracted += outcome.n_photos - len(outcome.skipped)
            bar.update(outcome.n_photos)
            if progress:
                progress(bar.n, n_pending)
    return extracted


def _verify(stocktaking: Stocktaking, listing: Listing, unchanged: Unchanged) -> None:
    """Check, from the shards that were written, that each photo has exactly one vector."""
    store, left = stocktaking.store, set(unchanged.shards)
    n_unchanged = sum(shard.rows for shard in store.shards if shard in left)
    for shard in filterfalse(left.__contains__, store.shards):
        rows = listing.rows_of(photos := list(store.photos(shard.file)))
        was_merged = (rows >= 0) & unchanged.photos[rows]  # out of a small shard that had not changed
        n_unchanged += int(was_merged.sum())
        stocktaking.tick_off(id for id, _ in compress(photos, ~was_merged))
    if not stocktaking.each_has_one_vector(n_unchanged):
        raise TransientError(f"{store.folder} does not hold exactly one vector per photo. Extract again.")
