import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps
from pillow_heif import register_heif_opener

from features.backbones import find_backbone
from features.decode import BrokenPhoto, decode
from features.photos import find_photos
from tests.helpers import embedding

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
LEVELS = np.asarray(GREY).astype(np.float32) / 255
SIDEWAYS = {"exif": rotated()[1]["exif"]}
NAN_CORNER = np.where((X == 0) & (Y == 0), np.nan, 255 * LEVELS)
STRETCHED = Image.fromarray((255 * (LEVELS - LEVELS.min()) / np.ptp(LEVELS)).round().astype(np.uint8))


def deep(values, dtype):
    return Image.fromarray(values.astype(dtype))


def on_its_side(image):
    return image.transpose(Image.Transpose.ROTATE_90)


def exif_with_a_mistyped_tag():
    """The orientation can be read, but the block cannot be written again: the resolution is a text."""
    tags = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0) + struct.pack("<HHI4s", 0x011A, 2, 4, b"abc")
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)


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
    "12-bit-in-16.png": (deep(4095 * LEVELS, np.uint16), {}, GREY),
    "8-bit-in-32.tif": (GREY.convert("I"), {}, GREY),
    "16-bit-in-32.tif": (deep(DEEP, np.int32), {}, GREY),
    "32-bit.tif": (deep(2**31 * LEVELS, np.int32), {}, GREY),
    "signed.tif": (deep(4000 * LEVELS - 1500, np.int32), {}, STRETCHED),
    "float-to-255.tif": (deep(NAN_CORNER, np.float32), {}, GREY),
    "float-to-65535.tif": (deep(DEEP, np.float32), {}, GREY),
    "float-with-a-glint.tif": (deep(np.where(X + Y, LEVELS, 3), np.float32), {}, GREY),
    "dark-16-bit.png": (Image.fromarray(DEEP // 4), {}, GREY.point(lambda level: round(level / 4))),
    "white-is-zero.tif": (Image.fromarray(65535 - DEEP), {"tiffinfo": {262: 0}}, GREY),
    "rotated-grey.tif": (on_its_side(GREY), SIDEWAYS, GREY),
    "rotated-16-bit.tif": (on_its_side(Image.fromarray(DEEP)), SIDEWAYS, GREY),
    "rotated-cmyk.tif": (on_its_side(RGB.convert("CMYK")), SIDEWAYS, RGB),
    "rotated-lzw.tif": (on_its_side(GREY), SIDEWAYS | {"compression": "tiff_lzw"}, GREY),
    "broken-exif.png": (RGB, {"exif": b"Exif\0\0nonsense"}, RGB),
    "broken-exif.webp": (RGB, {"exif": b"Exif\0\0nonsense", "lossless": True}, RGB),
    "broken-exif.jpg": (RGB, rotated()[1] | {"exif": b"Exif\0\0nonsense", "dpi": (72, 72)}, RGB),
    "mistyped-exif.jpg": (rotated()[0], rotated()[1] | {"exif": exif_with_a_mistyped_tag()}, RGB),
    "plain.HIF": (RGB, {"format": "HEIF", "quality": -1, "chroma": 444}, RGB),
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
    register_heif_opener()
    image.save(name, **settings)
    assert [photo.id for photo in find_photos(Path())] == [name]
    shown.convert("RGB").save("shown.png")
    assert np.abs(np.asarray(decode(Path(name)), float) - np.asarray(shown.convert("RGB"))).mean() < 1
    ours, plain = embedding(find_backbone(str(tiny_backbone)), "fp32", "cpu")([Path(name), Path("shown.png")])
    assert ours @ plain / np.linalg.norm(ours) / np.linalg.norm(plain) > 0.9995


def write_grey_tiff(pixels, bits, *more_tags):
    tags = [(256, 128), (257, 96), (258, bits), (259, 1), (262, 1), (273, 8), (278, 96), (279, len(pixels)), *more_tags]
    listed = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags)
    header = b"II*\0" + struct.pack("<I", 8 + len(pixels))
    Path("grey.tif").write_bytes(header + pixels + struct.pack("<H", len(tags)) + listed + bytes(4))
    return Path("grey.tif")


PACKED = np.packbits(np.unpackbits((DEEP >> 4).astype(">u2").view(np.uint8)).reshape(-1, 16)[:, 4:]).tobytes()


@pytest.mark.parametrize(
    "content",
    [(PACKED, 12), ((DEEP.astype("<u4") * 65537).tobytes(), 32), (GREY.tobytes(), 8, (40965, 10**9))],
    ids=["packed 12 bits", "unsigned 32 bits", "a tag that leads nowhere"],
)
def test_tiffs_that_pillow_cannot_write(content):
    assert np.abs(np.asarray(decode(write_grey_tiff(*content)).convert("L"), float) - np.asarray(GREY)).max() <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_of_a_file_or_an_opened_picture(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    for name in ("grey.png", "grey.tif"):
        GREY.save(name, exif=exif)
        expected = ImageOps.exif_transpose(Image.open("grey.png")).convert("RGB").tobytes()
        with Image.open(name) as opened:
            assert [decode(each).tobytes() for each in (Path(name), opened, opened)] == [expected] * 3


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from(["JPEG", "PNG", "WEBP"]), st.dictionaries(st.integers(6, 45), st.integers(0, 255), max_size=5))
def test_no_damage_to_the_exif_block_loses_a_photo(format, changes):
    exif = bytes(changes.get(place, byte) for place, byte in enumerate(exif_with_a_mistyped_tag()))
    RGB.save(file := io.BytesIO(), format, exif=exif)
    assert sorted(decode(Image.open(file)).size) == [96, 128]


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
