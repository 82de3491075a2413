"""Commands beside a busy loop on every core, against the same commands held to one thread beside those loops.

python -m benchmarks.speed.busy
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.speed.catalogues import Catalogue, write_table
from benchmarks.speed.inbox import add_photo
from benchmarks.speed.measure import ZSL, Table, cost_of, hardware, show

N_CLASS, N_ADDED, N_INBOX, MAX_SECONDS = 40, 4, 16, 1800
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


@contextmanager
def busy_cores() -> Iterator[None]:
    loop = f"import time\nend = time.monotonic() + {MAX_SECONDS}\nwhile time.monotonic() < end: pass"
    loops = [subprocess.Popen([sys.executable, "-c", loop]) for _ in range(os.cpu_count() or 1)]
    try:
        yield
    finally:
        for each in loops:
            each.kill()
            each.wait()


def table(folder: Path) -> Table:
    classes = list((catalogue := Catalogue(folder, N_CLASS)).classes())
    first, more = (
        write_table(folder / f"{n}.parquet", own) for n, own in enumerate([classes[N_ADDED:], classes[:N_ADDED]])
    )
    (inbox := folder / "inbox").mkdir()
    for _ in range(N_INBOX):
        add_photo(inbox)
    commands = {"train": [first, "--attributes", catalogue.sheet], "add": ["--photos", more], "inbox": [inbox]}

    def timed(environment: dict[str, str]) -> list[float]:
        shutil.rmtree(workspace := folder / "workspace", ignore_errors=True)
        own = environment | {"ZSL_WORKSPACE": str(workspace)}
        return [cost_of(*ZSL, name, *arguments, **own).seconds for name, arguments in commands.items()]

    idle = timed({})  # This also downloads the backbone.
    with busy_cores():
        busy, alone = timed({}), timed(ONE_THREAD)
    yield ["command", "idle machine", "busy machine", "busy, on one thread", "ratio"]
    for name, *times in zip(commands, idle, busy, alone, strict=True):
        yield [f"`{name}`", *(f"{each:.1f} s" for each in times), f"{times[1] / times[2]:.2f}"]


if __name__ == "__main__":
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        show(table(Path(scratch)))
