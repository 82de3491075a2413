"""Kills and other faults at seeded random moments: `python -m tests.faults`.

After each, the next run must give the store and the prototypes of an undisturbed one, and no flow run may stay
"Running". Throughout, a reader polls prototypes.parquet.
"""

import argparse
import errno
import os
import random
import resource
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from tests.helpers import BIN, cli_json, read_store, run, wait_for, write_paints, write_tiny_backbone
from tests.served import Served

KILLS = {"extraction": 14, "training": 14, "worker": 8, "server": 8, "dask_worker": 6}
DAMAGE = {"full_disk": 2, "truncated_shard": 2, "deleted_output": 3}


class Reader(threading.Thread):
    def __init__(self, table):
        super().__init__(daemon=True)
        self.table, self.reads, self.problems = table, 0, []
        self.may_be_missing, self.done = False, False

    def run(self):
        while not self.done:
            excused = self.may_be_missing
            try:
                assert len(pq.read_table(pa.BufferReader(self.table.read_bytes()))) == 10
                self.reads += 1
            except Exception as error:
                if not (isinstance(error, FileNotFoundError) and (excused or self.may_be_missing)):
                    self.problems.append(error)
            time.sleep(0.03)


class Bench:
    """Each fault is a method, which returns False if the work was over before it could strike."""

    def __init__(self, folder, seed, small_disk=None, served=None):
        """Without `served`, it starts its own when a fault needs one."""
        self.folder, self.chance, self.small_disk, self.served = folder, random.Random(seed), small_disk, served
        self.borrowed = served
        write_paints(folder, n_photo=100)
        self.workspace = (small_disk or folder) / "workspace"
        backbone = write_tiny_backbone(folder / "backbone")
        self.extraction_options = [folder / "photos", "--backbone", backbone, "--vlm", "none", "--precision", "fp32"]
        self.extraction_options += ["--workspace", self.workspace]
        self.options = [*self.extraction_options, "--attributes", folder / "paints.csv"]
        self.parameters = {
            "data": folder / "photos",
            "attributes": folder / "paints.csv",
            "backbone": backbone,
            "vlm": "none",
        }
        self.parameters |= {"precision": "fp32", "workspace": self.workspace}
        self.seconds = {}
        for command, options, sign in (
            ("extract", self.extraction_options, self.has_shard),
            ("train", self.options, self.has_draft),
        ):
            process = self.begin(command, *options)
            wait_for(sign, pause=0.01)
            started = time.monotonic()
            assert process.wait() == 0
            self.seconds[command] = time.monotonic() - started
        self.expected = self.result()
        self.reader = Reader(self.workspace / "prototypes.parquet")
        self.reader.start()

    def close(self):
        self.reader.done = True
        assert self.served is self.borrowed or self.served.stop() == []

    def strike(self, fault):
        while not getattr(self, fault)():
            pass
        before = set(self.runs())
        if fault in ("worker", "server"):
            wait_for(self.served.answers, seconds=300, pause=1)
            state = self.served.finish(self.start_training())
            assert state["type"] == "COMPLETED", state
        elif fault != "dask_worker":
            cli_json("train", *self.options)
        if self.served:
            wait_for(lambda: not self.served.unfinished(), seconds=240, pause=1)
        self.reader.may_be_missing = False
        newest = self.runs()[-1]
        assert fault == "dask_worker" or newest not in before
        assert (newest / "prototypes.parquet").read_bytes() == self.reader.table.read_bytes()
        for ours, expected in zip(self.result(), self.expected, strict=True):
            assert ours.keys() == expected.keys()
            np.testing.assert_allclose([ours[key] for key in expected], list(expected.values()), rtol=1e-3, atol=1e-3)
        assert self.reader.reads and not self.reader.problems, self.reader.problems

    def result(self):
        rows = pq.read_table(self.workspace / "prototypes.parquet").to_pylist()
        store = next(self.workspace.glob("features/*"))
        return read_store(store), {row["class_name"]: [*row["prototype"], row["bias"]] for row in rows}

    def runs(self):
        return sorted(self.workspace.glob("runs/[0-9]*"))

    def has_shard(self):
        return sorted(self.workspace.glob("features/*/*.h5"))

    def has_draft(self):
        return any(self.workspace.glob("runs/.partial-*"))

    def forget_features(self):
        shutil.rmtree(self.workspace / "features", ignore_errors=True)

    def begin(self, *arguments, env=None):
        command = [BIN / "zsl", *map(str, arguments)]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(command, env=os.environ | (env or {}), **quiet)

    def pause(self, *stages):
        time.sleep(self.chance.uniform(0, sum(self.seconds[stage] for stage in stages)))

    def kill_during(self, command, options, sign):
        process = self.begin(command, *options)
        wait_for(sign, pause=0.01)
        self.pause(command)
        process.kill()
        return process.wait() == -signal.SIGKILL

    def extraction(self):
        self.forget_features()
        return self.kill_during("extract", self.extraction_options, self.has_shard)

    def training(self):
        return self.kill_during("train", self.options, self.has_draft)

    def serve(self):
        self.served = self.served or Served(self.folder, *self.options)
        wait_for(self.served.answers, seconds=300, pause=1)

    def start_training(self):
        return self.served.start("zsl-train/default", **{name: str(value) for name, value in self.parameters.items()})

    def kill_service(self, name):
        """Half of the time a worker's flow runs die with it, as if their machine had gone."""
        self.serve()
        self.forget_features()
        id = self.start_training()
        wait_for(self.has_shard, seconds=300, pause=0.05)
        self.pause("extract", "train")
        if self.served.state(id)["type"] != "RUNNING":
            return False
        service = self.served.service(name)
        children = service.children(recursive=True) if self.chance.random() < 0.5 else []
        for process in [*reversed(children), service]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return True

    def worker(self):
        return self.kill_service("worker")

    def server(self):
        return self.kill_service("server")

    def dask_worker(self):
        """The run itself must survive this."""
        self.serve()
        self.forget_features()
        process = self.begin("run", *self.options, "--workers", 2, env=self.served.environment)
        wait_for(self.has_shard, seconds=300, pause=0.01)
        time.sleep(self.chance.uniform(0, self.seconds["extract"] / 4))
        struck = False
        with suppress(psutil.Error, IndexError):
            children = psutil.Process(process.pid).children(recursive=True)
            self.chance.choice([each for each in children if "spawn_main" in " ".join(each.cmdline())]).kill()
            struck = len(self.has_shard()) < 7
        assert process.wait(400) == 0
        return struck

    def full_disk(self):
        """Fills the small disk, or failing that limits the size of a file, which fails a write in the same way."""
        if self.chance.random() < 0.5:
            self.forget_features()
        spare, limit = self.chance.randrange(1000, 20_000), None
        if self.small_disk:
            with (self.small_disk / "filler").open("wb") as filler:
                os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(self.small_disk).free - spare)
        else:
            limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (spare, spare))  # noqa: E731
        done = run("zsl", "train", *self.options, preexec_fn=limit, env={"PYTHONDONTWRITEBYTECODE": "1"})
        reason = os.strerror(errno.ENOSPC if self.small_disk else errno.EFBIG)
        assert done.returncode == 1 and reason in done.stderr and "Traceback" not in done.stderr, done.stderr
        if self.small_disk:
            (self.small_disk / "filler").unlink()
        return True

    def truncated_shard(self):
        shard = self.chance.choice(self.has_shard())
        os.truncate(shard, self.chance.randrange(shard.stat().st_size))
        return True

    def deleted_output(self):
        self.reader.may_be_missing = True
        self.reader.table.unlink()
        self.chance.choice([*sorted(self.runs()[-1].iterdir()), *self.workspace.glob("features/*/*.json")]).unlink()
        return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--small-disk", type=Path, help="an empty file system of 200 MB or so, to fill for real")
    parser.add_argument("--only", nargs="+", choices=[*DAMAGE, *KILLS], default=[*DAMAGE, *KILLS])
    parser.add_argument("--times", type=int, help="strike with each fault this often, for a shorter trial")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), arguments.seed, arguments.small_disk)
        try:
            for fault in arguments.only:
                for number in range(arguments.times or (DAMAGE | KILLS)[fault]):
                    started = time.monotonic()
                    bench.strike(fault)
                    print(f"{fault} {number + 1}: recovered, {time.monotonic() - started:.0f} s", flush=True)
        finally:
            bench.close()
    print(f"The reader read the table {bench.reader.reads} times, and never a broken one.")


if __name__ == "__main__":
    main()
