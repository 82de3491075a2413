"""What `classify` costs beside the arithmetic that it cannot do without."""

import sys
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import zsl
from benchmarks.speed.catalogues import DIM, PHOTOS_PER_CLASS, Catalogue, write_table
from benchmarks.speed.measure import ZSL, Table, cost_of, seconds
from features.backbones import find_backbone
from features.embed import load_embedder
from features.photos import find_photos
from zsl.options import PHOTO_BACKBONE
from zsl.storage.tables import vectors_of

SIZES = ((200_000, 10_000), (1_200_000, 20_000))  # vectors and classes
N_SEEN, N_TAUGHT = 1000, 3  # From this many seen classes on, embedding a vector costs the most that it can.
ROWS_PER_PRODUCT, N_CALLS = 4096, 30


def one_picture(photos: Path, folder: Path) -> Table:
    catalogue = Catalogue(folder, 200)
    model = zsl.train(
        write_table(folder / "table.parquet", _taught(catalogue)),
        attributes=catalogue.sheet,
        workspace=folder / "workspace",
    )
    picture = Image.open(photos / next(find_photos(photos)).id).convert("RGB")
    embed = load_embedder(find_backbone(PHOTO_BACKBONE), "auto", "cpu")
    works = lambda: model.classify(picture, device="cpu"), lambda: embed([picture])
    ours, bare = np.median([list(map(seconds, works)) for _ in range(N_CALLS + 1)][1:], axis=0)
    yield ["one picture in memory", "milliseconds", "the backbone alone", "ratio"]
    yield ["`model.classify`", f"{1000 * ours:.0f}", f"{1000 * bare:.0f}", f"{ours / bare:.2f}"]


def many_vectors(folder: Path, sizes: tuple[tuple[int, int], ...] = SIZES) -> Table:
    yield ["vectors", "classes", "`torch.mm`", "`model.classify`", "ratio", "the whole command", "ratio"]
    for n_vector, n_class in sizes:
        (own := folder / str(n_class)).mkdir()
        catalogue, workspace = Catalogue(own, n_class), own / "workspace"
        model = zsl.train(
            write_table(own / "seen.parquet", _taught(catalogue)), attributes=catalogue.sheet, workspace=workspace
        )
        asked = write_table(own / "asked.parquet", islice(catalogue.classes(), n_vector // PHOTOS_PER_CLASS))
        prototypes = torch.tensor(vectors_of(model.prototypes()["prototype"]))
        bare = seconds(lambda n=n_vector, p=prototypes: _products(n, p))
        ours = seconds(lambda m=model, table=asked: m.classify(table, device="cpu"))
        command = cost_of(*ZSL, "classify", asked, "--output", own / "answers.parquet", "--workspace", workspace)
        print(f"{n_class:,} classes are done", file=sys.stderr)
        yield [
            *(f"{n_vector:,}", f"{n_class:,}", f"{bare:.1f} s", f"{ours:.1f} s", f"{ours / bare:.2f}"),
            *(f"{command.seconds:.1f} s, {command.gibibytes:.1f} GiB", f"{command.seconds / bare:.2f}"),
        ]


def _taught(catalogue: Catalogue) -> list[tuple[str, np.ndarray]]:
    return [(name, features[:N_TAUGHT]) for name, features in islice(catalogue.classes(), N_SEEN)]


def _products(n_vector: int, prototypes: torch.Tensor) -> None:
    """The products alone: nothing is read, and they go into one buffer."""
    vectors, scores = torch.randn(ROWS_PER_PRODUCT, DIM), torch.zeros(ROWS_PER_PRODUCT, len(prototypes))
    for start in range(0, n_vector, ROWS_PER_PRODUCT):
        torch.mm(vectors[: n_vector - start], prototypes.T, out=scores[: n_vector - start])
