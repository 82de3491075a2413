"""Decoding a photo into the sRGB picture that a viewer shows."""

import io
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path

from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile
from pillow_heif import register_heif_opener

from features.greys import is_deep, to_8_bits

MAX_PIXELS = 250_000_000
MAX_ASPECT_RATIO = 100
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF", "BMP", "GIF")
TOO_LARGE = f"more than {MAX_PIXELS // 10**6} megapixels; save a smaller copy"

# What each value of the orientation tag asks for.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Picture = Path | Image.Image

_limit_lock = threading.Lock()
register_heif = cache(register_heif_opener)


class BrokenPhoto(Exception):
    """The file gives no picture; the message says why."""


def decode(picture: Picture, enough_side: int | None = None) -> Image.Image:
    """A JPEG file is decoded at a half, a quarter or an eighth of its size, if both sides keep `enough_side` pixels."""
    try:
        try:
            return _decoded(picture, enough_side)
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            with _raised_pixel_limit():
                return _decoded(picture, enough_side)
    except Image.DecompressionBombError as error:
        raise BrokenPhoto(TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise BrokenPhoto("not a picture in a known format") from error
    except Exception as error:  # Damaged files make decoders raise almost anything.
        raise BrokenPhoto(str(error) or type(error).__name__) from error


def _decoded(picture: Picture, enough_side: int | None) -> Image.Image:
    register_heif()
    with Image.open(picture, formats=FORMATS) if isinstance(picture, Path) else nullcontext(picture) as image:
        if image.width * image.height > MAX_PIXELS:
            raise BrokenPhoto(TOO_LARGE)
        if max(image.size) > MAX_ASPECT_RATIO * min(image.size):
            raise BrokenPhoto(f"one side is over {MAX_ASPECT_RATIO} times the other; crop it")
        if enough_side and isinstance(image, JpegImageFile) and image is not picture:
            # Only by a factor that divides both sides: a rounded size could move the crop by a pixel.
            common = math.gcd(*image.size)
            factor = next((k for k in (8, 4, 2) if common % k == 0 and min(image.size) >= k * enough_side), 1)
            image.draft(None, (image.width // factor, image.height // factor))
        _load(image)
        picture, turn = _to_srgb(image), TURNS.get(_orientation(image))
        return picture if turn is None else picture.transpose(turn)


def _load(image: Image.Image) -> None:
    """Given a file's name, Pillow maps an uncompressed TIFF into memory, and scrambles one that lies on its side."""
    if not isinstance(image, TiffImageFile):
        image.load()
        return
    # Pillow turns a TIFF as it loads it, but first reads these tags, and fails if they lead nowhere.
    for group in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo, ExifTags.IFD.Interop) if image.tile else ():
        try:
            image.getexif().get_ifd(group)
        except Exception:
            image.getexif().pop(group, None)
    name, image.filename = image.filename, ""
    try:
        image.load()
    finally:
        image.filename = name


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif()[ExifTags.Base.Orientation])
    except Exception:  # Viewers too show a photo whose EXIF block is broken.
        return 1


@contextmanager
def _raised_pixel_limit() -> Iterator[None]:
    """Pillow's limit refuses the 200-megapixel photos of today's phones. It is global, so it is put back."""
    with _limit_lock:
        usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = usual


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if is_deep(image):
        image = to_8_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("RGB")
    if profile:
        try:
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
        except ImageCms.PyCMSError:
            pass  # Viewers too ignore a profile that does not fit the picture.
    return image.convert("RGB")
