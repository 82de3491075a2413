"""Photos as the page gets them: drawn anew, whole or close up, with or without their boxes."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from PIL import ImageDraw
from PIL.Image import Image, Resampling

from features.cuts import Area, picture_at

Size = Literal["small", "large", "full"]
View = Literal["boxes", "crop", "plain"]

SIDES = {"small": 256, "large": 1024, "full": 4096}  # the short side of a photo of the usual shape
MARGIN, LEAST_SHARE = 1.3, 1 / 12  # of a close-up's side: to its box's longer side, and to the frame's shorter
MAX_CLOSE_UP = 640
BOX_COLOUR = "#ffd21f"


def drawn(file: Path, size: Size, areas: Sequence[Area] = (), view: View = "boxes", frame: int | None = None) -> bytes:
    """Return a JPEG. A crop is of the first area."""
    side, content = SIDES[size], io.BytesIO()
    if view == "crop" and areas:
        picture = _close_up(file, frame, areas[0], min(side, MAX_CLOSE_UP))
    else:
        (picture := picture_at(file, frame, side)).thumbnail((side * 3 // 2,) * 2)
        for area in areas if view != "plain" else ():
            _outline(picture, area)
    picture.info.clear()
    picture.save(content, "JPEG", quality=85)
    return content.getvalue()


def _close_up(file: Path, frame: int | None, area: Area, side: int) -> Image:
    """Return the square around a box, enlarged if need be."""
    picture = picture_at(file, frame, round(side / max(*area[2:], LEAST_SHARE)))
    left, top, across, down = (share * each for share, each in zip(area, picture.size * 2, strict=True))
    wanted = max(MARGIN * max(across, down), LEAST_SHARE * min(picture.size))
    width, height = (min(wanted, whole) for whole in picture.size)
    x = min(max(0, left + across / 2 - width / 2), picture.width - width)
    y = min(max(0, top + down / 2 - height / 2), picture.height - height)
    size = max(1, round(side * width / max(width, height))), max(1, round(side * height / max(width, height)))
    corners = x, y, min(x + width, picture.width), min(y + height, picture.height)
    close_up = picture.resize(size, Resampling.BICUBIC, corners, reducing_gap=3)
    _outline(close_up, ((left - x) / width, (top - y) / height, across / width, down / height))
    return close_up


def _outline(picture: Image, area: Area) -> None:
    left, top, width, height = (share * side for share, side in zip(area, picture.size * 2, strict=True))
    corners = left - 3, top - 3, left + width + 3, top + height + 3
    ImageDraw.Draw(picture).rectangle(corners, outline=BOX_COLOUR, width=2)
