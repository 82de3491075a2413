"""Reading a sheet of CUB's size and larger ones, beside pandas, and refusing one that is past a limit."""

import csv
import sys
from pathlib import Path

import numpy as np
import openpyxl

from benchmarks.speed.measure import Table, cost_of

N_CLASS, N_COLUMN = 200, 312  # as CUB has
OURS = """
import sys, time, pathlib
from zsl import ZslError
from zsl.data.sheets.attributes import list_attributes, vectorise
from zsl.data.sheets.sheet import read_sheet
started = time.process_time()
try:
    sheet = read_sheet(pathlib.Path(sys.argv[1]), ["Class 1", "Class 2"])
    vectorise(sheet.descriptions.values(), list_attributes(sheet))
except ZslError as error:
    assert "the limit" in str(error) and "limit" in sys.argv[1], error
else:
    assert "limit" not in sys.argv[1]
print(time.process_time() - started)
"""
PANDAS = """
import sys, time, pandas
started = time.process_time()
pandas.read_csv(sys.argv[1]) if sys.argv[1].endswith("csv") else pandas.read_excel(sys.argv[1])
print(time.process_time() - started)
"""
SPELLINGS = [
    lambda value: value,
    lambda value: f"{value} cm",
    lambda value: f"{value}-{value + 5:.2f}",
    lambda value: "yes" if value > 50 else "no",
    lambda value: f"red {int(value) % 5}, blue {int(value) % 3}",
]


def rows(n_class: int, n_column: int, n_spelling: int = 1) -> list[list[object]]:
    values = np.random.default_rng(0).uniform(0, 100, (n_class, n_column)).round(2).tolist()
    body = (
        [f"Class {n}", *(SPELLINGS[at % n_spelling](v) for at, v in enumerate(row))] for n, row in enumerate(values)
    )
    return [["class", *(f"trait {at}" for at in range(n_column))], *body]


def written(path: Path, table: list[list[object]]) -> Path:
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(table)
    else:
        book = openpyxl.Workbook(write_only=True)
        page = book.create_sheet()
        for row in table:
            page.append(row)
        book.save(path)
    return path


def table(folder: Path) -> Table:
    yield ["sheet", "cells", "CPU seconds", "against pandas", "peak GiB"]
    for name, n_spelling in (("numbers.csv", 1), ("mixed.csv", 5), ("numbers.xlsx", 1)):
        for times in (1, 10, 100)[: 3 if name == "numbers.csv" else 2]:
            path = written(folder / name, rows(N_CLASS * times, N_COLUMN, n_spelling))
            ours, theirs = (cost_of(sys.executable, "-c", code, path) for code in (OURS, PANDAS))
            seconds, ratio = float(ours.output), float(ours.output) / float(theirs.output)
            yield [name, f"{N_CLASS * times * N_COLUMN:,}", f"{seconds:.2f}", f"{ratio:.1f}×", f"{ours.gibibytes:.2f}"]
    header, row = rows(1, N_COLUMN)
    past = {
        "row-limit.csv": [header[:9], *[row[:9]] * 3_000_000],
        "cell-limit.csv": [header, *[row] * 99_000],
        "row-limit.xlsx": [header[:9], *[row[:9]] * 110_000],
    }
    for name, content in past.items():
        cost = cost_of(sys.executable, "-c", OURS, written(folder / name, content))
        n_cell = len(content) * len(content[0])
        yield [f"{name}, refused", f"{n_cell:,}", f"{float(cost.output):.2f}", "", f"{cost.gibibytes:.2f}"]
