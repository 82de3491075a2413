"""What a command costs before it does anything useful."""

import sys
from pathlib import Path

import numpy as np

from benchmarks.speed.catalogues import Catalogue, write_table
from benchmarks.speed.measure import ZSL, Table, cost_of
from features.backbones import find_backbone
from features.photos import find_photos
from flows.settings import NO_TELEMETRY
from zsl.options import PHOTO_BACKBONE

N_ROUNDS, N_CLASS = 2, 200
EMBED_ONE = f"""
import sys, torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel
processor = AutoImageProcessor.from_pretrained("{PHOTO_BACKBONE}")
pixels = processor(Image.open(sys.argv[1]).convert("RGB"), return_tensors="pt")
with torch.inference_mode():
    print(AutoModel.from_pretrained("{PHOTO_BACKBONE}")(**pixels).pooler_output)
"""
EMPTY_FLOW = """
from prefect import flow, task
flow(lambda: task(lambda: None)())()
"""


def table(photos: Path, folder: Path) -> Table:
    catalogue, photo = Catalogue(folder, N_CLASS), photos / next(find_photos(photos)).id
    data = [write_table(folder / "table.parquet", catalogue.classes()), "--attributes", catalogue.sheet]
    commands = {
        "train": [*ZSL, "train", *data, "--split", catalogue.split],
        "evaluate": [*ZSL, "evaluate"],
        "run": [*ZSL, "run", *data, "--split", catalogue.split],
        "flow": [sys.executable, "-c", EMPTY_FLOW],
        "classify": [*ZSL, "classify", photo],
        "embed": [sys.executable, "-c", EMBED_ONE, photo],
        "help": [*ZSL, "--help"],
        "prototypes": [*ZSL, "prototypes"],
    }
    find_backbone(PHOTO_BACKBONE)  # downloads it
    rounds = []
    for number in range(N_ROUNDS):
        # Both of Prefect's servers are temporary ones, and start with no database. Nothing may use the network.
        environment = NO_TELEMETRY | {
            "PREFECT_API_URL": "",
            "PREFECT_HOME": str(folder / f"prefect-{number}"),
            "PREFECT_PROFILES_PATH": str(folder / "profiles.toml"),
            "PREFECT_PROFILE": "ephemeral",  # the built-in one
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
            "ZSL_WORKSPACE": str(folder / "workspace"),
            "HF_HUB_OFFLINE": "1",
        }
        rounds.append([cost_of(*command, **environment).seconds for command in commands.values()])
    best = dict(zip(commands, np.min(rounds, axis=0), strict=True))

    def row(name: str, ours: float, peer: str, theirs: float) -> list[str]:
        return [name, f"{ours:.1f}", peer, f"{theirs:.1f}", f"{ours / theirs:.2f}"]

    yield ["command", "seconds", "beside", "seconds", "ratio"]
    yield row("`classify`, one photo", best["classify"], "a `transformers` script that embeds it", best["embed"])
    parts = [best[name] for name in ("train", "evaluate", "flow")]
    name = "`train` ({:.1f}), `evaluate` ({:.1f}) and an empty Prefect flow ({:.1f})".format(*parts)
    yield row("`run`, on a table of CUB's size", best["run"], name, sum(parts))
    yield row("", best["run"], "the same without `evaluate`, whose work `train` does too", parts[0] + parts[2])
    yield ["`--help`, `prototypes`", f"{best['help']:.1f}, {best['prototypes']:.1f}", "", "", ""]
