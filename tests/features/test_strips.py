"""Pictures far from square."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zsl
from features.backbones import find_backbone, find_vlm
from tests.helpers import write_tiny_vlm


def strip(end, size=(240, 24), seed=0):
    """Grey noise, of which the last twentieth has a colour."""
    pixels = np.random.default_rng(seed).integers(100, 140, (size[1], size[0], 3), np.uint8)
    pixels[:, -size[0] // 20 :] = end
    return Image.fromarray(pixels)


@pytest.mark.parametrize("turn", [0, 90, 180])
def test_a_strip_keeps_its_ends_and_an_ordinary_photo_its_pixels(tiny_backbone, turn):
    model = find_backbone(str(tiny_backbone))
    whole, cropped = model.load().prepare, replace(model, keeps_ends=False).load().prepare
    red, blue = (strip(end).rotate(turn, expand=True) for end in ((255, 0, 0), (0, 0, 255)))
    assert cropped(red).equal(cropped(blue)) and (whole(red).int() - whole(blue)).abs().max() > 200
    photo = strip((255, 0, 0), (100, 45)).rotate(turn, expand=True)
    assert whole(photo).equal(cropped(photo))


def test_a_model_that_crops_nothing_keeps_its_store():
    model = find_vlm(str(write_tiny_vlm("vlm")))
    assert model.store_key == model.key


def test_a_run_that_crops_goes_on_so_and_a_new_one_extracts_only_the_strips(tiny_backbone, monkeypatch):
    for name, end in {"red": (255, 0, 0), "blue": (0, 0, 255)}.items():
        Path("data", name).mkdir(parents=True)
        for seed in range(3):
            strip(end, seed=seed).save(f"data/{name}/{seed}.png")
        Image.new("RGB", (40, 30), end).save(f"data/{name}/ordinary.png")
    Path("green").mkdir()
    strip((0, 255, 0)).save("green/0.png")

    def vectors(model):
        return np.array(model.embed(["data/red/0.png", "data/blue/0.png"])["embedding"].to_pylist())

    with monkeypatch.context() as patch:
        patch.setattr("features.backbones.WITHOUT_CROP", ["dinov2"])
        old = zsl.train("data", backbone=tiny_backbone).add(photos="green")
        before = vectors(old)
    counts = zsl.extract("data", backbone=tiny_backbone)
    assert (counts["extracted"], counts["reused"]) == (6, 2)
    new = zsl.train("data", backbone=tiny_backbone)
    assert not np.allclose(*vectors(new), atol=1e-3) and np.allclose(*before)
    assert np.allclose(vectors(zsl.load(run=old.run_id)), before)
    fresh = zsl.train("data", backbone=tiny_backbone, workspace="fresh").add(photos="green")
    assert np.allclose(vectors(new), vectors(fresh), atol=1e-3)
    answers = [each.classify("green", unknown=0)["probability"].to_pylist() for each in (new, fresh)]
    assert answers[0] == pytest.approx(answers[1], abs=1e-3)
