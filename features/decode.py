"""Decoding a photo into the sRGB picture that a viewer shows."""

import io
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile
from pillow_heif import register_heif_opener

MAX_PIXELS = 250_000_000
MAX_ASPECT_RATIO = 100
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF", "BMP", "GIF")
TOO_LARGE = f"more than {MAX_PIXELS // 10**6} megapixels; save a smaller copy"

Picture = Path | Image.Image

_limit_turn = threading.Lock()
_register_heif = cache(register_heif_opener)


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
    _register_heif()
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
        return _to_srgb(ImageOps.exif_transpose(image))


@contextmanager
def _raised_pixel_limit() -> Iterator[None]:
    """Pillow's limit refuses the 200-megapixel photos of today's phones. It is global, so it is put back."""
    with _limit_turn:
        usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = usual


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        # Pillow would clip deep greys at 255 rather than scale them.
        white = 1 if image.mode == "F" else 65535
        image = Image.fromarray((np.asarray(image) / white * 255).round().clip(0, 255).astype(np.uint8))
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
