"""Whatever people do to a survey, on the page or in tables, each subject has the newest word that was not undone.

The full trial takes about 15 minutes: SEQUENCES=200 pytest tests/flows/web/test_any_subject.py
"""

import json
import os
import random
import shutil
import threading
from collections import Counter
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from PIL import Image

import zsl
from features.pictures import picture_key
from flows.web.app import make_app
from flows.web.jobs import BACKGROUND
from flows.web.options import WebOptions
from tests.cameras import COLOURS, KINDS, tag
from tests.helpers import counts, killed_at, write_csv
from zsl.data.subjects import Subject
from zsl.options import HardwareOptions
from zsl.stages.add import publish_waiting
from zsl.storage.workspace import Workspace

SEQUENCES, STEPS = int(os.environ.get("SEQUENCES", "2")), 14
CLASSES, SLOT = ["Fox", "Jay", "Frog"], 0.25  # A frame has four slots side by side, each for one animal or person.
FIXED = {f"{name}{number}": [name] for name in CLASSES for number in range(2)}
MOVABLE = {"m0": ["Fox"], "m1": ["Jay", "Jay"]}
CARD = {
    "a/0": ["Fox", "Fox", "Fox"],
    "a/1": ["Fox", "Jay"],
    "a/2": [],
    "b/0": ["person", "Frog"],
    "c/0": [],
    "d/0": ["Jay"],
}
FRAMES = FIXED | MOVABLE | CARD


class Account:
    """The model. A subject is a frame and a slot, which is None for a frame without a box."""

    def __init__(self):
        self.words, self.undone_entries = [], set()

    def say(self, subject, label, entry, via=None, undoes=None):
        """`entry` is None while the word waits. `via` is the file that was looked at."""
        self.words.append(SimpleNamespace(subject=subject, label=label, entry=entry, via=via, undoes=undoes))
        return self.words[-1]

    def decide(self, subject, label, entry, via):
        before = self.now(with_waiting=True).get(subject)
        if not label and before and before.label and before.via not in (None, via):  # Only a copy is rejected.
            label, via = before.label, before.via
        return self.say(subject, label, entry, via)

    def now(self, with_waiting):
        newest, undone = {}, []
        for word in reversed(self.words):
            counts = word.entry not in self.undone_entries and (word.entry or with_waiting)
            if counts and not any(word is each for each in undone):
                undone += [word.undoes] if word.undoes else []
                newest = newest if word.undoes else {word.subject: word} | newest
        return newest

    def labels(self, with_waiting=False):
        return {subject: word.label for subject, word in self.now(with_waiting).items()}


def draw(path, name):
    pixels = np.random.default_rng(list(FRAMES).index(name)).normal(90, 10, (100, 400, 3))
    for slot, each in enumerate(FRAMES[name]):
        pixels[20:80, 100 * slot + 20 : 100 * slot + 80] = COLOURS.get(each, (0, 0, 0))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path)


