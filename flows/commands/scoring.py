"""The commands that score runs."""

from itertools import islice
from typing import Annotated, Any

import typer

import zsl
from flows import display
from flows.command import Result, command, load_model
from flows.display import say, show_table
from zsl.options import EvaluateOptions, RunOptions, ScoringOptions, SmallOptions
from zsl.report.figures import evaluation_rows, percent

MAX_ROWS_SHOWN, MAX_CLASSES_SHOWN = 5, 12

RunId = Annotated[str, typer.Argument(help="A run's id, from `zsl runs`.")]
Labelled = Annotated[str | None, typer.Argument(help="Labelled photos, in any form that `train` takes.")]


def _show_scores(result: Result) -> None:
    if result.keys() == {"run_id", "small", "notes"}:
        return say(*result["notes"])
    if "run_dir" in result:
        _show_classes(result)
        return display.scores(result)
    say(f"{result['n_photos']} photos of {len(result['per_class'])} classes", "")
    show_table(["figure", "value", "95% interval"], (row[:3] for row in evaluation_rows(result)))
    say("")
    _show_classes(result)
    if confusions := result["confusions"][:MAX_ROWS_SHOWN]:
        show_table(
            ["class", "taken for", "share", "such as"],
            ([row["label"], row["predicted"], percent(row["share"]), row["ids"][0]] for row in confusions),
        )
    say("", *result["notes"], f"Report: {result['report']}")


def _show_classes(result: Result) -> None:
    """The weakest classes, and the confusion matrix if it fits a terminal."""
    if not (rows := result["per_class"]):
        return
    cells = ([row["class_name"], row["n_tested"], percent(row["recall"]), percent(row["precision"])] for row in rows)
    show_table(["class", "photos", "recall", "precision"], islice(cells, MAX_CLASSES_SHOWN))
    matrix = result["confusion_matrix"]
    names = sorted({*matrix, *(answer for row in matrix.values() for answer in row)})
    if len(names) > MAX_CLASSES_SHOWN:
        return say("The report and --json have every class, and the confusion matrix.", "")
    say("")
    show_table(
        ["true class, and its answers", *map(str, range(1, len(names) + 1))],
        (
            [f"{at}. {name}", *(matrix.get(name, {}).get(each, "") for each in names)]
            for at, name in enumerate(names, 1)
        ),
    )
    say("")


def _show_comparison(result: Result) -> None:
    say(f"On {result['n_photos']} {result['photos']}, of {result['n_classes']} classes:", "")
    rows = [{"class_name": "all classes", "accuracy": result["accuracy"]}, *result["changes"]]
    show_table(["", *result["runs"]], ([row["class_name"], *map(percent, row["accuracy"])] for row in rows))
    verdict = f"The second run differs by {100 * result['difference']:+.1f} points"
    if result["interval"]:
        low, high = result["interval"]
        meaning = "It is better" if low > 0 else "It is worse" if high < 0 else "That is no clear difference"
        verdict += f" (95% interval {100 * low:+.1f} to {100 * high:+.1f}). {meaning}"
    say("", f"{verdict}.")
    if result["n_left_out"]:
        say(f"Left out: {result['n_left_out']} photos that one of the runs cannot be scored on.")


@command(ScoringOptions, EvaluateOptions, SmallOptions, RunOptions, show=_show_scores)
def evaluate(data: Labelled = None, **options: Any) -> Result:
    """Measure the model on the labelled photos in DATA or, without DATA, on the photos that it was given."""
    return load_model(options).evaluate(data, **options)


@command(ScoringOptions, show=_show_comparison)
def compare(first: RunId, second: RunId, data: Labelled = None, **options: Any) -> Result:
    """Set two runs side by side on the same photos: DATA, or those that neither was trained on."""
    return zsl.compare(first, second, data, **options)
