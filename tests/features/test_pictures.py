import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from features.decode import register_heif
from features.pictures import picture_key, picture_of_vector, vector_key

FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF", "GIF"]
XMP = b"<x:xmpmeta xmlns:x='adobe:ns:meta/'><rating>5</rating></x:xmpmeta>"


def saved(format, seed=0, orientation=None, is_tagged=False, **options):
    register_heif()
    exif, content = Image.Exif(), io.BytesIO()
    if orientation:
        exif[ExifTags.Base.Orientation] = orientation
    if is_tagged:
        exif[ExifTags.Base.DateTime], exif[ExifTags.Base.ImageDescription] = "2026:05:01 12:00:00", "A deer"
        (text := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", XMP.decode())
        options |= {"xmp": XMP, "comment": b"deer", "pnginfo": text}
    pixels = np.random.default_rng(0).integers(0, 255, (64, 80, 3), np.uint8)
    pixels[-16:, -16:] = 60 * seed
    Image.fromarray(pixels).save(content, format, **options, **{"exif": exif.tobytes()} if exif else {})
    (path := Path(f"{len(list(Path().iterdir()))}.jpg")).write_bytes(content.getvalue())
    return path


@pytest.mark.parametrize("format", FORMATS)
def test_keywords_and_dates_change_no_key_and_other_pixels_do(format):
    plain, tagged, other = saved(format), saved(format, is_tagged=True), saved(format, seed=1)
    assert plain.read_bytes() != tagged.read_bytes()
    assert vector_key(plain) == vector_key(tagged) and picture_key(plain) == picture_key(tagged) != picture_key(other)


@pytest.mark.parametrize("format", FORMATS[:-1])
def test_orientation_and_profile_change_the_vectors_key_alone(format):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    files = [
        saved(format),
        saved(format, orientation=6),
        saved(format, orientation=3),
        saved(format, icc_profile=profile),
    ]
    assert len(set(map(vector_key, files))) == len(files)
    alike = files[:-1] if format == "AVIF" else files  # Its encoder writes other image data for a profile.
    assert {picture_of_vector(vector_key(file)) for file in alike} == {picture_key(files[0])}


def test_a_progressive_jpeg_counts_to_its_last_scan_and_no_further():
    content = (path := saved("JPEG", progressive=True)).read_bytes()
    Path("trailer.jpg").write_bytes(content + b"a phone's film")
    Path("changed.jpg").write_bytes(content[:-5] + bytes([content[-5] ^ 1]) + content[-4:])
    assert picture_key(Path("trailer.jpg")) == picture_key(path) != picture_key(Path("changed.jpg"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_file_has_a_key(format):
    content = saved(format).read_bytes()

    @given(st.integers(0, 400), st.binary(max_size=4), st.booleans())
    def check(at, noise, is_cut):
        Path("damaged.jpg").write_bytes(content[:at] + noise + (b"" if is_cut else content[at + len(noise) :]))
        assert picture_of_vector(vector_key(Path("damaged.jpg"))) == picture_key(Path("damaged.jpg"))

    check()
