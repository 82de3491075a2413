"""Extraction against a plain `transformers` loop, and a look at 100,000 unchanged photos.

`python -m benchmarks.speed PHOTOS`, on an idle machine.
"""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

import zsl
from features.photos import digest, find_photos
from features.store import Entry, batched
from zsl.data.sources import open_source
from zsl.extraction import store_for
from zsl.options import PHOTO_BACKBONE, ExtractOptions

N_TIMED, N_ROUNDS, N_UNCHANGED = 128, 3, 100_000


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def extraction(photos: list[Path], folder: Path) -> None:
    """The best of a few rounds each, taken in turn. Both models are loaded by then."""
    sample = folder / "sample"
    sample.mkdir()
    copies = [shutil.copy(photo, sample / f"{number:04}{photo.suffix}") for number, photo in enumerate(photos)]
    processor, model = AutoImageProcessor.from_pretrained(PHOTO_BACKBONE), AutoModel.from_pretrained(PHOTO_BACKBONE)

    @torch.inference_mode()
    def loop() -> None:
        for batch in batched(copies, 8):
            pixels = processor([Image.open(path).convert("RGB") for path in batch], return_tensors="pt")
            model(**pixels)

    def ours() -> None:
        shutil.rmtree(folder / "features", ignore_errors=True)
        zsl.extract(sample, workspace=folder, device="cpu")

    peer, own = len(photos) / np.min([(seconds(loop), seconds(ours)) for _ in range(N_ROUNDS)], axis=0)
    print(f"Extraction: {own:.1f} photos/s against {peer:.1f}, {own / peer:.2f} times")


def unchanged(photo: Path, folder: Path) -> None:
    """The files are links to one photo and the vectors are random: a look at the folder reads neither."""
    root = folder / "many"
    for number in range(N_UNCHANGED):
        if number % 500 == 0:
            (place := root / str(number)).mkdir(parents=True)
            first = shutil.copy(photo, place / "first.jpg")
        else:
            os.link(first, place / f"{number}.jpg")
    store = store_for(open_source(str(root)), ExtractOptions(data=root, workspace=folder))
    content, chance = digest(photo), np.random.default_rng(0)
    store.replace_shards(store.write_rows((Entry(*each, content), chance.random(384)) for each in find_photos(root)))
    listing = seconds(lambda: [os.stat(f"{at}/{name}") for at, _, names in os.walk(root) for name in names])  # noqa: PTH116
    zsl.extract(root, workspace=folder)  # the run before, which checks the store
    results = []
    look = seconds(lambda: results.append(zsl.extract(root, workspace=folder)))
    print(f"{results[0]['reused']:,} unchanged photos: {look:.1f} s, {look / listing:.1f} times os.walk with stat")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    root = parser.parse_args().photos
    ids = sorted(photo.id for photo in find_photos(root))
    photos = [root / id for id in ids[:: max(1, len(ids) // N_TIMED)][:N_TIMED]]
    print(f"{os.cpu_count()} cores, avx512_bf16: {torch.cpu._is_avx512_bf16_supported()}, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        extraction(photos, Path(folder))
        unchanged(photos[0], Path(folder))


if __name__ == "__main__":
    main()
