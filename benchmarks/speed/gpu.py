"""Photos and episodes per second on a CUDA GPU. It needs no network, no Prefect and no peer."""

import json
import os
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file

import zsl
from benchmarks.speed import episodes
from benchmarks.speed.measure import Table, seconds
from features.backbones import dinov2, siglip
from features.backbones.blocks import Names

PHOTO_GOAL, EPISODE_GOAL = 5000, 1_000_000  # per second, on an H100
DISTINCT_PHOTOS, PHOTO_SIZE = 64, (500, 375)
N_BLOCK = 12

Shapes = dict[str, tuple[int, ...]]


def _with_biases(layers: Shapes) -> Shapes:
    biases = {f"{name}.bias": shape[:1] for name, shape in layers.items()}
    return biases | {f"{name}.weight": shape for name, shape in layers.items()}


def _mlp(prefix: str, dim: int) -> Shapes:
    return _with_biases({f"{prefix}.mlp.fc1": (4 * dim, dim), f"{prefix}.mlp.fc2": (dim, 4 * dim)})


def _blocks(prefix: str, names: Names, dim: int) -> Shapes:
    block = _with_biases(dict.fromkeys([names.query, names.key, names.value, names.output], (dim, dim)))
    block |= _with_biases(dict.fromkeys([names.attention_norm, names.mlp_norm], (dim,)))
    block |= {name: (dim,) for name in (names.attention_scale, names.mlp_scale) if name}
    shapes: Shapes = {}
    for number in range(N_BLOCK):
        shapes |= _mlp(f"{prefix}.{number}", dim) | {f"{prefix}.{number}.{name}": block[name] for name in block}
    return shapes


def _write(folder: Path, shapes: Shapes, config: dict, steps: dict) -> Path:
    """Random weights take as long as the real ones."""
    folder.mkdir()
    save_file({name: 0.05 * torch.randn(shape) for name, shape in shapes.items()}, folder / "model.safetensors")
    steps |= dict.fromkeys(["do_resize", "do_rescale", "do_normalize"], True)
    steps |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps(steps))
    return folder


def write_dinov2_small(folder: Path, dim: int = 384) -> Path:
    shapes = _with_biases({"embeddings.patch_embeddings.projection": (dim, 3, 14, 14), "layernorm": (dim,)})
    shapes |= {"embeddings.cls_token": (1, 1, dim), "embeddings.position_embeddings": (1, 1 + 37**2, dim)}
    config = {"model_type": "dinov2", "hidden_size": dim, "num_hidden_layers": N_BLOCK, "num_attention_heads": 6}
    config |= {"patch_size": 14, "layer_norm_eps": 1e-6}
    steps = {"size": {"shortest_edge": 256}, "do_center_crop": True, "crop_size": 224, "resample": 3}
    return _write(folder, shapes | _blocks("encoder.layer", dinov2.NAMES, dim), config, steps)


def write_siglip_base(folder: Path, dim: int = 768) -> Path:
    shapes = _with_biases({"embeddings.patch_embedding": (dim, 3, 16, 16), "post_layernorm": (dim,)})
    shapes |= _with_biases({"head.attention.out_proj": (dim, dim), "head.layernorm": (dim,)}) | _mlp("head", dim)
    shapes |= {"head.attention.in_proj_weight": (3 * dim, dim), "head.attention.in_proj_bias": (3 * dim,)}
    shapes |= {"head.probe": (1, 1, dim), "embeddings.position_embedding.weight": (14**2, dim)}
    shapes |= _blocks("encoder.layers", siglip.NAMES, dim)
    config = {"model_type": "siglip", "vision_config": {"num_hidden_layers": N_BLOCK}}
    steps = {"size": {"height": 224, "width": 224}, "resample": 2}
    return _write(folder, {f"vision_model.{name}": shape for name, shape in shapes.items()}, config, steps)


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
    models = {"DINOv2": write_dinov2_small(folder / "dinov2"), "SigLIP": write_siglip_base(folder / "siglip")}
    warm_up, photos = write_photos(folder / "warm-up", n_photo // 16), write_photos(folder / "photos", n_photo)

    def row(name: str, rate: float, goal: int) -> list[str]:
        return [name, f"{rate:,.0f}", f"{goal:,}", f"{rate / goal:.0%}"]

    yield ["on the GPU", "per second", "goal on an H100", "share of the goal"]
    for (name, backbone), precision in product(models.items(), ("auto", "fast")):
        extract = partial(zsl.extract, backbone=backbone, precision=precision, workspace=folder, device=device)
        extract(warm_up)
        rate = n_photo / seconds(partial(extract, photos))
        yield row(f"photos of 500 pixels, {name}, `--precision {precision}`", rate, PHOTO_GOAL)
    pool = episodes.drawn_pool(device)
    episodes.ours(pool, n_episode // 100)
    yield row("5-way 5-shot episodes", n_episode / seconds(lambda: episodes.ours(pool, n_episode)), EPISODE_GOAL)
