"""When a photo was taken, and by which camera."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image

from features.decode import FORMATS, register_heif

Tag = ExifTags.Base


class Taken(NamedTuple):
    time: datetime  # by the camera's own clock
    camera: str  # its make, model and serial number
    zone: str  # the clock's offset from UTC, such as "+02:00". Few cameras know it.


def taken(path: Path) -> Taken | None:
    """Return what the EXIF says, or None if it has no time. No pixel is decoded."""
    register_heif()
    try:
        with Image.open(path, formats=FORMATS) as image:
            exif = Image.Image.getexif(image)  # PNG's own method decodes the picture to look for more.
            tags = dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)
        time = datetime.strptime(str(tags[Tag.DateTimeOriginal])[:19], "%Y:%m:%d %H:%M:%S")
    except Exception:  # Damaged files make decoders raise almost anything.
        return None
    *camera, zone = (
        str(tags.get(tag, "")).strip("\0 ")
        for tag in (Tag.Make, Tag.Model, Tag.BodySerialNumber, Tag.OffsetTimeOriginal)
    )
    return Taken(time, " ".join(camera), zone)
