"""Feeds the sheet's parsers random cells, grids and damaged files. Any error but a ZslError ends the run."""

import argparse
import csv
import io
import json
import random
import resource
import tempfile
import time
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import openpyxl

from features.errors import ZslError
from zsl.data.sheets.attributes import list_attributes, vectorise
from zsl.data.sheets.hints import Hints
from zsl.data.sheets.sheet import read_sheet
from zsl.options import COLUMN_ROLES

PIECES = [
    *"0123456789-+.,;/|\\'\"()[]{}<>~%$*#=: \t\n\r\0x✓½²–−±°é٣\u200b",
    *["1,234", "999", "1e308", " to ", " cm", "kg", "ft", "yes", "no", "n/a", "#REF!", "http://", "a b c d e f."],
]
WORDS = ["", "", "A", "B", "C", "class", "attribute", "value", "unit", "cm", "Total", "Max", "Legend", "id", "name"]
WORDS += ["1", "2.5", "1-2", "yes", "x", "red", "red, blue", "---", "# note"]
TABLE = [["class", "size", "colour"], ["A", 1.5, "red"], ["B", "=1+1", "red"], ["C", 3, "#REF!"], ["D", 4, "blue"]]


def cell(chance):
    return "".join(chance.choices(PIECES, k=chance.choice([1, 2, 3, 5, 9]))) * chance.choice([1] * 30 + [12, 3000])


def as_csv(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, escapechar="\\").writerows(rows)
    return text.getvalue().encode()


def cells(chance):
    column = [cell(chance) for _ in range(chance.randint(1, 3))] + chance.choice([[], ["1"], ["1-2", "3 cm"], ["x"]])
    return "a.csv", as_csv([["class", "size"], *([name, chance.choice(column)] for name in "ABCDEFGHI")])


def grids(chance):
    width, words = chance.randint(1, 5), [*chance.sample(WORDS, chance.randint(3, 12)), cell(chance)]
    rows = [chance.choices(words, k=chance.choice([width] * 4 + [1, width + 2])) for _ in range(chance.randint(0, 7))]
    return chance.choice(["a.csv", "a.txt"]), as_csv(rows, chance.choice(",;\t "))


def damaged(chance, content):
    content = bytearray(content)
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(content) + 1)
        content[start : start + chance.choice([0, 1, 1, 20])] = chance.choice(
            [chance.randbytes(1), cell(chance).encode(), b"9999"]
        )
    return bytes(content)


def texts(chance):
    records = json.dumps([dict(zip(TABLE[0], row, strict=True)) for row in TABLE[1:]]).encode()
    name, content = chance.choice([("a.csv", as_csv(TABLE[:2] + TABLE[3:])), ("a.json", records)])
    return name, damaged(chance, content)


@cache
def workbook_parts():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in TABLE:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(file)
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.startswith("docProps")}


def workbooks(chance):
    file, target = io.BytesIO(), chance.choice(["xl/worksheets/sheet1.xml"] * 4 + ["xl/workbook.xml", None])
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in workbook_parts().items():
            archive.writestr(name, damaged(chance, content) if name == target else content)
    return "a.xlsx", file.getvalue() if target else damaged(chance, file.getvalue())


TRIALS = {each.__name__: each for each in (cells, grids, texts, workbooks)}


def attempt(trial, seed, folder):
    """Whether the input was read."""
    chance = random.Random(seed)
    name, content = TRIALS[trial](chance)
    (folder / name).write_bytes(content)
    roles = (("size", chance.choice(COLUMN_ROLES)),) if trial == "cells" and chance.random() < 0.5 else ()
    hints = Hints(roles, chance.choice([(), (cell(chance),)]))
    try:
        sheet = read_sheet(folder / name, chance.choice(["", "AB"]), hints, names_suffice=chance.random() < 0.5)
        vectors = vectorise(sheet.descriptions.values(), list_attributes(sheet))
    except ZslError:
        return False
    assert sheet.descriptions and not np.isinf(vectors.astype(np.float32)).any()
    json.dumps([sheet.descriptions, sheet.recorded_columns()], allow_nan=False)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=20_000, help="of each kind")
    n_input = parser.parse_args().inputs
    with tempfile.TemporaryDirectory() as folder:
        for trial in TRIALS:
            n_read, slowest = 0, 0.0
            for seed in range(n_input):
                started = time.process_time()
                try:
                    n_read += attempt(trial, seed, Path(folder))
                except BaseException as error:
                    error.add_note(f"{trial}, seed {seed}")
                    raise
                slowest = max(slowest, time.process_time() - started)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
            print(f"{trial}: {n_read} of {n_input} read; slowest {slowest:.2f} s; peak {peak:.0f} MiB")


if __name__ == "__main__":
    main()
