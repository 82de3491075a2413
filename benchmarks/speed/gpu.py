"""Photos and episodes per second on a CUDA GPU. It needs no network, no Prefect and no peer."""

import json
import os
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file

import zsl
from benchmarks.speed import episodes
from benchmarks.speed.measure import Table, seconds

PHOTO_GOAL, EPISODE_GOAL = 5000, 1_000_000  # per second, on an H100
DISTINCT_PHOTOS, PHOTO_SIZE = 64, (500, 375)
DIM, N_BLOCK, PATCH = 384, 12, 14


def write_backbone(folder: Path) -> Path:
    """DINOv2-small with random weights, which take as long as the real ones."""
    layers = {"embeddings.patch_embeddings.projection": (DIM, 3, PATCH, PATCH), "layernorm": (DIM,)}
    shapes = {"embeddings.cls_token": (1, 1, DIM), "embeddings.position_embeddings": (1, 1 + 37**2, DIM)}
    block = {f"attention.attention.{part}": (DIM, DIM) for part in ("query", "key", "value")}
    block |= {"attention.output.dense": (DIM, DIM), "mlp.fc1": (4 * DIM, DIM), "mlp.fc2": (DIM, 4 * DIM)}
    for number in range(N_BLOCK):
        prefix = f"encoder.layer.{number}"
        layers |= {f"{prefix}.{part}": shape for part, shape in (block | {"norm1": (DIM,), "norm2": (DIM,)}).items()}
        shapes |= {f"{prefix}.layer_scale{each}.lambda1": (DIM,) for each in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    folder.mkdir()
    save_file({name: 0.05 * torch.randn(shape) for name, shape in shapes.items()}, folder / "model.safetensors")
    config = {"hidden_size": DIM, "num_hidden_layers": N_BLOCK, "num_attention_heads": 6, "patch_size": PATCH}
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "dinov2", "layer_norm_eps": 1e-6}))
    steps = dict.fromkeys(["do_resize", "do_center_crop", "do_rescale", "do_normalize"], True)
    steps |= {"size": {"shortest_edge": 256}, "crop_size": {"height": 224}, "resample": Image.Resampling.BICUBIC}
    (folder / "preprocessor_config.json").write_text(
        json.dumps(steps | {"image_mean": [0.5] * 3, "image_std": [0.25] * 3})
    )
    return folder


def write_photos(folder: Path, count: int) -> Path:
    """Blotches, whose JPEGs are about the size of real photos'. Most files are links."""
    folder.mkdir()
    for number in range(count):
        if number < DISTINCT_PHOTOS:
            blotches = np.random.default_rng(number).integers(0, 256, (60, 80, 3), np.uint8)
            Image.fromarray(blotches).resize(PHOTO_SIZE).save(folder / f"{number}.jpg", quality=90)
        else:
            os.link(folder / f"{number % DISTINCT_PHOTOS}.jpg", folder / f"{number}.jpg")
    return folder


def table(folder: Path, device: str = "cuda", n_photo: int = 32_768, n_episode: int = 2_000_000) -> Table:
    options = {"backbone": write_backbone(folder / "backbone"), "workspace": folder, "device": device}
    warm_up, photos = write_photos(folder / "warm-up", n_photo // 16), write_photos(folder / "photos", n_photo)

    def row(name: str, rate: float, goal: int) -> list[str]:
        return [name, f"{rate:,.0f}", f"{goal:,}", f"{rate / goal:.0%}"]

    yield ["on the GPU", "per second", "goal on an H100", "share of the goal"]
    for precision in ("auto", "fast"):
        zsl.extract(warm_up, precision=precision, **options)
        taken = seconds(lambda: zsl.extract(photos, precision=precision, **options))  # noqa: B023
        yield row(f"photos of 500 pixels, `--precision {precision}`", n_photo / taken, PHOTO_GOAL)
    pool = episodes.drawn_pool(device)
    episodes.ours(pool, n_episode // 100)
    yield row("5-way 5-shot episodes", n_episode / seconds(lambda: episodes.ours(pool, n_episode)), EPISODE_GOAL)
