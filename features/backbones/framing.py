"""How a picture of any size is brought to a model's size."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor


@dataclass(frozen=True)
class Framing:
    """Resize, then crop the centre."""

    resize: int | tuple[int, int]  # the short side, or width and height
    crop: tuple[int, int]  # width and height
    resample: int
    # DINOv2's own evaluation rounds half a pixel of margin to even, and transformers rounds it down. A crop that is
    # one pixel off can move a vector to cosine 0.98.
    rounds_down: bool = False

    def __call__(self, picture: Image.Image) -> Tensor:
        """Returns bytes (3, height, width), which are quick to pass to a GPU."""
        size = self.resize
        if isinstance(size, int):
            size = (picture.width * size // min(picture.size), picture.height * size // min(picture.size))
        left, top = ((int if self.rounds_down else round)((size[axis] - self.crop[axis]) / 2) for axis in (0, 1))
        picture = picture.resize(size, self.resample).crop((left, top, left + self.crop[0], top + self.crop[1]))
        return torch.from_numpy(np.array(picture)).permute(2, 0, 1)
