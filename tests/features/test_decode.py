import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms

from features.backbones import find_backbone
from features.decode import BrokenPhoto, decode
from features.embed import load_embedder

Y, X = np.mgrid[:96, :128]
RGB = Image.fromarray(np.dstack([2 * X, 2 * Y, np.where((X < 40) & (Y < 30), 230, 60)]).astype(np.uint8))
GREY = RGB.convert("L")
PALETTE = RGB.quantize()
HOLED = RGB.copy()
HOLED.paste("white", (64, 0, 128, 48))


def with_hole(image, mode):
    alpha = Image.new("L", image.size, 255)
    alpha.paste(0, (64, 0, 128, 48))
    image = image.convert(mode)
    image.putalpha(alpha)
    return image


def rotated():
    exif = Image.Exif()
    exif[0x0112] = 6
    return RGB.transpose(Image.Transpose.ROTATE_90), {"exif": exif.tobytes(), "quality": 100, "subsampling": 0}


def with_red_and_green_swapped_by_profile():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"----").replace(b"gXYZ", b"rXYZ").replace(b"----", b"gXYZ")
    return Image.fromarray(np.asarray(RGB)[..., [1, 0, 2]]), {"icc_profile": profile}


DEEP = np.asarray(GREY).astype(np.uint16) * 257
KINDS = {
    "plain.JPEG": (RGB, {"quality": 100, "subsampling": 0}, RGB),
    "plain.WebP": (RGB, {"lossless": True}, RGB),
    "plain.tif": (RGB, {}, RGB),
    "plain.HEIC": (RGB, {"quality": -1, "chroma": 444}, RGB),
    "grey.png": (GREY, {}, GREY),
    "palette.png": (PALETTE, {}, PALETTE),
    "cmyk.jpg": (RGB.convert("CMYK"), {"quality": 100}, RGB),
    "cmyk.tiff": (RGB.convert("CMYK"), {}, RGB),
    "16-bit.png": (Image.fromarray(DEEP), {}, GREY),
    "16-bit-big-endian.tif": (Image.fromarray(DEEP.astype(">u2")), {}, GREY),
    "float.tif": (Image.fromarray((DEEP / 65535).astype(np.float32)), {}, GREY),
    "transparent.png": (with_hole(RGB, "RGBA"), {}, HOLED),
    "transparent.webp": (with_hole(RGB, "RGBA"), {"lossless": True}, HOLED),
    "transparent-grey.png": (with_hole(RGB, "LA"), {}, HOLED.convert("L")),
    "transparent-palette.png": (Image.new("P", RGB.size), {"transparency": 0}, Image.new("RGB", RGB.size, "white")),
    "rotated.jpg": (*rotated(), RGB),
    "rotated.png": (*rotated(), RGB),
    "rotated.tif": (rotated()[0], {"exif": rotated()[1]["exif"]}, RGB),
    "rotated.heic": (rotated()[0], {"exif": rotated()[1]["exif"], "quality": -1, "chroma": 444}, RGB),
    "profile.png": (*with_red_and_green_swapped_by_profile(), RGB),
    "bad-profile.png": (RGB, {"icc_profile": b"nonsense"}, RGB),
}


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_photo_gives_the_vector_of_the_plain_picture(name, tiny_backbone):
    image, settings, shown = KINDS[name]
    image.save(name, **settings)
    shown.convert("RGB").save("shown.png")
    assert np.abs(np.asarray(decode(Path(name)), float) - np.asarray(shown.convert("RGB"))).mean() < 1
    ours, plain = load_embedder(find_backbone(str(tiny_backbone)), "fp32", "cpu")([Path(name), Path("shown.png")])
    assert ours @ plain / np.linalg.norm(ours) / np.linalg.norm(plain) > 0.9995


@pytest.mark.parametrize(
    ("size", "reason"), [((16_000, 16_000), "megapixels"), ((90_000, 90_000), "megapixels"), ((1, 5000), "one side")]
)
def test_a_photo_past_the_limits_is_refused_from_its_header(size, reason):
    RGB.save("huge.png")
    content = Path("huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", *size) + content[24:29]
    Path("huge.png").write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(BrokenPhoto, match=reason):
        decode(Path("huge.png"))
