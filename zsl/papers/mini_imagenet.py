"""miniImageNet, or any photos laid out like it: train/, val/ and test/, each with a folder per class."""

from collections.abc import Iterator
from pathlib import Path

from features.errors import ZslError
from features.photos import is_hidden
from zsl.few_shot.training_loop import Schedule
from zsl.papers.images import image_rows, part_of, read_class
from zsl.papers.options import ReproduceOptions
from zsl.papers.trials import Part, Recipe, Row, Shape, data_folder

SIDE = 84
SHAPES = [Shape(5, 1, 15), Shape(5, 5, 15)]
PUBLISHED = {"prototype": (0.4942, 0.6820)}


def rows(options: ReproduceOptions) -> Iterator[Row]:
    folder = data_folder(options, "train/")
    parts = [_read(folder / name) for name in ("train", "val", "test")]
    n_class = int(parts[0].labels.max()) + 1

    def recipe_for(head: str, n_shot: int, full: bool) -> Recipe:
        if not full:
            schedule = Schedule(steps=2000, learning_rate=2e-3, check_every=500)
            return Recipe(head, Shape(max(5, min(10, n_class)), 3, 5), schedule)
        schedule = Schedule(steps=40_000, learning_rate=1e-3, halve_every=2000, check_every=100, patience=200)
        n_way = 5 if head == "relation" else 30 if n_shot == 1 else 20
        return Recipe(head, Shape(max(5, min(n_way, n_class)), n_shot, 15), schedule)

    return image_rows(parts, recipe_for, SHAPES, PUBLISHED, options)


def _read(folder: Path) -> Part:
    if not folder.is_dir():
        raise ZslError(f"{folder} is missing. Give `--data` a folder with train, val and test, each of class folders.")
    classes = [each for each in sorted(folder.glob("*/")) if not is_hidden(each.name)]
    return part_of(folder, [read_class(each, SIDE, "RGB") for each in classes])
