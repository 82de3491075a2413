"""Pictures far from square, of which a model's centre crop would keep only the middle."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

MAX_RATIO = 2.25  # A phone's whole screen, 20:9, is still an ordinary photo.
SIDE, MARGIN = 448, 32  # The usual crop keeps seven eighths, and so takes off just this margin.
STEPS = {"ratio": MAX_RATIO, "side": SIDE, "margin": MARGIN}


def is_strip(size: tuple[int, int]) -> bool:
    return max(size) > MAX_RATIO * min(size)


def may_be_strip(file: Path) -> bool:
    """By the file's header."""
    from features.decode import FORMATS, register_heif

    register_heif()
    with suppress(Exception), Image.open(file, formats=FORMATS) as image:
        return is_strip(image.size)
    return True


def with_ends(picture: Image.Image) -> Image.Image:
    """A strip is squeezed into a square, whose edges are repeated outwards. Any other picture stays as it is."""
    if not is_strip(picture.size):
        return picture
    square = np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BICUBIC))
    return Image.fromarray(np.pad(square, [(MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0)], "edge"))
