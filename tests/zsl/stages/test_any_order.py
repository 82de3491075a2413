"""Whatever is done to a workspace, in any order, the published model holds exactly the recorded labels.

The full trial takes about 15 minutes: SEQUENCES=200 pytest tests/zsl/stages/test_any_order.py
"""

import itertools
import os
import random
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch

import zsl
from tests.helpers import decide_at_the_desk, killed_at
from zsl.labelling.standing import open_logs
from zsl.options import HardwareOptions
from zsl.stages.add import publish_waiting
from zsl.storage.workspace import Workspace

SEQUENCES, STEPS = int(os.environ.get("SEQUENCES", "4")), 30
N_CLASS, N_PHOTO = 3, 12
FEATURES = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)


def table(labels):
    """labels: by the photos' numbers."""
    return pd.DataFrame(
        {"id": list(map(str, labels)), "label": labels.values(), "embedding": list(FEATURES[[*labels]])}
    )


class User:
    """Keeps its own account of what it has said, and replays that from the start for each check."""

    def __init__(self, seed):
        self.random, self.swaps_folders = random.Random(seed), seed % 3 == 0
        self.folders, self.n_photo = list("ABC"), N_CLASS * N_PHOTO
        # By addition, each with its time and kind: a photo and its label, or two names.
        self.said, self.stands, self.waiting = {}, {}, []
        self.runs = {}  # by id: its training, that one's DATA and folders, and the additions that it holds
        self.published, self.clock = None, itertools.count()
        self.train()[1](zsl.train("data.parquet").run_id)

    def labels(self):
        """By photo, with None for one that is rejected. Also DATA's labels, in the present names."""
        data = dict(self.runs[self.published][1])
        latest = {}
        for _, kind, *what in sorted(each for id, said in self.said.items() if self.stands[id] for each in said):
            if kind == "rename":
                data, latest = ({p: what[1] if n == what[0] else n for p, n in each.items()} for each in (data, latest))
            else:
                latest[what[0]] = what[1]
        return data | {
            photo: name for photo, name in latest.items() if photo in data or photo >= N_CLASS * N_PHOTO
        }, data

    def publishes(self, run_id, training=None):
        folders = (self.runs[self.published] if self.published else training)[2]
        training = training or self.runs[self.published][:3]
        moved = dict(zip(folders, training[2], strict=True))
        for said in [*self.said.values(), self.waiting] if folders != training[2] else ():
            said[:] = [(*what, moved.get(name, name)) for *what, name in said]
        self.runs[run_id] = (*training, {id for id, stands in self.stands.items() if stands})
        self.published = run_id

    def records(self, *said):
        def done(run_id):
            self.said[run_id], self.stands[run_id] = [(next(self.clock), *each) for each in said], True
            self.publishes(run_id)

        return done

    # Each step gives what to do, and what to note once a run is published for it.

    def train(self):
        if self.swaps_folders:
            self.random.shuffle(self.folders)
        photos = [photo for photo in range(N_CLASS * N_PHOTO) if photo < 27 or self.random.random() < 0.7]
        data, folders = {photo: self.folders[photo % N_CLASS] for photo in photos}, list(self.folders)
        table(data).to_parquet("data.parquet")
        return partial(zsl.train, "data.parquet"), lambda run_id: self.publishes(run_id, (run_id, data, folders))

    def classes(self):
        return sorted(set(filter(None, self.labels()[0].values())))

    def add(self):
        name = self.random.choice([*self.classes(), f"New {self.n_photo}"])
        photos = range(self.n_photo, self.n_photo + self.random.choice([1, 1, 3]))
        self.n_photo = photos.stop
        act = partial(zsl.load().add, photos=table(dict.fromkeys(photos, name)))
        return act, self.records(*(("add", photo, name) for photo in photos))

    def decision(self):
        labels, data = self.labels()
        photo = self.random.choice([each for each in labels if each >= 9])  # Some of each class stay.
        name = self.random.choice([each for each in [*self.classes(), None] if each != labels[photo]])
        return str(photo) if photo in data else f"added:{photo}", name or "reject", ("decide", photo, name)

    def decide(self):
        id, label, said = self.decision()
        return partial(zsl.load().add, labels=pd.DataFrame({"id": [id], "label": [label]})), self.records(said)

    def decide_on_the_page(self):
        id, label, said = self.decision()
        decide_at_the_desk(id, label)
        self.waiting.append((next(self.clock), *said))

    def publish(self):
        def done(run_id):
            self.said[run_id], self.stands[run_id], self.waiting = self.waiting, True, []
            self.publishes(run_id)

        return (partial(publish_waiting, Workspace(), HardwareOptions()), done) if self.waiting else None

    def rename(self):
        if self.swaps_folders or self.waiting or len(classes := self.classes()) < 2:
            return None
        old, other = self.random.sample(classes, 2)
        new = other if old.startswith("New") and self.random.random() < 0.5 else f"{old}+{len(self.said)}"
        return partial(zsl.load().rename, old, new), self.records(("rename", old, new))

    def undo_or_restore(self):
        if not self.said:
            return None
        id = self.random.choice(list(self.said))
        is_built_on = self.waiting or any(stands for each, stands in self.stands.items() if each > id)
        if self.said[id][0][1] == "rename" and is_built_on:
            with pytest.raises(zsl.ZslError, match=r"is a rename|changes a class's name"):
                zsl.load().add(**{"undo" if self.stands[id] else "restore": id})
            return None

        def done(run_id):
            self.stands[id] = not self.stands[id]
            self.publishes(run_id)

        return partial(zsl.load().add, **{"undo" if self.stands[id] else "restore": id}), done

    def promote(self):
        if not (others := [each["run_id"] for each in zsl.runs() if not each["published"]]):
            return None
        training, data, folders, held = self.runs[chosen := self.random.choice(others)]
        stands = dict(self.stands)
        if training == self.runs[self.published][0]:
            on_top = [id for id in self.said if id > chosen and self.runs[id][0] == training]
            stands |= dict.fromkeys(on_top, False) | dict.fromkeys(held, True)
        if self.waiting and any(self.said[id][0][1] == "rename" for id in stands if stands[id] != self.stands[id]):
            with pytest.raises(zsl.ZslError, match="changes a class's name"):
                zsl.promote(chosen)
            return None

        def done(run_id):
            self.stands = stands
            self.publishes(run_id, (training, data, folders))

        return partial(zsl.promote, chosen), done

    def prune(self):
        return partial(zsl.prune, keep=self.random.randint(1, 4)), None

    def step(self):
        steps = [self.train, self.add, self.decide, self.decide_on_the_page, self.publish, self.rename]
        if planned := self.random.choice([*steps, self.undo_or_restore, self.promote, self.prune])():
            act, done = planned
            was_killed = killed_at(self.random.randint(1, 22), act) if self.random.random() < 0.3 else act() is None
            in_table = set(pq.read_table("workspace/prototypes.parquet")["run_id"].to_pylist())
            run_id = zsl.load().run_id
            assert in_table == {run_id}
            if done and not (was_killed and run_id == self.published):
                done(run_id)
        self.check()

    def check(self):
        model, expected = zsl.load(), {photo: name for photo, name in self.labels()[0].items() if name}
        assert model.run_id == self.published
        rows = model.labels().to_pylist()
        assert {int(row["id"].removeprefix("added:")): row["label"] for row in rows} == expected
        assert len(rows) == len(expected) and len(open_logs(Workspace())[0].waiting()) == len(self.waiting)
        states = {each["id"]: each["state"] for each in zsl.additions() if each["given"] != "new names in DATA"}
        assert states == {id: "published" if stands else "undone" for id, stands in self.stands.items()}
        counts = {row["class_name"]: row["n_photos"] for row in model.prototypes().to_pylist()}
        assert counts == Counter(expected.values())
        classifier = model._run.classifier(torch.device("cpu"))
        for name, mean in zip(model._run.record.classes, classifier.means, strict=True):
            if own := [photo for photo, label in expected.items() if label == name]:
                points = classifier.evidence.embed({"embedding": torch.from_numpy(FEATURES[own])})
                torch.testing.assert_close(mean, points.mean(0), atol=1e-4, rtol=0)


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_the_published_model_holds_exactly_the_recorded_labels(seed, monkeypatch):
    for figures in ("few_shot_rows", "shots_curve"):
        monkeypatch.setattr(f"zsl.training.scoring.{figures}", lambda *_: [])
    user = User(seed)
    for _ in range(STEPS):
        user.step()
