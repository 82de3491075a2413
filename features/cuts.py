"""Vectors of parts of files: a box, a whole frame, a frame of a video. A file is decoded once for all its parts."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from features.backbones import Backbone
from features.extract import Progress
from features.photos import printable_id, stamp, text_digest
from features.pictures import picture_of_vector, vector_key
from features.progress import progress_bar
from features.reuse import stored_vectors
from features.store import Entry, Store, batched, write_shard
from features.video import frames_of, is_video

if TYPE_CHECKING:
    from PIL.Image import Image

# A crop is a square around the box, this many times its longer side. A small subject needs its outline.
MARGIN, LEAST_SIDE = 1.4, 96
MAX_SHORT_SIDE = 512  # No backbone looks closer.
FILES_PER_JOB, DECODING_THREADS = 64, 4
TOO_SHORT = "it ends before a frame that was asked for"

Area = tuple[float, float, float, float]  # left, top, width and height, as shares of the upright picture


class Cut(NamedTuple):
    file: str
    frame: int | None = None  # of a video
    area: Area | None = None

    @property
    def part(self) -> str:
        return f"|{self.frame}|{self.area}"


class Embedded(NamedTuple):
    vectors: dict[Cut, list[np.ndarray]]  # of each model
    pictures: dict[str, str]  # their keys, by file
    skipped: dict[str, str]  # by file, with the reason
    n_extracted: int  # files that needed a model


def cut_out(picture: "Image", area: Area | None) -> "Image":
    if area:
        left, top, across, down = (share * side for share, side in zip(area, picture.size * 2, strict=True))
        side = max(LEAST_SIDE, MARGIN * max(across, down))
        sides = [round(min(side, whole)) for whole in picture.size]
        x, y = (
            min(max(0, round(centre - own / 2)), whole - own)
            for centre, own, whole in zip((left + across / 2, top + down / 2), sides, picture.size, strict=True)
        )
        picture = picture.crop((x, y, x + sides[0], y + sides[1]))
    scale = min(1, MAX_SHORT_SIDE / min(picture.size))
    picture = picture.resize((round(picture.width * scale), round(picture.height * scale)), reducing_gap=3)
    picture.info.clear()  # It is upright and in sRGB by now.
    return picture


def picture_at(file: Path, frame: int | None, enough_side: int | None = None) -> "Image":
    """Return a photo, or a frame of a video, by default its first."""
    from features.decode import BrokenPhoto, decode

    if not is_video(file):
        return decode(file, enough_side)
    for _, picture in frames_of(file, [frame or 0]):
        return picture
    raise BrokenPhoto(TOO_SHORT)


def _pictures(cuts: list[Cut]) -> "dict[Cut, Image] | str":
    """Of one file, or the reason why there are none."""
    from features.decode import BrokenPhoto, decode

    path, numbers = Path(cuts[0].file), {cut.frame for cut in cuts if cut.frame is not None}
    try:
        frames = frames_of(path, numbers) if numbers else [(None, decode(path))]
        found = {cut: cut_out(picture, cut.area) for number, picture in frames for cut in cuts if cut.frame == number}
    except BrokenPhoto as error:
        return str(error)
    return found if len(found) == len(cuts) else TOO_SHORT


def embed_cuts(
    parent: Path,
    root: Path,
    models: Sequence[Backbone],
    cuts: Sequence[Cut],
    precision: str,
    device: str,
    progress: Progress | None = None,
) -> Embedded:
    """Each model has a store in `parent` for the cuts below `root`, so that a killed run goes on where it stopped."""
    by_file, stores = defaultdict(list), [Store(parent, root / "#cuts", model) for model in models]
    for cut in dict.fromkeys(cuts):
        by_file[cut.file].append(cut)
    stamps = {file: stamp(Path(file)) for file in by_file}
    with ExitStack() as stack:
        for store in stores:
            stack.enter_context(store.lock())
            store.load()
        listed = [set(store.listing()) for store in stores]
        known = {(entry.id, entry.stamp): entry.digest.partition(" ")[0] for entry in listed[0]}
        pool, skipped = stack.enter_context(ThreadPoolExecutor(DECODING_THREADS)), dict[str, str]()

        def digest_of(file: str) -> str:
            try:
                return known.get((printable_id(file), stamps[file])) or vector_key(Path(file))
            except OSError as error:
                skipped[file] = f"cannot be read: {error.strerror}"
                return ""

        digests = dict(zip(by_file, pool.map(digest_of, by_file), strict=True))
        entries = {
            cut: Entry(printable_id(file), stamps[file], f"{digests[file]} {text_digest(cut.part)[:16]}")
            for file, own in by_file.items()
            for cut in own
            if digests[file]
        }
        sources = {entry.digest: Path(cut.file) for cut, entry in entries.items()}
        found = [stored_vectors(parent, model, sources) for model in models]
        unlisted = {cut.file: None for cut, entry in entries.items() if any(entry not in each for each in listed)}
        n_extracted = 0
        with progress_bar(len(unlisted)) as bar:
            for files in batched(unlisted, FILES_PER_JOB):
                lacking = (
                    [cut for cut in by_file[file] if any(entries[cut].digest not in each for each in found)]
                    for file in files
                )
                jobs, pictures = list(filter(None, lacking)), dict[Cut, "Image"]()
                for job, result in zip(jobs, pool.map(_pictures, jobs), strict=True):
                    if isinstance(result, str):
                        skipped[job[0].file] = result
                    else:
                        pictures |= result
                bar.files_per_picture = len(files) / max(1, len(pictures))
                needed = [n for n, each in enumerate(found) if any(entries[cut].digest not in each for cut in pictures)]
                for cut, vectors in _embedded(
                    pictures, [models[n] for n in needed], precision, device, skipped
                ).items():
                    for number, vector in zip(needed, vectors, strict=True):
                        found[number][entries[cut].digest] = vector
                n_extracted += sum(job[0].file not in skipped for job in jobs)
                done = [entries[cut] for file in files if file not in skipped for cut in by_file[file]]
                for store, each, own in zip(stores, found, listed, strict=True):
                    if new := [entry for entry in done if entry not in own]:
                        store.add(write_shard(store.folder, new, np.stack([each[entry.digest] for entry in new])))
                bar.update(len(files))
                if progress:
                    progress(bar.n, len(unlisted))
    by_cut = {cut: [each[entry.digest] for each in found] for cut, entry in entries.items() if cut.file not in skipped}
    return Embedded(by_cut, {file: picture_of_vector(key) for file, key in digests.items()}, skipped, n_extracted)


def _embedded(
    pictures: "dict[Cut, Image]", models: Sequence[Backbone], precision: str, device: str, skipped: dict[str, str]
) -> dict[Cut, list[np.ndarray]]:
    if not pictures:
        return {}
    from features.embed import load_models

    results = dict(
        zip(pictures, load_models(models[0], precision, device, *models[1:])([*pictures.values()]), strict=True)
    )
    skipped |= {cut.file: each for cut, each in results.items() if isinstance(each, str)}
    return {cut: each for cut, each in results.items() if not isinstance(each, str)}
