"""Lays out the demo's pictures in the current folder as a user's catalogue, for docs/tutorial.md."""

import shutil
import tempfile
from pathlib import Path

from zsl.stages.demo import draw_catalogue

with tempfile.TemporaryDirectory() as scratch:
    drawn = draw_catalogue(Path(scratch, "demo"))
    shutil.copytree(drawn["data"], "tokens")
    shutil.copy(drawn["attributes"], "tokens.csv")
    Path("later").mkdir()
    for name in Path(drawn["split"]).read_text().splitlines():
        shutil.move(Path("tokens", name), "later")
    for photo in Path("tokens").glob("*/*.jpg"):
        if int(photo.stem) > 5:  # Five photos of a class are enough, and quicker.
            photo.unlink()
