"""With a model that cannot err, a made-up survey's table is the truth, before and after a person's decisions.

The full trial: SURVEYS=200 pytest tests/flows/web/test_any_survey.py
"""

import os
import shutil
import threading
from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient

import zsl
from flows.web.app import make_app
from flows.web.jobs import BACKGROUND
from flows.web.options import WebOptions
from tests.made_up_surveys import ANIMALS, MadeUpSurvey, events_in

pytest.importorskip("av")
SURVEYS = int(os.environ.get("SURVEYS", "3"))


class Checker:
    """Decides as the page does, and changes the truth accordingly."""

    def __init__(self, survey, client, may_contradict):
        self.random, self.client, self.may_contradict = survey.random, client, may_contradict
        answers = zsl.load().classify(survey.folder, **survey.options, precision="fp32").to_pylist()
        self.names = {row["id"].partition("#")[0]: row["event"] for row in answers}

    def event(self, visit):
        return self.client.get("/sightings/event", params={"name": self.names[visit.shots[0].id]}).json()

    def decide(self, subjects, label, **more):
        sent = [each | {"label": label, "is_new": label != "reject"} | more for each in subjects]
        reply = self.client.post("/review/decide-some", json=sent).raise_for_status().json()
        assert reply["conflicts"] == []
        return reply["batches"][0]

    def sighting(self, visit):
        """One that has boxes, or None."""
        own = [e for e in self.event(visit)["sightings"] if e["count"] and e["class_name"] not in visit.missed]
        return self.random.choice(own) if own else None

    def relabel(self, visit, old, new):
        for shot in visit.shots:
            shot.checked |= {slot for slot, name in enumerate(shot.subjects) if name == old}
            shot.subjects = [new if name == old else name for name in shot.subjects]

    def confirm(self, visit):
        if own := self.sighting(visit):
            self.decide(own["subjects"], own["class_name"])
            self.relabel(visit, own["class_name"], own["class_name"])
        return own

    def count(self, visit):
        if own := self.confirm(visit):
            name, tallies = own["class_name"], [each for each in own["subjects"] if each.get("is_tally")]
            visit.counts[name] = self.random.randint(1, 9)
            self.decide(
                tallies or own["subjects"][:1], name, n_animals=visit.counts[name], was=name if tallies else None
            )

    def record_a_missed_animal(self, visit):
        present = {name for shot in visit.shots for name in shot.subjects} | visit.missed.keys()
        if absent := [name for name in ANIMALS if name not in present]:
            name, shot, count = self.random.choice(absent), self.random.choice(visit.shots), self.random.randint(1, 3)
            still = self.random.choice([each for each in self.event(visit)["stills"] if each["name"] == shot.id])
            self.decide([{"id": still["id"], "key": still["key"]}], name, n_animals=count, is_missed=True)
            visit.missed[name] = shot, count

    def clear(self, visit):
        """Call it empty, or reject it. In a table of decisions, people leave the frames without a box alone."""
        every = {name for shot in visit.shots for name in shot.subjects}
        label = self.random.choice(["Blank", "reject"] if every else ["Blank"])
        if label == "reject" or self.may_contradict or every <= {"Blank"}:
            subjects = self.event(visit)["subjects"]
            self.decide(
                [each for each in subjects if not every or each["box"] is not None or each.get("is_tally")], label
            )
            for name in every:
                self.relabel(visit, name, label * (label != "reject"))
            visit.counts, visit.missed, visit.is_checked_blank = {}, {}, True

    def relabel_one_box(self, visit):
        shots = [shot for shot in visit.shots if set(shot.subjects) & set(ANIMALS) and not shot.is_video]
        if shots and self.may_contradict and not (visit.counts or visit.missed):
            shot, name = self.random.choice(shots), self.random.choice(ANIMALS)
            slot = self.random.choice([slot for slot, each in enumerate(shot.subjects) if each in ANIMALS])
            self.decide([{"id": shot.id, "box": slot}], name)
            shot.subjects[slot], shot.checked = name, shot.checked | {slot}

    def err_and_undo(self, visit):
        still = self.event(visit)["stills"][0]
        wrong = self.decide([{"id": still["id"], "key": still["key"]}], "Fox", n_animals=50, is_missed=True)
        for batch in (self.decide(self.event(visit)["subjects"], "reject"), wrong):
            self.client.post("/review/take-back", json={"batch": batch}).raise_for_status()

    def step(self, visit):
        steps = [self.confirm, self.count, self.record_a_missed_animal, self.clear, self.relabel_one_box]
        self.random.choice([*steps, self.err_and_undo])(visit)


@pytest.mark.parametrize("seed", range(SURVEYS))
def test_the_table_is_the_truth_before_and_after_decisions(seed, unerring, monkeypatch):
    def check():
        zsl.load().classify("card", **survey.options, events="seen.csv", precision="fp32")
        assert events_in("seen.csv") == survey.truth()
        Path("page.csv").write_bytes(client.get("/sightings/table").raise_for_status().content)
        pd.testing.assert_frame_equal(pd.read_csv("page.csv"), pd.read_csv("seen.csv"), atol=1e-4)

    for figures in ("few_shot_rows", "shots_curve"):
        monkeypatch.setattr(f"zsl.training.scoring.{figures}", lambda *_: [])
    shutil.copytree(unerring, "workspace")
    survey, publishes = MadeUpSurvey("card", seed), seed % 4 == 0
    zsl.inbox("card", **survey.options, precision="fp32")
    client = TestClient(make_app(WebOptions(precision="fp32", unknown=0)), "http://127.0.0.1")
    check()
    checker = Checker(survey, client, may_contradict=not publishes)  # A model that learnt from those could err.
    for _ in range(12):
        checker.step(survey.random.choice(survey.visits))
    check()
    if publishes and client.get("/review/pending").json()["n_pending"]:
        client.post("/review/publish").raise_for_status()
        check()
    for thread in threading.enumerate():
        if thread.name == BACKGROUND:
            thread.join()
