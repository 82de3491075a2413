"""What `classify` costs beside the arithmetic that it cannot do without."""

import sys
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

import zsl
from benchmarks.speed.catalogues import PHOTOS_PER_CLASS, VLM_DIM, Catalogue, write_table
from benchmarks.speed.measure import Table, cost_of, seconds
from features.backbones import find_backbone
from features.embed import load_models
from features.photos import find_photos
from zsl.options import PHOTO_BACKBONE
from zsl.storage.tables import vectors_of

# Vectors, classes, and whether there are vectors of both models.
SIZES = ((60_000, 1_000, True), (200_000, 10_000, False), (1_200_000, 20_000, False), (1_200_000, 20_000, True))
N_SEEN, N_TAUGHT = 1000, 3  # From this many seen classes on, embedding a vector costs the most that it can.
ROWS_PER_PRODUCT, N_CALLS = 4096, 30
N_PRODUCT_ROWS = 100_000  # that `torch.mm` is timed on, before and after
CLASSIFY = """
import sys, time, torch, zsl, zsl.stages.classify
if sys.argv[4] == "bare":  # Even `unknown=0` works out the column `familiarity`.
    zsl.stages.classify.LoadedRun.judge = lambda self, views, allowed: torch.ones(len(next(iter(views.values()))))
model, started = zsl.load(sys.argv[1]), time.perf_counter()
model.classify(sys.argv[2], output=sys.argv[3], device="cpu")
print(time.perf_counter() - started)
"""


def one_picture(photos: Path, folder: Path) -> Table:
    catalogue = Catalogue(folder, 200)
    model = zsl.train(
        write_table(folder / "table.parquet", _taught(catalogue)),
        attributes=catalogue.sheet,
        workspace=folder / "workspace",
    )
    picture = Image.open(photos / next(find_photos(photos)).id).convert("RGB")
    embed = load_models(find_backbone(PHOTO_BACKBONE), "auto", "cpu")
    works = lambda: model.classify(picture, device="cpu"), lambda: embed([picture])
    ours, bare = np.median([list(map(seconds, works)) for _ in range(N_CALLS + 1)][1:], axis=0)
    yield ["one picture in memory", "milliseconds", "the backbone alone", "ratio"]
    yield ["`model.classify`", f"{1000 * ours:.0f}", f"{1000 * bare:.0f}", f"{ours / bare:.2f}"]


def many_vectors(folder: Path, sizes: tuple[tuple[int, int, bool], ...] = SIZES) -> Table:
    yield ["vectors", "their width", "classes", "`torch.mm`", 'without "unknown"', "default", "ratio", "peak memory"]
    for n_vector, n_class, with_vlm in sizes:
        with TemporaryDirectory(dir=folder) as own:
            yield timed_row(Path(own), prepared(Path(own), n_vector, n_class, with_vlm))


def prepared(folder: Path, n_vector: int, n_class: int, with_vlm: bool) -> int:
    """Leave a workspace and a table to classify in the folder. Returns the table's rows."""
    catalogue, chance = Catalogue(folder, n_class), np.random.default_rng(0)
    seen = write_table(folder / "seen.parquet", _taught(catalogue), with_vlm)

    def made_up(embedder: object, texts: list[str], device: str) -> np.ndarray:
        return chance.standard_normal((len(texts), VLM_DIM), np.float32) / VLM_DIM**0.5

    with patch("zsl.embedding.describer.unit_vectors", made_up):  # So many names would take an hour.
        zsl.train(seen, attributes=catalogue.sheet, workspace=folder / "workspace")
    write_table(folder / "asked.parquet", islice(catalogue.classes(), n_vector // PHOTOS_PER_CLASS), with_vlm)
    return n_vector // PHOTOS_PER_CLASS * PHOTOS_PER_CLASS


def timed_row(folder: Path, n_vector: int) -> list[str]:
    prototypes = torch.tensor(vectors_of(zsl.load(folder / "workspace").prototypes()["prototype"]))
    before = _seconds_per_vector(prototypes)
    files = [folder / each for each in ("workspace", "asked.parquet", "out.parquet")]
    costs = [cost_of(sys.executable, "-c", CLASSIFY, *files, way) for way in ("bare", "default")]
    product = n_vector * (before + _seconds_per_vector(prototypes)) / 2
    bare, default = (float(each.output) for each in costs)
    return [
        *(f"{each:,}" for each in (n_vector, *prototypes.T.shape)),
        *(f"{each:.1f} s" for each in (product, bare, default)),
        *(f"{default / bare:.2f}", f"{costs[1].gibibytes:.1f} GiB"),
    ]


def _taught(catalogue: Catalogue) -> list[tuple[str, np.ndarray]]:
    return [(name, features[:N_TAUGHT]) for name, features in islice(catalogue.classes(), N_SEEN)]


def _seconds_per_vector(prototypes: torch.Tensor) -> float:
    """Of the products alone: nothing is read, and they go into one buffer."""
    vectors, n_product = torch.randn(ROWS_PER_PRODUCT, prototypes.shape[1]), N_PRODUCT_ROWS // ROWS_PER_PRODUCT
    scores = torch.zeros(ROWS_PER_PRODUCT, len(prototypes))
    taken = seconds(lambda: [torch.mm(vectors, prototypes.T, out=scores) for _ in range(n_product)])
    return taken / (n_product * ROWS_PER_PRODUCT)
