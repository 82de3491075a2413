"""Prints the tables of docs/evidence/speed.md. Run it with `make bench`, on an idle machine."""

import argparse
import tempfile
from functools import cache
from pathlib import Path

import torch

from benchmarks.speed import (
    answers,
    busy,
    episodes,
    extraction,
    gpu,
    inbox,
    scale,
    sheets,
    startup,
    texts,
    training,
    unchanged,
)
from benchmarks.speed.measure import hardware, show
from features.errors import ZslError
from zsl.data.readers import open_source
from zsl.stages.demo import draw_catalogue

NAMES = (
    "extraction",
    "middle",
    "unchanged",
    "inbox",
    "texts",
    "training",
    "episodes",
    "picture",
    "vectors",
    "startup",
    "busy",
    "scale",
    "sheets",
    "gpu",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", help="a photo or CUB folder; by default the demo's drawings")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--plot", type=Path, default=Path("workspace/scale.png"), help="where the scale plot goes")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:

        @cache
        def photos() -> Path:
            source = open_source(arguments.photos or draw_catalogue(Path(scratch, "demo"))["data"])
            return source.photos or parser.error(f"{source.path} holds no photos. Give a folder of them.")

        tables = {
            "extraction": lambda folder: extraction.table(photos(), folder),
            "middle": lambda folder: extraction.middle_table(photos(), folder),
            "unchanged": unchanged.table,
            "inbox": inbox.table,
            "texts": lambda folder: texts.table(),
            "training": training.table,
            "episodes": lambda folder: episodes.table(),
            "picture": lambda folder: answers.one_picture(photos(), folder),
            "vectors": answers.many_vectors,
            "startup": lambda folder: startup.table(photos(), folder),
            "busy": busy.table,
            "scale": lambda folder: scale.table(folder, arguments.plot),
            "sheets": sheets.table,
            "gpu": gpu.table,
        }
        print(hardware(), flush=True)
        for name in arguments.only:
            if name == "gpu" and not torch.cuda.is_available():
                print("\nThere is no CUDA GPU, so the GPU is unmeasured.")
                continue
            with tempfile.TemporaryDirectory() as folder:
                show(tables[name](Path(folder)))


if __name__ == "__main__":
    try:
        main()
    except ZslError as error:
        raise SystemExit(f"Error: {error}") from None
