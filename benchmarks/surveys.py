"""Boxes and events on a real camera-trap survey, and a large made-up one: the tables of docs/evidence/surveys.md.

python -m benchmarks.surveys DATA [--only accuracy scale] [--frames 25000 50000 100000]

DATA holds traps/. `scale` uses tiny models, so that it shows all but their own time.
"""

import argparse
import io
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import zsl
from benchmarks.learning import N_FOLDS, folds_by_sequence
from benchmarks.names import quick_trainings, show
from tests.helpers import write_tiny_backbone, write_tiny_vlm

FRAMES_PER_EVENT, COLOURS = 5, {"Fox": (230, 60, 20), "Jay": (30, 60, 230), "Frog": (40, 220, 40)}
# Counts the files that are decoded and the pictures that meet the models, and may die on the way.
CLASSIFY = """
import collections, os, sys, zsl
from features import decode, embed
counts, real, models, limit = collections.Counter(), decode.decode, embed.PhotoModels.__call__, int(sys.argv[3])
def counted(picture, *more):
    counts["decoded"] += isinstance(picture, os.PathLike)
    return real(picture, *more)
def judged(self, pictures):
    if 0 < limit <= counts["decoded"]:
        os._exit(9)
    counts["pictures"] += len(pictures)
    return models(self, pictures)
decode.decode, embed.PhotoModels.__call__ = counted, judged
zsl.load(sys.argv[1]).classify(sys.argv[2], boxes=sys.argv[2] + ".json", event="folder", events=sys.argv[2] + ".csv")
print(counts["decoded"], counts["pictures"])
"""


def accuracy(data: Path, workspace: Path) -> Iterator[list[object]]:
    """In five folds by sequence. A sequence's answer is its sighting with the most photos."""
    yield ["model", "asked with", "frames with an animal", "sequences", "empty frames called empty", "refused"]
    frames, sheet = pd.read_csv(data / "traps/labels.csv"), data / "traps/sheet.csv"
    frames = frames.assign(id=frames.file_name.str.removeprefix("photos/"), fold=folds_by_sequence(frames))
    boxes, photos, table = data / "traps/detections.json", data / "traps/photos", workspace / "fold.csv"
    ways = {"boxes": {"boxes": boxes}, "boxes and events": {"boxes": boxes, "event": "folder"}}

    def answers(model: zsl.Model, title: str, rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
        for way, options in ways.items():
            found = model.classify(photos, top=1, **options).to_pandas().drop_duplicates("id")
            yield found.merge(rows, on="id").assign(title=title, way=way)

    found = [*answers(zsl.train(attributes=sheet, vlm="auto", workspace=workspace), "the sheet alone", frames)]
    for fold in range(N_FOLDS):
        taught = frames[frames.fold != fold]
        taught.assign(file_name=f"{photos.resolve()}/" + taught.id)[["file_name", "label", "sequence"]].to_csv(
            table, index=False
        )
        model = zsl.train(table, attributes=sheet, boxes=boxes, vlm="auto", workspace=workspace)
        found += answers(model, "trained on boxes", frames[frames.fold == fold])
    # This row uses more than the others do: all the frames that it is tested on, without their labels.
    shutil.rmtree(own := workspace / "with the inbox", ignore_errors=True)
    zsl.train(attributes=sheet, vlm="auto", workspace=own)
    shutil.copytree(workspace / "features", own / "features", dirs_exist_ok=True)
    zsl.inbox(photos, workspace=own, **ways["boxes and events"])
    found += answers(zsl.train(attributes=sheet, workspace=own), "the sheet and the unlabelled frames", frames)
    for (title, way), rows in pd.concat(found).groupby(["title", "way"], sort=False):
        rows = rows.assign(answer=rows.nearest_class.fillna(rows.class_name))
        animals, empty = rows[rows.label != "Empty"], rows[rows.label == "Empty"]
        votes = animals.groupby(["sequence", "label", "answer"]).probability.agg(["size", "sum"]).reset_index()
        best = votes.sort_values(["size", "sum"]).groupby("sequence").last()
        shares = [(each.answer == each.label).mean() for each in (animals, best)]
        n_empty, refused = (empty.class_name == "Empty").sum(), animals.nearest_class.notna().mean()
        yield [
            title,
            way,
            *(f"{100 * each:.1f}" for each in shares),
            f"{n_empty} of {len(empty)}",
            f"{100 * refused:.1f}",
        ]


def draw(folder: Path, n_frame: int) -> int:
    """Seven frames in ten are empty, and a third of the others have two boxes. Returns how many have any."""
    images, box = [], {"category": "1", "conf": 0.9}
    for number in range(n_frame):
        name = list(COLOURS)[(event := number // FRAMES_PER_EVENT) % 3]
        (path := folder / name / str(event) / f"{number}.jpg").parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng([n_frame, number]).normal(COLOURS[name], 9, (6, 8, 3)).clip(0, 255)
        Image.fromarray(pixels.astype(np.uint8)).resize((160, 120)).save(content := io.BytesIO(), "JPEG")
        path.write_bytes(content.getvalue())
        found = [box | {"bbox": [0.1 + 0.5 * n, 0.1, 0.3, 0.3]} for n in range([1, 1, 2, *[0] * 7][number % 10])]
        images.append({"file": path.relative_to(folder).as_posix(), "detections": found})
    folder.with_suffix(".json").write_text(json.dumps({"detection_categories": {"1": "animal"}, "images": images}))
    return sum(bool(each["detections"]) for each in images)


def scale(sizes: list[int]) -> Iterator[list[object]]:
    yield ["frames", "with a box", "seconds", "for 1,000 frames", "peak GiB", "files decoded", "pictures judged"]
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        models = {"backbone": write_tiny_backbone(home / "dino"), "vlm": write_tiny_vlm(home / "vlm")}
        draw(home / "taught", 300)
        zsl.train(home / "taught", boxes=home / "taught.json", workspace=home / "workspace", **models)

        def run(folder: Path, limit: int = 0) -> tuple[float, float, list[str]]:
            start, arguments = time.perf_counter(), [home / "workspace", folder, str(limit)]
            process = subprocess.Popen([sys.executable, "-c", CLASSIFY, *arguments], stdout=subprocess.PIPE, text=True)
            counts, usage = process.stdout.read().split(), os.wait4(process.pid, 0)[2]
            return time.perf_counter() - start, usage.ru_maxrss / 2**20, [f"{int(each):,}" for each in counts]

        for n_frame, is_killed in [*((size, False) for size in sizes), (sizes[0] + 10, True)]:
            n_boxed = draw(folder := home / str(n_frame), n_frame)
            if is_killed:
                run(folder, n_boxed // 2)
            seconds, peak, counts = run(folder)
            title = f"{n_frame:,}" + ", after a kill half-way" * is_killed
            yield [title, f"{n_boxed:,}", f"{seconds:.0f}", f"{1000 * seconds / n_frame:.2f}", f"{peak:.2f}", *counts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=["accuracy", "scale"], default=["accuracy", "scale"])
    parser.add_argument("--frames", nargs="+", type=int, default=[25_000, 50_000, 100_000])
    parser.add_argument("--workspace", type=Path, help="keeps the boxes' vectors for the next time")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with quick_trainings(arguments.workspace) as workspace:
        for name in arguments.only:
            for row in accuracy(arguments.data, workspace) if name == "accuracy" else scale(arguments.frames):
                show(*row)


if __name__ == "__main__":
    main()
