"""Whatever is done to a workspace, in any order, no addition goes unnoticed and the table is its run's.

For a longer trial: TRIALS=40 STEPS=30 pytest tests/zsl/stages/test_any_order.py
"""

import logging
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import zsl
from tests.helpers import World, write_csv, write_features
from zsl.options import TrainOptions
from zsl.stages.evaluate import score_run
from zsl.stages.train import fit_run
from zsl.storage.workspace import Workspace

N_CLASS, N_PHOTO = 5, 4
choices = st.integers(0, 99)


class Warnings(logging.Handler):
    def __init__(self):
        super().__init__(logging.WARNING)
        self.said = []

    def emit(self, record):
        self.said.append(record.getMessage())


class User(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world = World(tempfile.mkdtemp(dir=Path.cwd()), N_CLASS, 0, N_PHOTO, n_attribute=3, dim=6)
        self.workspace, self.log = self.world.workspace, Warnings()
        logging.getLogger("zsl").addHandler(self.log)
        self.added = {}  # by id: a trained class's number or a new class's name, and its count of photos
        self.told = set()  # the additions that a message has named since the last training
        self.n_added, self.is_table_due = 0, True
        self.trained(lambda: zsl.train(**self.options()))

    def teardown(self):
        logging.getLogger("zsl").removeHandler(self.log)
        shutil.rmtree(self.world.folder)

    def options(self, n_class=N_CLASS):
        self.world.write_table("table.parquet", self.world.labels < n_class)
        write_csv(self.world.sheet, self.world.rows()[: n_class + 1])
        return self.world.options(encoder="eszsl")

    def attempt(self, act):
        """What it returns, or None after a message. Any other exception fails the test."""
        try:
            return act()
        except zsl.ZslError as error:
            self.log.said.append(str(error))
            return None

    def trained(self, act):
        if self.attempt(act):
            self.is_table_due = True

    def pick(self, items, choice):
        return sorted(items)[choice % len(items)]

    @rule(n_class=st.integers(3, N_CLASS))
    def train(self, n_class):
        if self.attempt(lambda: zsl.train(**self.options(n_class))):
            self.told, self.is_table_due = set(), True

    @rule()
    def train_unattended_and_be_held_back(self):
        def act():
            with Workspace(self.workspace).draft() as draft:
                fit_run(draft, TrainOptions(**self.options()), margin=-1)
                score_run(draft, "cpu")
            Workspace(self.workspace).publish()

        self.attempt(act)

    @rule(choice=choices, n_photo=st.integers(0, 2))
    def add(self, choice, n_photo):
        def act():
            model, name = zsl.load(self.workspace), f"New {len(self.added)}-{self.world.chance.integers(1000)}"
            if not n_photo:
                rows = [self.world.rows()[0], [name, *self.world.chance.uniform(0, 100, 3)]]
                return model.add(attributes=write_csv(self.world.folder / "row.csv", rows)).run_id, name
            trained = {self.number_of(each): each for each in model._run.record.classes}
            whose = choice % N_CLASS if choice % N_CLASS in trained and choice % 2 else name
            features = list(self.world.draw(self.world.attributes[[0] * n_photo]))
            return model.add(
                photos=write_features(
                    "more.parquet", map(str, range(n_photo)), [trained.get(whose, name)] * n_photo, features
                )
            ).run_id, whose

        if done := self.attempt(act):
            self.added[done[0]], self.is_table_due = (done[1], n_photo), True
            self.n_added += n_photo

    @precondition(lambda self: self.added)
    @rule(choice=choices)
    def undo(self, choice):
        id = self.pick(self.added, choice)
        if self.attempt(lambda: zsl.load(self.workspace).add(undo=id)):
            del self.added[id]

    @rule(choice=choices)
    def promote(self, choice):
        if runs := [path.name for path in self.workspace.glob("runs/2*")]:
            self.trained(lambda: zsl.promote(self.pick(runs, choice), workspace=self.workspace))

    @rule(keep=st.integers(1, 3))
    def prune(self, keep):
        self.attempt(lambda: zsl.prune(keep=keep, workspace=self.workspace))

    @rule(choice=choices)
    def rename(self, choice):
        self.world.names[choice % N_CLASS] += "x"

    @rule(
        choice=choices,
        place=st.sampled_from(["runs/*/*", "additions/*/*", "*.*"]),
        harm=st.sampled_from(["delete", "cut", "zero"]),
    )
    def spoil(self, choice, place, harm):
        files = [each for each in self.workspace.glob(place) if each.stat().st_size and each.name != "settings.json"]
        if files:
            file = self.pick(files, -choice)
            content = file.read_bytes()[: file.stat().st_size // 2]
            file.unlink() if harm == "delete" else file.write_bytes(content + bytes(len(content) * (harm == "zero")))
            self.is_table_due = False

    def number_of(self, name):
        return int(name.rstrip("x")[-4:]) if name.startswith("Class") else name

    @invariant()
    def each_addition_is_published_or_named(self):
        model = self.attempt(lambda: zsl.load(self.workspace))
        self.told |= {id for id in self.added if any(id in each for each in self.log.said)}
        for id in {each.rpartition(" ")[2] for each in self.log.said if each.startswith("This takes back")}:
            self.added.pop(id, None)
        self.log.said.clear()
        if model is None:  # Nothing is published, and the error has said why.
            return
        rows = pq.read_table(model.run_dir / "prototypes.parquet").to_pylist()
        found = {self.number_of(row["class_name"]): row["n_photos"] for row in rows}
        assert len(found) == len(rows)
        trained = set(map(self.number_of, model._run.record.classes))
        for whose in {whose for whose, _ in self.added.values()}:
            counts = [count for id, (each, count) in self.added.items() if each == whose and id not in self.told]
            assert not counts or found[whose] >= sum(counts) + N_PHOTO * (whose in trained)
        assert sum(found.values()) <= N_PHOTO * len(trained) + self.n_added

    @invariant()
    def the_table_is_its_runs(self):
        """After damage, once it has been published again, as each scheduled scan does."""
        if not self.is_table_due:
            self.attempt(Workspace(self.workspace).publish)
        if model := self.attempt(lambda: zsl.load(self.workspace)):
            table = pq.read_table(self.workspace / "prototypes.parquet")
            assert set(table["run_id"].to_pylist()) == {model.run_id}
            vectors = np.array(model.embed(self.world.table)["embedding"].to_pylist())
            distances = np.square(vectors[:, None] - table["prototype"].to_pylist()).sum(-1)
            best = table["class_name"].take((table["bias"].to_numpy() - distances).argmax(1))
            assert best == model.classify(self.world.table, top=1)["class_name"]


STEPS, TRIALS = int(os.environ.get("STEPS", "8")), int(os.environ.get("TRIALS", "3"))


def test_nothing_is_lost_in_any_order(monkeypatch):
    monkeypatch.setattr("zsl.zero_shot.folds.WANTED_HELD_OUT", 1)
    chosen = settings(
        max_examples=TRIALS, stateful_step_count=STEPS, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(seed(13)(User), settings=chosen)
