"""Boxes in photos, cut out so that each can be treated as a photo."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from features.errors import ZslError
from features.files import locked, replacing, write_json
from features.photos import stamp

if TYPE_CHECKING:
    from PIL.Image import Image

log = logging.getLogger("zsl")

FORMAT_VERSION = 1
MANIFEST = "crops.json"
MAX_SHORT_SIDE = 512  # No backbone looks closer, and larger crops would fill the disk.

Area = tuple[float, float, float, float]  # left, top, width and height


class Box(NamedTuple):
    photo: Path
    area: Area | None  # None for the whole photo
    size: tuple[float, float] | None  # the width and height of the photo as it was annotated
    is_upright: bool = False  # the area is of the photo as a viewer turns it, even if the size is as it is stored


def cut_out(boxes: Mapping[str, Box]) -> Iterator[tuple[str, "Image"]]:
    """Each photo is decoded once. What cannot be cut out is logged and skipped."""
    from features.decode import BrokenPhoto, decode

    by_photo = defaultdict(list)
    for id, box in boxes.items():
        by_photo[box.photo].append(id)
    for photo, ids in by_photo.items():
        try:
            picture = decode(photo)
        except BrokenPhoto as error:
            log.warning("Skipped the boxes of %s: %s", photo, error)
            continue
        turns = {size: _turn_of(photo, picture, size) for size in {boxes[id].size for id in ids}}
        for id in ids:
            if crop := _crop(picture, boxes[id], turns[boxes[id].size]):
                yield id, crop
            else:
                log.warning("Skipped %s: the box lies outside %s.", id, photo)


def _turn_of(photo: Path, picture: "Image", size: tuple[float, float] | None) -> int:
    """Some tools draw boxes on a photo as it is stored, not as a viewer turns it. Returns the EXIF tag if so."""
    from PIL import ExifTags, Image

    if not size or (size[0] - size[1]) * (picture.width - picture.height) >= 0:
        return 1
    with Image.open(photo) as stored:
        return stored.getexif().get(ExifTags.Base.Orientation, 1)


def _crop(picture: "Image", box: Box, turn: int) -> "Image | None":
    width, height = box.size or picture.size
    if box.is_upright and turn in (5, 6, 7, 8):
        width, height, turn = height, width, 1
    x, y, across, down = box.area or (0, 0, width, height)
    # As shares of the sides, so that photos that were shrunk after they were annotated fit too.
    xs, ys = (x / width, (x + across) / width), (y / height, (y + down) / height)
    if turn in (5, 6, 7, 8):
        xs, ys = (1 - ys[1], 1 - ys[0]) if turn in (6, 7) else ys, (1 - xs[1], 1 - xs[0]) if turn in (7, 8) else xs
    (left, right), (top, bottom) = (
        (math.floor(round(max(0, start) * side, 3)), math.ceil(round(min(1, end) * side, 3)))
        for (start, end), side in zip((xs, ys), picture.size, strict=True)
    )
    if left >= right or top >= bottom:
        return None
    crop = picture.crop((left, top, right, bottom))
    crop.info.clear()  # Its colours are sRGB by now, whatever the photo's profile was.
    scale = MAX_SHORT_SIDE / min(crop.size)
    return crop.resize((round(crop.width * scale), round(crop.height * scale))) if scale < 1 else crop


def write_crops(boxes: Mapping[str, Box], folder: Path) -> None:
    """Make `folder` hold a PNG file for each box, named by its id. Only new and changed boxes are cut out."""
    stamps = {photo: stamp(photo) for photo in {box.photo for box in boxes.values()}}
    wanted = {
        id: f"{stamps[box.photo]} {box.area} {box.size}{' upright' * box.is_upright}" for id, box in boxes.items()
    }
    with locked(folder / ".lock"):
        written, present = _manifest(folder), {path.name for path in folder.glob("*.png")}
        kept = {id: wanted[id] for id in present if id in wanted and written.get(id) == wanted[id]}
        for id in present - kept.keys():
            (folder / id).unlink()
        try:
            for id, crop in cut_out({id: box for id, box in boxes.items() if id not in kept}):
                with replacing(folder / id) as partial:
                    crop.save(partial, "PNG", compress_level=1)
                kept[id] = wanted[id]
        finally:
            if kept != written:
                write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, "crops": kept})
    if not kept:
        raise ZslError(
            f"No box can be cut out of {next(iter(boxes.values())).photo} or the other photos. Copy them again."
        )


def _manifest(folder: Path) -> dict[str, str]:
    """The crops can be made again, so a manifest that is damaged or of another version counts as none."""
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
        return content["crops"] if content["format_version"] == FORMAT_VERSION else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}
