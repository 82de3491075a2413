"""A seeded generator of surveys whose sightings are known, and a backbone that cannot err on them."""

import json
import random
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from PIL import ExifTags, Image

import zsl
from features import embed
from tests.cameras import KINDS

# One class is named as a state is, and the wolf's row speaks of humans. "Blank" is what a false alarm's box shows.
COLOURS = {"Fox": (230, 60, 20), "Wolf": (30, 60, 230), "rejected": (40, 220, 40), "Blank": (230, 230, 30)}
ANIMALS = list(COLOURS)[:3]
SHEET = pd.DataFrame(
    {"class": list(COLOURS), "main threat": ["cars", "humans", "none", "none"], "legs": [4, 4, 2, 0]}
).assign(**{"scientific name": ["Vulpes vulpes", "Canis lupus", "Pica pica", ""]})
N_SLOTS, SLOT, HEIGHT = 4, 112, 112  # A frame has places side by side, each for one animal or person.
FACTORY_TIME, RATE, VIDEO_FRAMES = datetime(2020, 1, 1), 2, 4


@contextmanager
def unerring_backbone():
    """Its vector says which colour a crop has in its middle. It sees nothing in a whole frame."""
    real, palette = embed.load_models, np.array(list(COLOURS.values()))

    @cache
    def widths(*models):
        return [len(each) for each in real(*models)([Image.new("RGB", (64, 64))])[0]]

    def vector(picture, width):
        picture = Image.open(picture) if isinstance(picture, Path) else picture
        pixels = np.asarray(picture.convert("RGB"), float)
        found = np.random.default_rng(int(pixels.sum())).normal(0, 0.05, width)
        if picture.width == picture.height:
            found[np.abs(palette - pixels[picture.height // 2, picture.width // 2]).sum(1).argmin()] += 3
        return found.astype(np.float32)

    def load_models(*models):
        return lambda pictures: [[vector(each, width) for width in widths(*models)] for each in pictures]

    with patch.object(embed, "load_models", load_models):
        yield


@dataclass
class Shot:
    id: str
    time: datetime
    subjects: list[str]  # by slot: a class or "person"
    checked: set[int] = field(default_factory=set)  # the slots that a person has decided on

    @property
    def is_video(self):
        return self.id.endswith(".MP4")

    @property
    def stills(self):
        """The ids of the pictures in which the detector has found its subjects."""
        return [f"{self.id}#{number}" for number in (0, 2)] if self.is_video and self.subjects else [self.id]


@dataclass
class Visit:
    """An event, as it really was."""

    site: str
    sequence: int
    shots: list[Shot]
    counts: dict[str, int] = field(default_factory=dict)  # a person's
    missed: dict[str, tuple[Shot, int]] = field(default_factory=dict)
    is_checked_blank: bool = False

    def rows(self):
        """Each row's site, class, finding, count, frames, start, end and whether it is checked."""
        every = {name for shot in self.shots for name in shot.subjects}
        for name in (every | self.missed.keys()) - {"Blank", ""}:
            shots = [shot for shot in self.shots if name in shot.subjects]
            count = self.counts.get(name) or max((shot.subjects.count(name) for shot in shots), default=0)
            checked = any(shot.subjects[slot] == name for shot in shots for slot in shot.checked)
            n_frames = sum(len(shot.stills) for shot in shots)
            if name in self.missed:
                shots, count, n_frames, checked = [self.missed[name][0]], self.missed[name][1], 1, True
            yield self._row(name, "person" if name == "person" else "named", count, n_frames, shots, checked)
        if not (every | self.missed.keys()) - {"Blank", ""}:
            checked = all(len(s.checked) == len(s.subjects) for s in self.shots) if every else self.is_checked_blank
            name, finding = ("(rejected)", "rejected") if "" in every else ("Blank", "empty")
            yield self._row(name, finding, 0, len(self.shots), self.shots, checked)

    def _row(self, name, finding, count, n_frames, shots, checked):
        end = max(shot.time + timedelta(seconds=shot.is_video * VIDEO_FRAMES // RATE) for shot in shots)
        return self.site, name, finding, count, n_frames, str(shots[0].time), str(end), checked


class MadeUpSurvey:
    """Cameras whose files and sequences are numbered alike, and whose clocks may be reset."""

    def __init__(self, folder, seed, has_videos=True):
        self.folder, self.random, self.visits, self._has_videos = Path(folder), random.Random(seed), [], has_videos
        self.boxes, self._noise = self.folder.with_suffix(".json"), np.random.default_rng(seed)
        self.by_sequence, is_simultaneous = self.random.random() < 0.4, self.random.random() < 0.5
        for number in range(self.random.randint(2, 3)):
            self._camera(f"site{'ABC'[number]}", datetime(2026, 5 + number * (not is_simultaneous), 1, 6))
        self.shots = [shot for visit in self.visits for shot in visit.shots]
        images = list(map(self.write, self.shots))
        self.random.shuffle(images)
        self.boxes.write_text(json.dumps({"detection_categories": KINDS, "images": images}))
        if self.by_sequence:
            rows = [(shot.id, visit.sequence) for visit in self.visits for shot in visit.shots]
            pd.DataFrame(rows, columns=["file", "sequence"]).to_csv(self.folder / "frames.csv", index=False)
        self.options = {"boxes": self.boxes, "event": "sequence" if self.by_sequence else "60", "unknown": 0}

    def _camera(self, site, clock):
        n_visits, counter, sequence = self.random.randint(2, 5), 0, 0
        reset_at = self.random.choice([None, self.random.randrange(1, n_visits)])
        clock = self.random.choice([clock, FACTORY_TIME]) if reset_at else clock  # It may never have been set.
        new_folder_at = self.random.randint(2, 12)
        for place in range(n_visits):
            if place == reset_at:
                # Where the clock hardly goes back, only the leap of the counter shows the reset.
                was_early = self.visits[-1].shots[-1].time < FACTORY_TIME + timedelta(days=1)
                clock, counter, sequence = FACTORY_TIME, counter + 498 * was_early, 0
            shots, sequence = [], sequence + 1
            for subjects in self._burst():
                counter += 1
                is_video = self._has_videos and (shots or place not in (0, reset_at)) and self.random.random() < 0.2
                name = f"{100 + (counter > new_folder_at)}RECNX/IMG_{counter:04}.{'MP4' if is_video else 'JPG'}"
                shots.append(Shot(f"{site}/DCIM/{name}", clock, subjects))
                clock += timedelta(seconds=self.random.randint(3, 40))
            self.visits.append(Visit(site, sequence, shots))
            clock += timedelta(seconds=self.random.choice([70, 600, 4000, 100_000]))

    def _burst(self):
        """Each frame's subjects: a herd, two species, a person with or without an animal, false alarms or nothing."""
        one, other = self.random.sample(ANIMALS, 2)
        cast = self.random.choice([[one], [one] * 4, [one, one, other], ["person"], ["person", one], ["Blank"], []])
        n_frames = self.random.randint(1, 4)
        return [self.random.sample(cast, self.random.randint(0, len(cast))) for _ in range(n_frames)]

    def write(self, shot):
        """Returns the detector's entry. Boxes shrink from slot to slot, so a box's number is its slot."""
        pixels, found = self._noise.normal(90, 8, (HEIGHT, N_SLOTS * SLOT, 3)), []
        for slot, name in enumerate(shot.subjects):
            side = 64 - 4 * slot
            left, top = SLOT * slot + (SLOT - side) // 2, (HEIGHT - side) // 2
            pixels[top : top + side, left : left + side] = COLOURS.get(name, (0, 0, 0))
            area = [left / pixels.shape[1], top / HEIGHT, side / pixels.shape[1], side / HEIGHT]
            found.append({"category": "2" if name == "person" else "1", "conf": 0.9, "bbox": area})
        (path := self.folder / shot.id).parent.mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        if shot.is_video:
            write_video(path, [picture] * VIDEO_FRAMES, {"creation_time": f"{shot.time.isoformat()}Z"})
            found = [each | {"frame_number": number} for number in (0, 2) for each in found]
        else:
            (exif := Image.Exif()).get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = (
                f"{shot.time:%Y:%m:%d %H:%M:%S}"
            )
            picture.save(path, exif=exif)
        return {"file": shot.id, "detections": found}

    def truth(self):
        return Counter(frozenset(visit.rows()) for visit in self.visits)


def events_in(table):
    """A table of sightings in the form of `MadeUpSurvey.truth`."""
    columns = ["site", "class_name", "finding", "count", "n_photos", "start", "end", "checked"]
    rows = pd.read_csv(table, dtype={"event": str})
    assert not rows.duplicated(["event", "class_name"]).any()
    return Counter(frozenset(own[columns].itertuples(index=False, name=None)) for _, own in rows.groupby("event"))


def write_video(path, pictures, tags=(), rate=RATE, **options):
    import av

    with av.open(str(path), "w", options=options) as container:
        container.metadata.update(tags)
        stream = container.add_stream("mpeg4", rate=rate, width=pictures[0].width, height=pictures[0].height)
        stream.bit_rate = 10**7
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())


def train(folder, backbone):
    """A workspace in `folder` that knows the classes. Needs the `unerring_backbone`."""
    drawing = MadeUpSurvey(folder / "scratch", 0, has_videos=False)
    drawing.folder = folder / "photos"
    shots = [
        Shot(f"{name}/{n}.JPG", datetime(2025, 1, 1 + n), [name] * (1 + n % 4)) for name in COLOURS for n in range(8)
    ]
    (boxes := folder / "photos.json").write_text(
        json.dumps({"detection_categories": KINDS, "images": list(map(drawing.write, shots))})
    )
    options = {"backbone": backbone, "precision": "fp32", "workspace": folder / "workspace"}
    zsl.train(drawing.folder, attributes=SHEET, boxes=boxes, **options)
    return folder / "workspace"
