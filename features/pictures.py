"""What a picture is known by: its image data, whatever keywords, ratings and dates its file has been given.

The containers are taken apart here, and no pixel is decoded: a decoder's next release may round differently, and
every label would then lose its picture.
"""

import hashlib
import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from PIL import ExifTags, Image
from PIL.TiffImagePlugin import TiffImageFile

from features.photos import digest
from features.video import is_video

KEY_LENGTH = 32  # hexadecimal digits
LOOK = "~"  # in a vector's key, between the picture's key and a digest of how the picture is shown

PNG_IMAGE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
WEBP_IMAGE_CHUNKS = (b"VP8 ", b"VP8L", b"ALPH", b"ANMF")
# Size, depth, compression, colour model, channels, layout, predictor, palette, tiles, number format and JPEG tables.
TIFF_IMAGE_TAGS = (256, 257, 258, 259, 262, 277, 284, 317, 320, 322, 323, 339, 347)


def picture_key(path: Path) -> str:
    """A digest of the image data alone."""
    return digest(path)[:KEY_LENGTH] if is_video(path) else _image_digest(path.read_bytes())


def vector_key(path: Path) -> str:
    """The picture's key, and after it whatever else changes the pixels, such as orientation and colour profile."""
    if is_video(path):
        return picture_key(path)
    look = _look(content := path.read_bytes())
    return _image_digest(content) + (LOOK + hashlib.sha256(look).hexdigest()[:8] if look else "")


def picture_of_vector(key: str) -> str:
    return key.partition(LOOK)[0]


def _image_digest(content: bytes) -> str:
    """A file of another format, or a damaged one, counts whole."""
    parts: list[bytes] = []
    with suppress(Exception):  # Damaged files make parsers raise almost anything.
        parts = list(_image_data(content))
    found = hashlib.sha256()
    for part in parts or [content]:
        found.update(part)
    return found.hexdigest()[:KEY_LENGTH]


def _image_data(content: bytes) -> Iterator[bytes]:
    if content.startswith(b"\xff\xd8"):
        yield from _of_jpeg(content)
    elif content.startswith(b"\x89PNG"):
        yield from (data for kind, data in _png_chunks(content) if kind in PNG_IMAGE_CHUNKS)
    elif content[8:12] == b"WEBP":
        yield from _of_webp(content)
    elif content[4:8] == b"ftyp":
        yield from _of_heif(content)
    elif content.startswith(b"GIF8"):
        yield from _of_gif(content)
    elif content.startswith((b"II", b"MM")):
        yield from _of_tiff(content)


def _look(content: bytes) -> bytes:
    """Empty for an upright picture without a colour profile."""
    from features.decode import FORMATS, register_heif

    register_heif()
    look: list[object] = []
    with suppress(Exception):
        look += [_heif_meta(content)[b"iprp"]] if content[4:8] == b"ftyp" else []  # its turns, crop and colours
    try:
        with Image.open(io.BytesIO(content), formats=FORMATS) as image:
            look += filter(None, [image.info.get("icc_profile")])
            look += [image.info["adobe_transform"]] if image.info.get("adobe_transform", 1) != 1 else []
            with suppress(Exception):  # Viewers too show a photo whose EXIF block is broken.
                # PNG's own method decodes the picture, to reach any chunks that follow it.
                has_tail = image.format == "PNG" and [kind for kind, _ in _png_chunks(content)][-1] != b"IDAT"
                exif = image.getexif() if has_tail else Image.Image.getexif(image)
                look += [turn] if (turn := int(exif[ExifTags.Base.Orientation])) != 1 else []
    except Exception:  # With no header to go by, the whole file counts.
        return content
    return repr(look).encode() if look else b""


