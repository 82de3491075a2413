"""Time and memory of whole commands at 1, 10 and 100 times the size of CUB."""

import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.speed.catalogues import PHOTOS_PER_CLASS, Catalogue, write_store, write_table
from benchmarks.speed.measure import ZSL, Cost, Table, cost_of

CLASSES = (200, 2000, 20_000)
LIMIT = 4  # GiB


def costs(folder: Path, n_class: int) -> dict[str, Cost]:
    """`train` reads an HDF5 store, with a split. The last reads a Parquet table, and uses every photo."""
    catalogue, workspace = Catalogue(folder, n_class), folder / "workspace"
    photos = write_store(folder / "photos", workspace, catalogue.classes())
    everything = write_table(folder / "table.parquet", catalogue.classes())
    commands = {
        "train": ["train", photos, "--attributes", catalogue.sheet, "--split", catalogue.split],
        "evaluate": ["evaluate"],
        "train --encoder kernel": ["train", everything, "--attributes", catalogue.sheet, "--encoder", "kernel"],
    }
    common = ["--workspace", workspace, "--device", "cpu", "--json"]
    results = {}
    for name, arguments in commands.items():
        cost = results[name] = cost_of(*ZSL, *arguments, *common)
        print(f"{n_class:,} classes, {name}: {cost.seconds:.0f} s, {cost.gibibytes:.2f} GiB", file=sys.stderr)
    return results


def table(folder: Path, plot: Path, classes: Sequence[int] = CLASSES) -> Table:
    results = []
    for n_class in classes:
        with tempfile.TemporaryDirectory(dir=folder) as own:
            results.append(costs(Path(own), n_class))
    yield ["command", *(f"{each * PHOTOS_PER_CLASS:,} photos, {each:,} classes" for each in classes)]
    for name in results[0]:
        yield [f"`{name}`", *(f"{each[name].seconds:.0f} s, {each[name].gibibytes:.1f} GiB" for each in results)]
    scores = [json.loads(each["train"].output)["zero_shot"]["accuracy"] for each in results]
    yield ["zero-shot accuracy of `train`", *(f"{each:.1%}" for each in scores)]
    draw(classes, results, plot)


def draw(classes: Sequence[int], results: list[dict[str, Cost]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure, photos = Figure(figsize=(9, 3.5), layout="constrained"), [each * PHOTOS_PER_CLASS for each in classes]
    time, memory = figure.subplots(1, 2)
    for name in results[0]:
        time.plot(photos, [each[name].seconds for each in results], marker="o", label=name)
        memory.plot(photos, [each[name].gibibytes for each in results], marker="o")
    last = results[-1]["train"].seconds
    time.plot(photos[-2:], [last * photos[-2] / photos[-1], last], ":", color="grey", label="in proportion to size")
    memory.axhline(LIMIT, linestyle=":", color="grey")
    time.set(yscale="log", ylabel="Seconds")
    memory.set(ylim=(0, None), ylabel="Peak memory, GiB")
    for axes in (time, memory):
        axes.set(xscale="log", xlabel="Photos\nClasses")
        axes.set_xticks(photos, [f"{n_photo:,}\n{n_class:,}" for n_photo, n_class in zip(photos, classes, strict=True)])
        axes.spines[["top", "right"]].set_visible(False)
    time.legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
