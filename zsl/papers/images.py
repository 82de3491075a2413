"""Reading small images, and the table that Omniglot and miniImageNet share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from features.decode import BrokenPhoto, decode
from features.errors import ZslError
from features.photos import find_photos
from zsl.papers.conv4 import image_learner
from zsl.papers.options import ReproduceOptions
from zsl.papers.trials import Part, Recipe, Row, Shape, score, train_on_classes


def read_class(folder: Path, side: int, mode: str) -> Tensor:
    """A folder's images, cropped square, as bytes (n, channels, side, side). mode: L or RGB."""
    images = []
    for photo in sorted(find_photos(folder)):
        try:
            image = ImageOps.fit(decode(folder / photo.id).convert(mode), (side, side), Image.Resampling.LANCZOS)
        except BrokenPhoto as error:
            raise ZslError(f"{folder / photo.id} cannot be read: {error}. Unpack the data set again.") from error
        images.append(np.atleast_3d(np.asarray(image)))
    if not images:
        raise ZslError(f"{folder} holds no images. Unpack the data set again.")
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


def part_of(source: Path, classes: Sequence[Tensor]) -> Part:
    """classes: each class's images, (n, channels, side, side)."""
    if not classes:
        raise ZslError(f"{source} has no classes. Unpack the data set again.")
    labels = torch.repeat_interleave(torch.tensor([len(images) for images in classes]))
    return Part(str(source), torch.cat(list(classes)), labels)


def image_rows(
    parts: Sequence[Part],
    recipe_for: Callable[[str, int, bool], Recipe],
    shapes: Sequence[Shape],
    published: Mapping[str, Sequence[float]],
    options: ReproduceOptions,
) -> Iterator[Row]:
    """Train and score each head asked for.

    parts: training, validation and test. recipe_for: from the head, the test's shots and --full-schedule; shots that
    get the same recipe share a model. published: a head's figures, in the order of `shapes`.
    """
    training, validation, test = parts
    for shape in shapes:
        test.require(shape)
    for head in options.head or ["prototype"]:
        served: dict[Recipe, list[Shape]] = {}
        for noise in options.noise or [0.0]:
            for shape in shapes:
                recipe = recipe_for(head, shape.n_shot, options.full_schedule).within(options)
                served.setdefault(Recipe(head, recipe.shape, recipe.schedule, noise), []).append(shape)
        for recipe, own in served.items():
            build = partial(image_learner, head, *training.inputs.shape[1:3])
            hardest = max(own, key=lambda shape: (shape.n_way, -shape.n_shot))
            learner, budget = train_on_classes(build, recipe, training, validation, hardest, options)
            for shape, row in zip(own, score(learner, recipe, test, own, options), strict=True):
                known = head in published and not recipe.noise
                yield row | {"paper": published[head][shapes.index(shape)] if known else None} | budget
