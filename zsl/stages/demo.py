"""`demo`: a small catalogue of tokens, drawn from their attributes."""

import itertools
import logging
import math
import random
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, ImageDraw, ImageFilter

from features.files import locked
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")

COLOURS = {"red": (205, 45, 40), "blue": (40, 85, 200), "green": (45, 150, 65), "yellow": (235, 195, 35)}
CORNERS = {"triangle": 3, "square": 4, "star": 10, "disc": 48}
PATTERNS = ("plain", "striped", "dotted")
PHOTOS_PER_CLASS = 12
N_CLASSES, N_UNSEEN = 36, 8
CANVAS, SIDE = 512, 256


class Token(NamedTuple):
    colour: str
    shape: str
    pattern: str
    outlined: bool

    @property
    def name(self) -> str:
        return f"{'outlined ' * self.outlined}{self.pattern} {self.colour} {self.shape}".capitalize()


def draw_catalogue(folder: Path) -> dict[str, str]:
    """Draw the catalogue unless it is there. Returns the options that train on it."""
    with locked(folder.with_name(".demo.lock")):
        if not folder.exists():
            draft = folder.with_name(".demo")
            shutil.rmtree(draft, ignore_errors=True)
            _draw_all(draft)
            draft.rename(folder)
    files = {"data": "photos", "attributes": "attributes.csv", "split": "unseen.txt"}
    return {option: str(folder / file) for option, file in files.items()}


def with_demo(options: dict[str, Any]) -> dict[str, Any]:
    """The options, with the demo's for those not given. Beside a real model, it gets a workspace of its own."""
    workspace = Workspace(options.get("workspace"))
    published = workspace.published()
    if published and not Path(published.record.settings["data"]).is_relative_to(workspace.demo):
        workspace = Workspace(workspace.demo / "workspace")
        log.warning("The published run %s stays. The demo's workspace is %s.", published.id, workspace.path)
    catalogue = {name: options.get(name) or value for name, value in draw_catalogue(workspace.demo).items()}
    return options | catalogue | {"workspace": str(workspace.path)}


def _draw_all(folder: Path) -> None:
    generator = random.Random(0)
    every = list(itertools.starmap(Token, itertools.product(COLOURS, CORNERS, PATTERNS, (False, True))))
    tokens = generator.sample(every, N_CLASSES)
    for token in tokens:
        (folder / "photos" / token.name).mkdir(parents=True)
        for number in range(1, PHOTOS_PER_CLASS + 1):
            _draw(token, generator).save(folder / "photos" / token.name / f"{number:02}.jpg", quality=90)
    rows = [f"{t.name},{t.colour},{t.shape},{t.pattern},{'yes' if t.outlined else 'no'}\n" for t in tokens]
    (folder / "attributes.csv").write_text("class,colour,shape,pattern,outlined\n" + "".join(rows))
    (folder / "unseen.txt").write_text("".join(f"{token.name}\n" for token in tokens[:N_UNSEEN]))


def _draw(token: Token, generator: random.Random) -> Image.Image:
    """The token at a random size, place and angle, in a random light, and often partly hidden."""
    radius, rotation = generator.uniform(80, 170), generator.uniform(0, math.tau)
    x, y = (CANVAS / 2 + generator.uniform(-70, 70) for _ in "xy")
    corners = []
    for corner in range(CORNERS[token.shape]):
        angle = rotation + math.tau * corner / CORNERS[token.shape]
        reach = radius * (0.5 if token.shape == "star" and corner % 2 else 1)
        corners.append((x + reach * math.cos(angle), y + reach * math.sin(angle)))
    mask = Image.new("L", (CANVAS, CANVAS))
    ImageDraw.Draw(mask).polygon(corners, fill=255)

    colour = tuple(channel + generator.randint(-55, 55) for channel in COLOURS[token.colour])
    surface = Image.new("RGB", mask.size, colour)
    pen, step = ImageDraw.Draw(surface), generator.randint(36, 48)
    for across in range(0, CANVAS, step):
        if token.pattern == "striped":
            pen.line([(across, 0), (across, CANVAS)], "white", step // 3)
        if token.pattern == "dotted":
            for down in range(0, CANVAS, step):
                pen.circle((across, down), step / 5, "white")

    grey = generator.randint(175, 225)
    ground = Image.new("RGB", mask.size, tuple(grey + generator.randint(-10, 10) for _ in "rgb"))
    picture = Image.composite(surface.rotate(generator.uniform(0, 180), fillcolor=colour), ground, mask)
    if token.outlined:
        ImageDraw.Draw(picture).line(corners + corners[:2], "black", 14, joint="curve")
    for _ in range(generator.randint(1, 3)):
        side, reach = generator.uniform(0, math.tau), radius * generator.uniform(0.6, 1.3)
        shade = tuple(generator.randint(60, 220) for _ in "rgb")
        ImageDraw.Draw(picture).circle((x + reach * math.cos(side), y + reach * math.sin(side)), radius * 0.5, shade)
    return picture.reduce(CANVAS // SIDE).filter(ImageFilter.GaussianBlur(generator.uniform(0, 2)))
