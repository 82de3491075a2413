"""Timing work, and describing the machine."""

import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch

from features.hardware import cpu_has_amx, cpu_has_bf16

Table = Iterator[list[str]]  # the header, then the rows

ZSL = (sys.executable, "-c", "from flows.cli import main; main()")
# A child's peak starts at its parent's size, so a small process stands between the benchmark and the command.
WATCHER = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[2:])
open(sys.argv[1], "w").write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(code)
"""


class Cost(NamedTuple):
    seconds: float
    gibibytes: float  # the largest process's resident memory, at its peak
    output: str


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def bare_scan(root: Path) -> None:
    for at, _, names in os.walk(root):
        for name in names:
            os.stat(f"{at}/{name}")  # noqa: PTH116


def cost_of(*command: object, **environment: str) -> Cost:
    with tempfile.NamedTemporaryFile("r") as peak:
        arguments = [sys.executable, "-S", "-c", WATCHER, peak.name, *map(str, command)]
        started = time.perf_counter()
        done = subprocess.run(arguments, env=os.environ | environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{' '.join(arguments[5:])} ended with code {done.returncode}:\n{done.stderr}")
        unit = 2**30 if sys.platform == "darwin" else 2**20
        return Cost(time.perf_counter() - started, int(peak.read()) / unit, done.stdout)


def show(table: Table) -> None:
    header, *rows = table
    print("", *(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]), sep="\n", flush=True)


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    bf16 = "with AMX and" if cpu_has_amx() else "with" if cpu_has_bf16() else "without"
    GPU = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    cpu = name[1] if name else platform.machine()
    return f"{os.cpu_count()} cores of {cpu} {bf16} avx512_bf16, {GPU}, torch {torch.__version__}"
