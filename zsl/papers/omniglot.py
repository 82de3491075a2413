"""Omniglot (Lake, Salakhutdinov and Tenenbaum), with Vinyals's splits: each rotation of a character is a class."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from torch import Tensor

from features.errors import ZslError
from zsl.data.sheets.grid import read_utf8
from zsl.few_shot.training_loop import Schedule
from zsl.papers.images import image_rows, part_of, read_class
from zsl.papers.options import ReproduceOptions
from zsl.papers.trials import Part, Recipe, Row, Shape, data_folder

SIDE = 28
SPLITS = "splits/vinyals"
SHAPES = [Shape(5, 1, 5), Shape(5, 5, 5), Shape(20, 1, 5), Shape(20, 5, 5)]
PUBLISHED = {
    "prototype": (0.988, 0.997, 0.960, 0.989),
    "matching": (0.981, 0.989, 0.938, 0.985),
    "relation": (0.996, 0.998, 0.976, 0.991),
}


def rows(options: ReproduceOptions) -> Iterator[Row]:
    folder = data_folder(options, f"{SPLITS}/train.txt")
    parts = [read_part(folder, name) for name in ("train", "val", "test")]
    return image_rows(parts, recipe_for, SHAPES, PUBLISHED, options)


def recipe_for(head: str, n_shot: int, full: bool) -> Recipe:
    if head == "relation" and full:
        schedule = Schedule(steps=1_000_000, learning_rate=1e-3, halve_every=100_000, check_every=5000, clip=0.5)
        return Recipe(head, Shape(20, n_shot, 10 if n_shot == 1 else 5), schedule)
    if head == "relation":
        return Recipe(head, Shape(20, 1, 3), Schedule(steps=7000, learning_rate=3e-3, check_every=1000, clip=0.5))
    if full:
        schedule = Schedule(steps=40_000, learning_rate=1e-3, halve_every=2000, check_every=100, patience=200)
        return Recipe(head, Shape(60, n_shot, 5), schedule)
    steps = 2500 if head == "prototype" else 400
    return Recipe(head, Shape(60, 1, 5), Schedule(steps=steps, learning_rate=3e-3, check_every=400))


def read_part(folder: Path, name: str) -> Part:
    """The classes that a split file lists as alphabet/character/rotation. The ink is bright."""
    path = folder / SPLITS / f"{name}.txt"
    if not path.is_file():
        raise ZslError(f"{path} is missing. Unpack the data set again.")
    roots = [folder / each for each in ("images", "data", "images_background", "images_evaluation")]

    @cache
    def drawings(character: Path) -> Tensor:
        return 255 - read_class(character, SIDE, "L")

    classes = []
    for number, line in enumerate(read_utf8(path).splitlines(), 1):
        if not line.strip():
            continue
        if not (match := re.fullmatch(r"([^/]+/[^/]+)/rot(000|090|180|270)", line.strip())):
            raise ZslError(f"{path}, line {number}: write a class in the form Hebrew/character01/rot090.")
        if not (found := next(filter(Path.is_dir, (root / match[1] for root in roots)), None)):
            raise ZslError(f"{path}, line {number}: there is no folder {roots[0] / match[1]}. Unpack the images there.")
        classes.append(drawings(found).rot90(int(match[2]) // 90, (2, 3)))
    return part_of(path, classes)
