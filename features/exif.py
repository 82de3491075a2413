"""When a photo was taken, and by which camera."""

from datetime import datetime
from pathlib import Path

from PIL import ExifTags, Image

from features.decode import FORMATS, register_heif

Tag = ExifTags.Base


def taken(path: Path) -> tuple[datetime, str] | None:
    """By the camera's own clock. None if the file does not say. No pixel is decoded."""
    register_heif()
    try:
        with Image.open(path, formats=FORMATS) as image:
            exif = Image.Image.getexif(image)  # PNG's own method decodes the picture to look for more.
            tags = dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)
        time = datetime.strptime(str(tags[Tag.DateTimeOriginal])[:19], "%Y:%m:%d %H:%M:%S")
    except Exception:  # Damaged files make decoders raise almost anything.
        return None
    return time, " ".join(str(tags.get(tag, "")).strip("\0 ") for tag in (Tag.Make, Tag.Model, Tag.BodySerialNumber))
