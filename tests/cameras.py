"""Made-up surveys."""

import json
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

COLOURS = {"Fox": (230, 60, 20), "Jay": (30, 60, 230), "Frog": (40, 220, 40), "Gull": (240, 240, 240)}
KINDS = {"1": "animal", "2": "person", "3": "vehicle"}


class Cameras:
    """Coloured squares on dull frames, and a detector's file on them."""

    def __init__(self, folder):
        self.folder, self.images, self.chance = Path(folder), [], np.random.default_rng(0)

    def frame(self, name, *subjects, time=None, confidence=0.9):
        """subjects: names of classes or of the detector's categories, the largest first."""
        pixels, found = self.chance.normal(self.chance.uniform(60, 130), 10, (150, 400, 3)), []
        for place, subject in enumerate(subjects):
            left, side = 10 + 200 * place, 80 - 10 * place
            pixels[20 : 20 + side, left : left + side] = COLOURS.get(subject, (0, 0, 0))
            category = next((key for key, kind in KINDS.items() if kind == subject), "1")
            found.append(
                {"category": category, "conf": confidence, "bbox": [left / 400, 20 / 150, side / 400, side / 150]}
            )
        exif, path = Image.Exif(), self.folder / name
        if time:
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{time:%Y:%m:%d %H:%M:%S}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, exif=exif)
        self.images.append({"file": name, "detections": found[::-1]})
        return path

    def boxes(self, spell=str, **more):
        images = [each | {"file": spell(each["file"])} for each in self.images]
        content = {"info": {"format_version": "1.4"}, "detection_categories": KINDS, "images": images, **more}
        (path := self.folder.with_suffix(".json")).write_text(json.dumps(content))
        return path


def labelled(folder):
    cameras = Cameras(folder)
    for number in range(6):
        for name in COLOURS:
            cameras.frame(f"{name}/{number}.jpg", name, *[[], [name], ["person"]][number % 3])
        cameras.frame(f"Blank/{number}.jpg")
    return cameras


def tag(path, keyword="deer"):
    """Write a keyword into a JPEG as a photo manager does, without encoding it again."""
    xmp = b"http://ns.adobe.com/xap/1.0/\0<x:xmpmeta><dc:subject>%s</dc:subject></x:xmpmeta>" % keyword.encode()
    content = Path(path).read_bytes()
    Path(path).write_bytes(content[:2] + b"\xff\xe1" + (len(xmp) + 2).to_bytes(2) + xmp + content[2:])
