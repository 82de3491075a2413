"""`zsl serve --inbox` on its own schedule, with killed workers and new runs: `python -m tests.inbox_faults`.

Each round drops photos into the inbox and strikes while they are classified. They must then appear exactly once, with
the published run's answers. Throughout, DuckDB polls the predictions and must never meet a photo twice.
"""

import argparse
import random
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import duckdb
import psutil

import zsl
from features.files import is_locked
from tests.helpers import wait_for, write_paints, write_photo, write_tiny_backbone, write_tiny_vlm
from tests.served import Served

PHOTOS_PER_ROUND = 600
COUNTS = "SELECT count(*), count(DISTINCT id), list(DISTINCT run_id) FROM read_parquet(?) WHERE rank = 1"


class Reader(threading.Thread):
    def __init__(self, workspace):
        super().__init__(daemon=True)
        self.folder, self.reads, self.problems, self.latest = workspace / "predictions", 0, [], (0, [])

    def run(self):
        wait_for(lambda: any(self.folder.glob("*.parquet")), seconds=600)
        while True:
            try:
                with duckdb.connect() as database:
                    rows, photos, runs = database.execute(COUNTS, [f"{self.folder}/*.parquet"]).fetchone()
                assert rows == photos >= self.latest[0] and len(runs or []) <= 1, (rows, photos, runs)
                self.reads, self.latest = self.reads + 1, (photos, runs)
            except Exception as error:
                self.problems.append(error)
            time.sleep(0.2)


def kill_worker(served, with_its_runs):
    worker = served.service("worker")
    for process in [*reversed(worker.children(recursive=True) if with_its_runs else []), worker]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def strike(folder, rounds, chance):
    inbox, workspace = folder / "inbox", folder / "workspace"
    write_paints(folder)
    inbox.mkdir()
    models = {"backbone": write_tiny_backbone(folder / "backbone"), "vlm": write_tiny_vlm(folder / "vlm")}
    model = zsl.train(folder / "photos", attributes=folder / "paints.csv", workspace=workspace, **models)
    served, reader = Served(folder, "--inbox", inbox, cron=None), Reader(workspace)
    reader.start()

    def shards():
        return set(workspace.glob("features/*/*.h5"))

    def wait_for_answers():
        expected = (len(list(inbox.rglob("*.png"))), [model.run_id])
        wait_for(lambda: reader.problems or reader.latest == expected, seconds=400)
        assert not reader.problems, reader.problems

    try:
        for number in range(rounds):
            before = shards()
            for photo in range(PHOTOS_PER_ROUND):
                write_photo(inbox / f"{number}/{photo}.png", chance.choices(range(256), k=3), [number, photo])
            wait_for(lambda: shards() - before, seconds=400, pause=0.02)  # noqa: B023
            time.sleep(chance.uniform(0, 0.5))
            was_at_work = is_locked(workspace / ".inbox.lock")
            kill_worker(served, with_its_runs=number % 2 == 0)
            wait_for_answers()

            before = shards()
            model = model.add(photos=write_photo(folder / f"New {number}/0.png", [9, 9, 9 * number], number).parent)
            wait_for_answers()
            assert shards() == before, "a new run extracted again"
            print(f"Round {number + 1}: killed {'at work' if was_at_work else 'too late'}; all photos once", flush=True)
        ours = duckdb.sql(f"SELECT id, class_name FROM '{reader.folder}/*.parquet' WHERE rank = 1").fetchall()
        assert dict(ours) == {row["id"]: row["class_name"] for row in model.classify(inbox, top=1).to_pylist()}
    finally:
        assert served.stop() == []
    assert served.sql("SELECT name FROM flow_run WHERE state_type IN ('PENDING', 'RUNNING', 'FAILED')") == []
    print(f"DuckDB read the predictions {reader.reads} times, and never met a photo twice.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        strike(Path(folder), arguments.rounds, random.Random(arguments.seed))


if __name__ == "__main__":
    main()
