"""Test the three findings of Snell et al. on Omniglot, at a small budget. Prints a table and draws a plot.

python benchmarks/papers_findings.py OMNIGLOT --workspace DIR --plot docs/pictures/findings.png
"""

import argparse
import logging
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from zsl.distances import cosine
from zsl.few_shot.training_loop import Learner, Schedule
from zsl.heads.prototype import PrototypeHead
from zsl.papers import omniglot
from zsl.papers.conv4 import Conv4
from zsl.papers.options import ReproduceOptions
from zsl.papers.trials import Part, Recipe, Row, Shape, data_folder, score, train_on_classes
from zsl.prototypes import Distance, squared_euclidean

DISTANCES: dict[str, Distance] = {
    "euclidean": squared_euclidean,
    "cosine": cosine,
    "cosine-x10": lambda queries, prototypes: 10 * cosine(queries, prototypes),
}
# A model's distance, training episode, and episodes per step. Every step has 120 drawings, so all cost the same.
MODELS = {
    "Euclidean, 20-way 1-shot": ("euclidean", Shape(20, 1, 5), 1),
    "cosine, 20-way 1-shot": ("cosine", Shape(20, 1, 5), 1),
    "cosine × 10, 20-way 1-shot": ("cosine-x10", Shape(20, 1, 5), 1),
    "Euclidean, 5-way 1-shot": ("euclidean", Shape(5, 1, 5), 4),
    "Euclidean, 20-way 5-shot": ("euclidean", Shape(20, 5, 1), 1),
}
PANELS = {"Distance": (0, 1, 2), "Ways in training": (0, 3), "Shots in training": (0, 4)}


def learner_with(distance: Distance) -> Learner:
    return Learner(Conv4(1), PrototypeHead(64, distance))


def measure(options: ReproduceOptions, steps: int) -> dict[str, list[Row]]:
    folder = data_folder(options, omniglot.SPLITS)
    training, validation, test = (omniglot.read_part(folder, name) for name in ("train", "val", "test"))
    # Only the first and the last weights compete, and a few classes can tell those apart.
    few = validation.labels < 40
    validation = Part(validation.source, validation.inputs[few], validation.labels[few])
    schedule, results = Schedule(steps=steps, learning_rate=3e-3, check_every=steps), {}
    for name, (distance, shape, per_step) in MODELS.items():
        recipe = Recipe(distance, shape, schedule, episodes_per_step=per_step)
        build = partial(learner_with, DISTANCES[distance])
        learner, budget = train_on_classes(build, recipe, training, validation, Shape(20, 1, 5), options)
        results[name] = [row | budget for row in score(learner, recipe, test, omniglot.SHAPES, options)]
    return results


def draw(results: dict[str, list[Row]], path: Path) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    names = list(results)
    for axes, (title, models) in zip(figure.subplots(1, len(PANELS), sharey=True), PANELS.items(), strict=True):
        for place, model in enumerate(models):
            rows, width = results[names[model]], 0.8 / len(models)
            bars = axes.bar(
                [column + width * (place + 0.5) - 0.4 for column in range(len(rows))],
                [100 * (1 - row["accuracy"]) for row in rows],
                width,
                yerr=[100 * row["ci95"] for row in rows],
                color=f"C{model}",
                label=names[model],
            )
            axes.bar_label(bars, fmt="%.1f", fontsize=8)
        axes.set_xticks(range(len(rows)), [f"{row['n_way']}-way\n{row['n_shot']}-shot" for row in rows])
        axes.set(title=title, xlabel="Test episodes", ymargin=0.4)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(
            title="Trained with", frameon=False, fontsize=8, title_fontsize=8, loc="upper left", alignment="left"
        )
    figure.axes[0].set_ylabel("Omniglot test error, % (lower is better)")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--workspace")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path, default=Path("findings.png"))
    given = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    options = ReproduceOptions(dataset="omniglot", data=given.data, workspace=given.workspace, seed=given.seed)
    results = measure(options, given.steps)
    print("| trained with |", *(f"{n_way}-way {n_shot}-shot |" for n_way, n_shot, _ in omniglot.SHAPES), "CPU s |")
    print("| --- " * (2 + len(omniglot.SHAPES)) + "|")
    for name, rows in results.items():
        cells = (f"{100 * row['accuracy']:.1f} ± {100 * row['ci95']:.1f} |" for row in rows)
        print(f"| {name} |", *cells, f"{rows[0]['cpu_seconds']:.0f} |")
    draw(results, given.plot)


if __name__ == "__main__":
    main()
