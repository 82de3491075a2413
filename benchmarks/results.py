"""Rewrites the tables of docs/evidence/cub.md: `make results DATA=…`. It scores test splits; choose nothing by it.

The last two tables extract features of their own, and are left as they stand if DATA is a feature table.
"""

import argparse
import re
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import numpy as np

import zsl
from benchmarks import behaviour, validate
from zsl.data.readers import open_source
from zsl.options import TrainOptions
from zsl.registry import ENCODERS, HEADS
from zsl.storage.workspace import Workspace

PAGE = Path(__file__).parents[1] / "docs/evidence/cub.md"
BASELINES = ("weighted", "kernel", "eszsl", "linear")
RESNET = "timm/resnet50.a1_in1k"
N_RANDOM_SPLITS, PHOTOS_PER_CLASS = 3, 10

Table = Iterator[list[str]]


def percent(*shares: float) -> list[str]:
    return [f"{100 * share:.1f}" for share in shares]


@cache
def trained(options: TrainOptions) -> tuple[zsl.Model, float]:
    """The model, and the seconds of processor time that `zsl train` takes once the features are stored."""
    zsl.extract(options.data, workspace=options.workspace, precision=options.precision)
    started = time.process_time()
    return zsl.train(**asdict(options)), time.process_time() - started


def proposed(options: TrainOptions) -> Table:
    yield ["encoder", "zero-shot", "unseen", "seen", "harmonic mean", "AUSUC", "ECE", "training, CPU seconds"]
    for encoder in ENCODERS:
        model, seconds = trained(replace(options, encoder=encoder))
        yield [f"`{encoder}`", *_figures(model.metrics), f"{seconds:.0f}"]
    batch = trained(options)[0].evaluate(transductive=True, episodes=2)["transductive"]
    yield ["`weighted`, `--transductive` (also uses the unlabelled test photos)", *_figures(batch), ""]


def _figures(result: dict) -> list[str]:
    zero_shot, generalized = result["zero_shot"], result["generalized"]
    shares = percent(zero_shot["accuracy"], *(generalized[key] for key in ("unseen", "seen", "harmonic")))
    return [*shares, f"{generalized['ausuc']:.3f}", f"{zero_shot['calibration_error']:.3f}"]


def splits(options: TrainOptions) -> Table:
    yield ["zero-shot / harmonic mean", *(f"`{encoder}`" for encoder in BASELINES)]
    names = [each["class_name"] for each in zsl.check(options.data, attributes=options.attributes)["classes"]]
    files = [Workspace(options.workspace).path / f"random-{seed}.txt" for seed in range(N_RANDOM_SPLITS)]
    for seed, file in enumerate(files):
        file.write_text("\n".join(np.random.default_rng(seed).permutation(names)[:50]))
    rows = {
        "standard split": [replace(options, split="standard")],
        f"mean of {N_RANDOM_SPLITS} random splits, 50 unseen classes": [replace(options, split=file) for file in files],
    }
    for name, variants in rows.items():
        cells = []
        for encoder in BASELINES:
            results = [trained(replace(each, encoder=encoder))[0].metrics for each in variants]
            pairs = [(each["zero_shot"]["accuracy"], each["generalized"]["harmonic"]) for each in results]
            cells.append(" / ".join(percent(*np.mean(pairs, axis=0))))
        yield [name, *cells]


def heads(options: TrainOptions) -> Table:
    tasks = [(5, 1, 0), (5, 5, 0), (50, 1, 0), (50, 5, 0), (5, 5, 0.3), (5, 5, 0.5)]
    yield ["head", *(f"{way}-way {shot}-shot" + f", {noise:.0%} noise" * (noise > 0) for way, shot, noise in tasks)]
    model = trained(replace(options, split="few-shot"))[0]
    for head in HEADS:
        rows = [
            model.evaluate(head=head, way=way, shot=shot, noise=noise, query=5, episodes=1000 if way == 5 else 100)
            for way, shot, noise in tasks
        ]
        yield [
            f"`{head}`",
            *("{} ± {}".format(*percent(r["few_shot"][0]["accuracy"], r["few_shot"][0]["ci95"])) for r in rows),
        ]


def conditions(options: TrainOptions) -> Table:
    yield ["zero-shot", *(f"`{encoder}`" for encoder in BASELINES), "`weighted` against `kernel`, 20 folds"]
    seen = validate.seen_classes(options)
    rows = {"20 seen classes": (seen, 20), "30 binary attributes": (validate.with_binary_attributes(seen, 30), None)}
    for name, (examples, n_taught) in rows.items():
        gain = validate.difference(*(validate.accuracies(examples, each, n_taught=n_taught) for each in BASELINES[:2]))
        yield [name, *percent(*(validate.accuracies(examples, each, 4, n_taught).mean() for each in BASELINES)), gain]


def features(options: TrainOptions) -> Table:
    """On a sample of the seen classes' photos, since each row is an extraction."""
    yield ["zero-shot", *(f"`{encoder}`" for encoder in BASELINES), "`weighted` against the default, 20 folds"]
    sample = validate.sample_of_seen_photos(options, PHOTOS_PER_CLASS)
    rows = {
        "the default": sample,
        "`--quality best`": replace(sample, quality="best"),
        f"`--backbone {RESNET}`": replace(sample, backbone=RESNET),
    }
    default = validate.accuracies(validate.seen_classes(sample), "weighted")
    for name, variant in rows.items():
        seen = validate.seen_classes(variant)
        gain = validate.difference(validate.accuracies(seen, "weighted"), default) if variant is not sample else ""
        yield [name, *percent(*(validate.accuracies(seen, each, 4).mean() for each in BASELINES)), gain]


TABLES = {
    "proposed": proposed,
    "splits": splits,
    "heads": heads,
    "batches": lambda options: behaviour.batches(trained(options)[0]),
    "unknown": lambda options: behaviour.out_of_catalogue(trained(options)[0]),
    "parts": lambda options: validate.ablations(validate.seen_classes(options)),
    "conditions": conditions,
    "features": features,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--attributes")
    parser.add_argument("--workspace", default="workspace/results")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    arguments = vars(parser.parse_args())
    for name in arguments["only"]:
        if name == "features" and not open_source(arguments["data"]).photos:
            continue
        header, *rows = TABLES[name](TrainOptions.pick(arguments | {"split": "proposed", "vlm": "none"}))
        table = "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])
        before, marker, after = PAGE.read_text().partition(f"<!-- table: {name} -->\n")
        PAGE.write_text(before + marker + table + re.sub(r"\A(\|.*\n)*", "", after))
        print(table, flush=True)


if __name__ == "__main__":
    main()
