"""Photos per second on the CPU, from files to vectors. zsl's time includes writing its store."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps

from benchmarks.speed.measure import Table, seconds
from features.backbones import Backbone, find_backbone, find_vlm
from features.embed import load_models
from features.extract import update
from features.photos import find_photos
from features.store import Store, batched
from features.threads import in_threads
from zsl.options import AUTO_VLM, PHOTO_BACKBONE
from zsl.registry import BACKBONE
from zsl.storage.stores import stored_photos

N_ROUNDS, N_PAIRS, N_PAIRED_PHOTOS = 5, 9, 16
MIN_COSINE = 0.999
GRAIN = 4
DINOV2, SIGLIP = partial(find_backbone, PHOTO_BACKBONE), partial(find_vlm, AUTO_VLM)
OURS, FAST = "zsl", "zsl `--precision fast`"


class Case(NamedTuple):
    find: Callable[..., Backbone]
    size: tuple[int, int]
    n_photo: int  # a multiple of the batch


CASES = {
    "DINOv2, 500 pixels": Case(DINOV2, (500, 375), 64),
    "DINOv2, 12 megapixels": Case(DINOV2, (4000, 3000), 24),
    "SigLIP 2, 500 pixels": Case(SIGLIP, (500, 375), 32),
}


def lay_out(root: Path, folder: Path, size: tuple[int, int], count: int) -> list[Path]:
    """Some of the photos below `root`, resized. They get a sensor's grain, so that they cost as much to decode."""
    ids = sorted(photo.id for photo in find_photos(root))
    folder.mkdir()
    grain = np.random.default_rng(0).normal(0, GRAIN, (*size[::-1], 1)).astype(np.int16)
    for number in range(count):
        photo = Image.open(root / ids[number * len(ids) // count]).convert("RGB")
        pixels = np.asarray(ImageOps.fit(photo, size)) + grain
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number:03}.jpg", quality=90)
    return sorted(folder.iterdir())


def _extract(paths: Sequence[Path], precision: str, *models: Backbone) -> tuple[float, np.ndarray]:
    """The seconds that it takes to fill new stores, with the models loaded, and the first store's vectors."""
    photos = paths[0].parent
    shutil.rmtree(parent := photos.with_name("stores"), ignore_errors=True)
    stores = [Store(parent, photos, model) for model in models]
    load_models(models[0], precision, "cpu", *models[1:])(paths[:8])
    taken = seconds(lambda: update(stores, precision, "cpu"))
    found = stored_photos({BACKBONE: stores[0]}, photos)
    return taken, found.take(found.ids.argsort())[BACKBONE]


def _timed(embed: Callable[[Sequence[Path]], np.ndarray], paths: Sequence[Path]) -> tuple[float, np.ndarray]:
    found = []
    return seconds(lambda: found.append(embed(paths))), found[0]


def _compare(case: Case, paths: Sequence[Path], folder: Path) -> tuple[dict[str, float], dict[str, float]]:
    """Each contender's median rate, and its lowest cosine to the plain loop. They take turns."""
    from benchmarks.speed.peers import BATCH, PEERS, PLAIN

    contenders = {}
    for name, load in PEERS.items():
        (embed := load(case.find(), folder))(paths[: 2 * BATCH])
        contenders[name] = partial(_timed, embed, paths)
    contenders[OURS] = partial(_extract, paths, "auto", case.find())
    contenders[FAST] = partial(_extract, paths, "fast", case.find(fast=True))
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(N_ROUNDS)]
    vectors = {name: torch.tensor(found) for name, (_, found) in rounds[0].items()}
    rates = {name: len(paths) / median(each[name][0] for each in rounds) for name in contenders}
    return rates, {name: float(torch.cosine_similarity(vectors[name], vectors[PLAIN]).min()) for name in contenders}


def _bare_passes(paths: Sequence[Path], models: Sequence[Backbone]) -> float:
    """The seconds that the two networks alone take, on pixels that are ready in memory."""
    embedder, threads = load_models(models[0], "auto", "cpu", models[1]), torch.get_num_threads()
    batches = [embedder.decoder[batch].pixels for batch in batched(paths, embedder.batch_size)]
    pixels_by_model = zip(embedder.models, zip(*batches, strict=True), strict=True)
    return seconds(lambda: [list(in_threads(model, pixels, threads)) for model, pixels in pixels_by_model])


def table(root: Path, folder: Path) -> Table:
    from benchmarks.speed.peers import PEERS, PLAIN

    sets = [lay_out(root, folder / name, case.size, case.n_photo) for name, case in CASES.items()]
    results = [_compare(case, paths, folder) for case, paths in zip(CASES.values(), sets, strict=True)]
    yield ["photos per second (lowest cosine to fp32)", *CASES]
    for name in results[0][0]:
        yield [name, *(f"{rates[name]:.1f} ({cosines[name]:.4f})" for rates, cosines in results)]
    best = [max(rates[name] for name in PEERS if cosines[name] >= MIN_COSINE) for rates, cosines in results]
    default = np.array([rates[OURS] for rates, _ in results])
    for name, ratios in {
        f"zsl against the best peer at cosine {MIN_COSINE}": default / best,
        "zsl against the plain fp32 loop": default / [rates[PLAIN] for rates, _ in results],
        "`fast` against zsl": [rates[FAST] for rates, _ in results] / default,
    }.items():
        yield [f"**{name}**", *(f"{ratio:.2f}×" for ratio in ratios)]
    both = DINOV2(), SIGLIP()
    # A few percent are less than the machine wanders by, so each pair is compared by itself.
    paths = sets[-1][:N_PAIRED_PHOTOS]
    for extra in sets[-1][N_PAIRED_PHOTOS:]:
        extra.unlink()
    pairs = [_extract(paths, "auto", *both)[0] / _bare_passes(paths, both) for _ in range(N_PAIRS)]
    yield ["**time of extracting with both, against their two bare passes**", "", "", f"{median(pairs):.2f}×"]


def middle_table(root: Path, folder: Path) -> Table:
    paths, both = lay_out(root, folder / "middle", [*CASES.values()][-1].size, N_PAIRED_PHOTOS), (DINOV2(), SIGLIP())
    with_middle = (*both, replace(both[1], middle=True))
    pairs = np.array([[_extract(paths, "auto", *each)[0] for each in (with_middle, both)] for _ in range(5)])
    yield ["photos per second", "with the middle view", "without", "ratio of times"]
    yield [
        "both models",
        *(f"{len(paths) / each:.1f}" for each in np.median(pairs, 0)),
        f"{median(pairs[:, 0] / pairs[:, 1]):.2f}",
    ]
