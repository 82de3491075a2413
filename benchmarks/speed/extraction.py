"""Photos per second on the CPU, from files to vectors. zsl's time includes writing its store."""

import shutil
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

import zsl
from benchmarks.speed.measure import Table, peak_operations, seconds
from features.hardware import choose_precision
from features.photos import find_photos
from zsl.data.readers import open_source
from zsl.options import ExtractOptions
from zsl.stages.extract import open_features

N_ROUNDS = 3
# Size and number of photos, a multiple of the peers' batch.
SETS = {"as given": (None, 64), "500 pixels": ((500, 375), 64), "12 megapixels": ((4000, 3000), 32)}
GRAIN = 4


def operations_per_photo(n_token: int = 257, dim: int = 384, n_block: int = 12) -> int:
    """The multiplications and additions in zsl's DINOv2-small, whose last block has only keys and values to make."""
    block = 24 * n_token * dim**2 + 4 * n_token**2 * dim
    return 2 * (n_token - 1) * 3 * 14**2 * dim + (n_block - 1) * block + 4 * n_token * dim**2


def lay_out(root: Path, folder: Path, size: tuple[int, int] | None, count: int) -> list[Path]:
    """Some of the photos below `root`. Enlarged ones get a sensor's grain, so that they cost as much to decode."""
    ids = sorted(photo.id for photo in find_photos(root))
    folder.mkdir()
    grain = np.random.default_rng(0).normal(0, GRAIN, (*size[::-1], 1)).astype(np.int16) if size else None
    for number in range(count):
        photo = root / ids[number * len(ids) // count]
        if size:
            pixels = np.asarray(ImageOps.fit(Image.open(photo).convert("RGB"), size)) + grain
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number:03}.jpg", quality=90)
        else:
            shutil.copy(photo, folder / f"{number:03}{photo.suffix}")
    return sorted(folder.iterdir())


def _ours(photos: Path, workspace: Path, precision: str) -> tuple[float, np.ndarray]:
    options = {"workspace": workspace, "precision": precision, "device": "cpu"}
    shutil.rmtree(workspace, ignore_errors=True)
    zsl.extract(photos.with_name("warm-up"), **options)  # loads the model
    taken = seconds(lambda: zsl.extract(photos, **options))
    with open_features(open_source(str(photos)), ExtractOptions(data=photos, **options)) as loaded:
        return taken, loaded.vectors.take(np.argsort(loaded.vectors.ids))


def table(root: Path, folder: Path) -> Table:
    from benchmarks.speed.peers import BATCH, PEERS

    warm_up = lay_out(root, folder / "warm-up", None, BATCH)
    sets = [lay_out(root, folder / name, *shape) for name, shape in SETS.items()]
    peers = {name: load(folder) for name, load in PEERS.items()}
    ours = {"zsl": "auto", "zsl `--precision fast`": "fast"}
    times, vectors = {name: np.full(len(sets), np.inf) for name in peers | ours}, {}
    for embed in peers.values():
        embed(warm_up)
    for _ in range(N_ROUNDS):
        for number, paths in enumerate(sets):
            for name in times:
                if name in ours:
                    taken, found = _ours(paths[0].parent, folder / "workspace", ours[name])
                else:
                    results = []
                    taken = seconds(lambda: results.append(peers[name](paths)))  # noqa: B023
                    (found,) = results
                times[name][number], vectors[name, number] = min(times[name][number], taken), torch.tensor(found)
    rates = {name: np.array([len(paths) for paths in sets]) / each for name, each in times.items()}
    exact = next(iter(peers))
    cosines = {
        name: min(torch.cosine_similarity(vectors[name, k], vectors[exact, k]).min() for k in range(len(sets)))
        for name in rates
    }
    best = np.max([rates[name] for name in peers if cosines[name] >= 0.999], axis=0)
    peak = peak_operations(choose_precision("auto", torch.device("cpu")))

    yield ["photos per second", *SETS, "lowest cosine to fp32"]
    for name, rate in rates.items():
        yield [name, *(f"{each:.1f}" for each in rate), f"{cosines[name]:.4f}"]
    default, fast = (rates[name] for name in ours)
    yield ["**zsl against the best peer at cosine 0.999**", *(f"{each:.2f}×" for each in default / best), ""]
    yield ["**`fast` against zsl**", *(f"{each:.2f}×" for each in fast / default), ""]
    shares = default * operations_per_photo() / peak
    yield [f"**zsl's share of the peak**, {peak / 1e9:.0f} GFLOP/s", *(f"{each:.0%}" for each in shares), ""]