def _of_jpeg(content: bytes) -> Iterator[bytes]:
    """The tables and the scans, without the application segments, the comments and whatever follows the picture."""
    at = 2
    while (marker := content[(at := content.index(b"\xff", at)) + 1]) != 0xDA:
        if marker in (0x00, 0xFF):  # padding
            at += 1
            continue
        end = at + 2 + int.from_bytes(content[at + 2 : at + 4])
        if not (0xE0 <= marker <= 0xEF or marker == 0xFE):
            yield content[at:end]
        at = end
    end = content.find(b"\xff\xd9", at)
    yield content[at : end if end > 0 else None]


def _png_chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 8
    while (kind := content[at + 4 : at + 8]) not in (b"IEND", b""):
        size = int.from_bytes(content[at : at + 4])
        yield kind, content[at + 8 : at + 8 + size]
        at += size + 12


def _of_webp(content: bytes) -> Iterator[bytes]:
    at = 12
    while at < len(content):
        size = int.from_bytes(content[at + 4 : at + 8], "little")
        if content[at : at + 4] in WEBP_IMAGE_CHUNKS:
            yield content[at : at + 8 + size]
        at += 8 + size + size % 2


def _of_gif(content: bytes) -> Iterator[bytes]:
    """All but the comments and the applications' blocks."""

    def after_palette(flags: int, end: int) -> int:
        return end + (3 << (content[flags] & 7) + 1 if content[flags] & 0x80 else 0)

    yield content[6 : (at := after_palette(10, 13))]
    while content[at] != 0x3B:
        end = after_palette(at + 9, at + 10) + 1 if content[at] == 0x2C else at + 2
        while content[end]:
            end += content[end] + 1
        if content[at : at + 2] not in (b"\x21\xfe", b"\x21\xff"):
            yield content[at:end]
        at = end + 1


def _of_tiff(content: bytes) -> Iterator[bytes]:
    tags = TiffImageFile(io.BytesIO(content)).tag_v2
    numbers = (tags.get(tag, ()) for tag in TIFF_IMAGE_TAGS)
    yield b";".join(str(list(each) if isinstance(each, tuple | bytes) else [each]).encode() for each in numbers)
    starts, sizes = (tags[324], tags[325]) if 324 in tags else (tags[273], tags[279])  # of its tiles or strips
    yield from (content[start : start + size] for start, size in zip(starts, sizes, strict=True))


def _of_heif(content: bytes) -> Iterator[bytes]:
    """HEIC and AVIF keep pictures and metadata as items: `iinf` has their types, and `iloc` their places."""
    meta, metadata = _heif_meta(content), set()
    for _, item in _boxes(meta[b"iinf"][8 if meta[b"iinf"][0] else 6 :]):
        number, kind = struct.unpack_from(">H2x4s" if item[0] == 2 else ">I2x4s", item, 4)
        metadata |= {number} if kind in (b"Exif", b"mime", b"uri ") else set()
    version, places = meta[b"iloc"][0], io.BytesIO(meta[b"iloc"][4:])

    def read(n_byte: int) -> int:
        return int.from_bytes(struct.unpack(f"{n_byte}s", places.read(n_byte))[0])

    (n_start, n_size), (n_base, n_index), n_number = divmod(read(1), 16), divmod(read(1), 16), 4 if version > 1 else 2
    for _ in range(read(n_number)):
        number, is_inline, _, base = read(n_number), read(2 * bool(version)) & 15 == 1, read(2), read(n_base)
        for _ in range(read(2)):
            _, start, size = read(n_index * bool(version)), base + read(n_start), read(n_size)
            if number not in metadata:
                yield (meta[b"idat"] if is_inline else content)[start : start + size if size else None]


def _heif_meta(content: bytes) -> dict[bytes, bytes]:
    return dict(_boxes(next(data for kind, data in _boxes(content) if kind == b"meta")[4:]))


def _boxes(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The type and the content of each box of an ISO media file."""
    at = 0
    while at < len(content):
        (size, kind), start = struct.unpack_from(">I4s", content, at), at + 8
        if size == 1:
            size, start = int.from_bytes(content[start : start + 8]), start + 8
        at = max(at + size, start) if size else len(content)
        yield kind, content[start:at]
