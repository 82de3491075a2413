"""Name the class of each photo: `python classify.py PHOTO_OR_FOLDER ...`.

Keep this file beside model.onnx, classes.txt and preprocessing.json. It needs only

    pip install onnxruntime numpy pillow

and prints a line for each photo and class: the path, the class and its probability, with tabs between them. A photo
of none of the classes gets one line, with the class "unknown". With `--accept`, or if the export was made with it, each
line ends in "accepted" or "review".
"""

import argparse
import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageCms, ImageOps

HERE = Path(__file__).parent
FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP", ".bmp": "BMP", ".gif": "GIF"}
FORMATS |= {".tif": "TIFF", ".tiff": "TIFF"}


class Classifier:
    def __init__(self, folder: Path = HERE) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        self.session = onnxruntime.InferenceSession(str(folder / "model.onnx"), providers=["CPUExecutionProvider"])
        self.classes = (folder / "classes.txt").read_text(encoding="utf-8").splitlines()
        settings = json.loads((folder / "preprocessing.json").read_bytes())
        self.inputs, self.unknown = settings["inputs"], settings["unknown"]
        self.accept, self.thresholds = settings["accept"], settings["thresholds"]

    def probabilities(self, pictures: list[Image.Image]) -> np.ndarray:
        """Returns (n_picture, n_class), in the order of `classes`."""
        return self.judge(pictures)[0]

    def judge(self, pictures: list[Image.Image]) -> list[np.ndarray]:
        """The probabilities, and the familiarity (n_picture,). Up to `unknown`, a picture is of none of the classes."""
        pixels = {name: np.stack([frame(each, steps) for each in pictures]) for name, steps in self.inputs.items()}
        return self.session.run(["probabilities", "familiarity"], pixels)


def read(path: Path) -> Image.Image:
    """The picture as a viewer shows it: upright, on white, in sRGB."""
    with Image.open(path, formats=sorted(set(FORMATS.values()))) as file:
        picture, profile = ImageOps.exif_transpose(file), file.info.get("icc_profile")
    if picture.mode.startswith(("I", "F")):
        raise ValueError("grey of more than 8 bits; save it with 8")
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")).convert(
            "RGB"
        )
    if profile:
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            picture = ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, outputMode="RGB") or picture
    return picture.convert("RGB")


def frame(picture: Image.Image, steps: dict[str, Any]) -> np.ndarray:
    """Resize, and crop the centre. Returns bytes (height, width, 3)."""
    size, (width, height), strips = steps["resize"], steps["crop"], steps["strips"]
    if strips and max(picture.size) > strips["ratio"] * min(picture.size):  # so that it keeps its ends
        square = np.asarray(picture.resize([strips["side"]] * 2, Image.Resampling.BICUBIC))
        picture = Image.fromarray(np.pad(square, [[strips["margin"]] * 2] * 2 + [[0, 0]], "edge"))
    if isinstance(size, int):
        size = [side * size // min(picture.size) for side in picture.size]
    whole = int if steps["rounds_down"] else round
    left, top = whole((size[0] - width) / 2), whole((size[1] - height) / 2)
    picture = picture.resize(size, Image.Resampling[steps["resample"].upper()])
    return np.asarray(picture.crop((left, top, left + width, top + height)))


def photos_at(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        return iter([path])
    return (each for each in sorted(path.rglob("[!.]*")) if each.suffix.lower() in FORMATS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, nargs="+", help="photos, or folders of them")
    parser.add_argument("--top", type=int, default=1, help="classes to list per photo")
    parser.add_argument(
        "--unknown", type=float, help='the share of known photos that "unknown" may cost; 0 turns it off'
    )
    parser.add_argument("--details", action="store_true", help="also print the familiarity and the nearest class")
    parser.add_argument("--accept", type=float, help="accept only answers of which this share is right, such as 0.95")
    arguments, n_skipped = parser.parse_args(), 0
    classifier = Classifier()
    rate = classifier.unknown if arguments.unknown is None else arguments.unknown
    accept = arguments.accept or classifier.accept
    if accept and f"{accept:g}" not in classifier.thresholds:
        parser.error(f"--accept is one of {', '.join(classifier.thresholds)}. For another, export again with it.")
    threshold = classifier.thresholds[f"{accept:g}"] if accept else None
    if accept and threshold is None:
        print(f"No answer is accepted, as nothing has proven a threshold for --accept {accept:g}.", file=sys.stderr)
    for path in (photo for given in arguments.photos for photo in photos_at(given)):
        try:
            picture = read(path)
        except Exception as error:  # Damaged files make decoders raise almost anything.
            print(f"Skipped {path}: {error}", file=sys.stderr)
            n_skipped += 1
            continue
        (probabilities,), (familiarity,) = classifier.judge([picture])
        is_unknown = rate > 0 and familiarity <= rate
        is_accepted = threshold and probabilities.max() >= threshold and familiarity > max(rate, classifier.unknown)
        for rank, number in enumerate(np.argsort(-probabilities, kind="stable")[: 1 if is_unknown else arguments.top]):
            name, nearest = ("unknown", classifier.classes[number]) if is_unknown else (classifier.classes[number], "")
            details = [f"{familiarity:.4f}", nearest] if arguments.details else []
            verdict = ["accepted" if is_accepted and not rank else "review"] if accept else []
            print(path, name, f"{probabilities[number]:.4f}", *details, *verdict, sep="\t")
    sys.exit(1 if n_skipped else 0)


if __name__ == "__main__":
    main()
