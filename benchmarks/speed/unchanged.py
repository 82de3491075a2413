"""What a scheduled extraction costs when nothing has changed."""

from pathlib import Path

import numpy as np

import zsl
from benchmarks.speed.catalogues import DIM, write_store
from benchmarks.speed.measure import Table, bare_scan, seconds

N_PHOTO, PHOTOS_PER_FOLDER = 100_000, 500


def table(folder: Path) -> Table:
    root, chance = folder / "photos", np.random.default_rng(0)
    classes = ((str(number), chance.random((PHOTOS_PER_FOLDER, DIM))) for number in range(N_PHOTO // PHOTOS_PER_FOLDER))
    write_store(root, folder, classes)
    listing = seconds(lambda: bare_scan(root))
    scan = seconds(lambda: zsl.extract(root, workspace=folder))
    yield [f"{N_PHOTO:,} unchanged photos", "seconds", "`os.walk` with `stat`", "ratio"]
    yield ["`zsl.extract`", f"{scan:.1f}", f"{listing:.1f}", f"{scan / listing:.1f}"]
