"""What one new photo costs in a full inbox, beside a bare scan of its folder.

python -m benchmarks.speed.inbox [--photos 100000] [--rounds 3]
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

import zsl
from benchmarks.speed.catalogues import Catalogue, write_empty_photos, write_table
from benchmarks.speed.measure import ZSL, Table, bare_scan, cost_of, hardware, seconds, show
from features.photos import find_photos, text_digest
from features.pictures import KEY_LENGTH
from features.store import FULL_SHARD, Entry, StoreReader, batched, write_shard

N_CLASS, PHOTOS_PER_FOLDER = 20, 500


def add_photo(inbox: Path) -> None:
    number = len(list(inbox.glob("*.jpg")))
    blotches = np.random.default_rng(number).integers(0, 256, (60, 80, 3), np.uint8)
    Image.fromarray(blotches).resize((500, 375)).save(inbox / f"{number}.jpg")


def fill(inbox: Path, workspace: Path, n_photo: int) -> None:
    """A run with both default models, and an inbox of empty files with made-up vectors, all of them classified."""
    seen = write_table(inbox.with_name("seen.parquet"), Catalogue(inbox.parent, N_CLASS).classes(), with_vlm=True)
    zsl.train(seen, workspace=workspace)
    inbox.mkdir()
    add_photo(inbox)
    zsl.inbox(inbox, workspace=workspace)
    for number in range(n_photo // PHOTOS_PER_FOLDER):
        write_empty_photos(inbox / str(number), PHOTOS_PER_FOLDER)
    empty = [Entry(*each, text_digest(each.id)[:KEY_LENGTH]) for each in find_photos(inbox) if "/" in each.id]
    for manifest in workspace.glob("features/*/manifest.json"):
        (store := StoreReader(manifest.parent)).load()
        width, chance = next(store.chunks()).shape[1], np.random.default_rng(0)
        for entries in batched(empty, FULL_SHARD):
            write_shard(store.folder, entries, chance.standard_normal((len(entries), width), np.float32))
    assert zsl.inbox(workspace=workspace)["classified"] == len(empty)


def table(folder: Path, n_photo: int = 100_000, n_round: int = 3) -> Table:
    fill(inbox := folder / "inbox", workspace := folder / "workspace", n_photo)

    def row(name: str, scan: Callable[[], object]) -> list[str]:
        rounds = []
        for _ in range(n_round):
            add_photo(inbox)
            rounds.append((seconds(scan), seconds(partial(bare_scan, inbox))))
        ours, bare = map(median, zip(*rounds, strict=True))
        return [name, f"{ours:.2f}", f"{bare:.2f}", f"{ours - bare:.2f}", f"{ours / bare:.1f}"]

    yield [f"one new photo among {n_photo:,}", "seconds", "`os.walk` with `stat`", "beyond that", "ratio"]
    yield row("`zsl.inbox`, with the models loaded", partial(zsl.inbox, workspace=workspace))
    yield row("`zsl inbox`, from the start of Python", partial(cost_of, *ZSL, "inbox", "--workspace", workspace))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        show(table(Path(scratch), arguments.photos, arguments.rounds))