class Ecologist:
    def __init__(self, seed, backbone):
        self.random, self.account, self.entries, self.batches = random.Random(seed), Account(), [], []
        self.files = {f"{FRAMES[name][0]}/{name}.jpg": name for name in FIXED | MOVABLE}
        self.card, self.slots = {f"{name}.jpg": name for name in CARD}, {}
        for folder, files in (("data", self.files), ("card", self.card)):
            for id, name in files.items():
                draw(Path(folder, id), name)
        for id, name in self.files.items():
            self.filed(id, name)
        self.frames = {
            picture_key(Path("data" if id in self.files else "card", id)): n for id, n in self.known().items()
        }
        self.detect("data", self.files)
        zsl.train("data", boxes="data.json", backbone=backbone, precision="fp32")
        self.new_detector()
        self.client = TestClient(make_app(WebOptions(precision="fp32", unknown=0)), "http://127.0.0.1")

    def known(self):
        return self.files | self.card

    def filed(self, id, name):
        for slot in range(len(FRAMES[name])):
            self.account.say((name, slot), id.partition("/")[0], "DATA")

    def detect(self, folder, files):
        """Each box is drawn a little differently each time, which also changes their order."""
        images = []
        for id, name in files.items():
            jitter = partial(self.random.uniform, -0.01, 0.01)
            areas = [
                [SLOT * slot + 0.05 + jitter(), 0.2 + jitter(), 0.15 + jitter(), 0.6]
                for slot in range(len(FRAMES[name]))
            ]
            kinds = ["2" if each == "person" else "1" for each in FRAMES[name]]
            found = [{"category": kind, "conf": 0.9, "bbox": area} for kind, area in zip(kinds, areas, strict=True)]
            images.append({"file": id, "detections": found})
            self.slots[id] = sorted(range(len(areas)), key=lambda slot: -areas[slot][2])
        Path(f"{folder}.json").write_text(json.dumps({"detection_categories": KINDS, "images": images}))

    def subject(self, id, box):
        return self.known()[id], None if box is None else self.slots[id][box]

    def call(self, route, content=None):
        reply = self.client.post(route, json=content)
        assert reply.is_success, reply.text
        return reply.json()

    def settle(self):
        """Wait until the server has caught up with the workspace."""
        self.client.app.state.published._build().gallery.result()
        for thread in threading.enumerate():
            if thread.name == BACKGROUND:
                thread.join()

    def perhaps_killed(self, act):
        """The id of the run that it published, if it got so far."""
        before = zsl.load().run_id
        killed_at(self.random.randint(1, 30), act) if self.random.random() < 0.3 else act()
        return None if (now := zsl.load().run_id) == before else now

    def choice(self):
        """A box or a whole frame, a label, and the subjects that are meant."""
        id = self.random.choice([id for id, name in self.known().items() if name not in FIXED])
        boxes = range(len(self.slots[id]))
        box = self.random.choice([None, *boxes])
        animals = [each for each in boxes if FRAMES[self.known()[id]][self.slots[id][each]] != "person"]
        meant = [self.subject(id, each) for each in ([box] if box is not None else animals or [None])]
        return id, box, self.random.choice([*CLASSES, "reject"]), meant

    def note(self, label, pairs, entry):
        words = [self.account.decide(subject, label * (label != "reject"), entry, id) for id, subject in pairs]
        self.batches += [] if entry else [words]

    # The steps.

    def decide_on_the_page(self):
        id, box, label, meant = self.choice()
        self.call("/review/decide", {"id": id, "box": box, "label": label})
        self.note(label, [(id, each) for each in meant], None)

    def answer_a_question(self):
        """With whole frames, as a program that knows nothing of boxes would."""
        asked = {"reason": self.random.choice(["uncertain", "uncertain", "empty"]), "limit": 9}
        if questions := self.client.get("/review", params=asked).json()["questions"]:
            question, label = self.random.choice(questions), self.random.choice(CLASSES)
            self.call("/review/decide", {name: question[name] for name in ("id", "key", "others")} | {"label": label})
            subjects = {self.subject(each["id"], each["box"]): each["id"] for each in reversed(question["subjects"])}
            self.note(label, [(id, subject) for subject, id in subjects.items()], None)

    def decide_in_a_table(self):
        id, box, label, meant = self.choice()
        if any(label * (label != "reject") == self.account.labels().get(each) for each in meant):
            return  # A table's row that says nothing new is no word.
        before = self.account.now(with_waiting=True)
        if label == "reject" and any(before[each].via not in (None, id) for each in meant if each in before):
            return
        table = write_csv("table.csv", [["id", "box", "label"], [id, box, label]])
        if entry := self.perhaps_killed(partial(zsl.load().add, labels=table, precision="fp32")):
            self.note(label, [(id, each) for each in meant], entry)
            self.entries.append(entry)

    def publish(self):
        if not self.batches:
            return
        if self.random.random() < 0.5:
            entry = self.call("/review/publish")["run_id"]
        elif not (
            entry := self.perhaps_killed(partial(publish_waiting, Workspace(), HardwareOptions(precision="fp32")))
        ):
            return
        for word in (word for batch in self.batches for word in batch):
            word.entry = entry
        self.entries, self.batches = [*self.entries, entry], []

    def undo_on_the_page(self):
        if self.batches:
            self.call("/review/undo")
            batch = self.batches.pop()
            self.account.words = [word for word in self.account.words if not any(word is each for each in batch)]

    def undo_in_the_history(self):
        every = self.client.get("/review/history").json()["decisions"]
        if published := [each for each in every if each["stands"] and not each["batch"]]:
            past = self.random.choice(published)
            self.call("/review/undo", {"key": past["key"], "time": past["time"]})
            subject, gone = self.subject_of(past["key"][1:]), {"DATA", *self.account.undone_entries}
            word = next(
                each for each in reversed(self.account.words) if each.subject == subject and each.entry not in gone
            )
            self.batches.append([self.account.say(subject, None, None, undoes=word)])

    def undo_or_restore_an_entry(self):
        if self.entries:
            entry = self.random.choice(self.entries)
            change = {"restore" if entry in self.account.undone_entries else "undo": entry}
            if self.perhaps_killed(partial(zsl.load().add, **change)):
                self.account.undone_entries ^= {entry}

    def tag_everything(self):
        for path in [*Path("data").rglob("*.jpg"), *Path("card").rglob("*.jpg")]:
            tag(path)
        assert zsl.inbox(precision="fp32")["extracted"] == 0
        zsl.train()

    def copy_a_frame(self):
        id = self.random.choice(list(self.card))
        shutil.copy(Path("card", id), Path("card", copy := id.replace(".jpg", f"-{len(self.card)}.jpg")))
        self.card[copy] = self.card[id]
        self.new_detector()

    def move_in_data(self):
        id = self.random.choice([id for id, name in self.files.items() if name in MOVABLE])
        new = f"{self.random.choice([name for name in CLASSES if not id.startswith(name)])}/{Path(id).name}"
        Path("data", id).rename(Path("data", new))
        self.files[new] = self.files.pop(id)
        self.detect("data", self.files)
        self.perhaps_killed(zsl.train) or zsl.train()
        self.filed(new, self.files[new])

    def new_detector(self):
        self.detect("card", self.card)
        zsl.inbox("card", boxes="card.json", event="folder", precision="fp32")

    def step(self):
        steps = [self.decide_on_the_page, self.answer_a_question, self.decide_in_a_table, self.publish] * 3
        steps += [self.undo_on_the_page, self.undo_in_the_history, self.undo_or_restore_an_entry, self.move_in_data] * 2
        self.settle()
        self.random.choice([*steps, self.tag_everything, self.copy_a_frame, self.new_detector])()
        self.check()

    def subject_of(self, key):
        picture, region = Subject.of(key)
        return self.frames[picture], region and int(region[0] // SLOT)

    def check(self):
        model, labels = zsl.load(), {subject: name for subject, name in self.account.labels().items() if name}
        listed = [(self.frames[picture_key(Path(row["file"]))], row["label"]) for row in model.labels().to_pylist()]
        assert Counter(listed) == Counter((frame, name) for (frame, _), name in labels.items())

        taught = {
            (f, slot): name for (f, slot), name in labels.items() if slot is not None and FRAMES[f][slot] != "person"
        }
        fitted = model._loaded.labelled.fitted
        assert sorted(zip(map(self.subject_of, fitted.keys), fitted.labels, strict=True)) == sorted(taught.items())
        assert counts(model) == Counter(taught.values())

        asked = {"boxes": "card.json", "event": "folder", "events": "seen.csv", "top": 1, "unknown": 0}
        answers, said = model.classify("card", **asked, precision="fp32").to_pylist(), self.account.labels(True)
        expected = [said.get(self.subject(row["id"], row["box"])) for row in answers]
        expected = [name if name is None else name or "rejected" for name in expected]
        assert [row["class_name"] if row["checked"] else None for row in answers] == expected
        seen = pd.read_csv("seen.csv").query("checked and class_name != 'rejected'")
        assert set(zip(seen.event, seen.class_name, strict=True)) == {
            (row["event"], name) for row, name in zip(answers, expected, strict=True) if name in CLASSES
        }


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_each_subject_has_the_newest_word_that_was_not_undone(seed, tiny_backbone, monkeypatch):
    for figures in ("few_shot_rows", "shots_curve"):
        monkeypatch.setattr(f"zsl.training.scoring.{figures}", lambda *_: [])
    ecologist = Ecologist(seed, tiny_backbone)
    for _ in range(STEPS):
        ecologist.step()
    ecologist.settle()
