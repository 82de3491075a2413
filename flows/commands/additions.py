"""The commands of the log of labels."""

from pathlib import Path
from typing import Annotated, Any

import typer

import zsl
from flows.command import Result, command, load_model
from flows.display import say, show_table
from zsl.names import listing
from zsl.options import AddOptions, DeviceOptions, RunOptions
from zsl.report.acceptance import acceptance_note
from zsl.report.figures import headline_line, sample_notes
from zsl.report.unlabelled import unlabelled_notes
from zsl.storage.figures import Figures


def _show(result: Result) -> None:
    if not result["additions"]:
        return say("Nothing has been added. `zsl add` takes classes, photos and decisions.")
    show_table(
        ["id", "state", "rows", "photos", "decisions", "classes", "from"],
        (
            [
                *(each[key] for key in ("id", "state", "n_rows", "n_photos", "n_decisions")),
                listing(each["classes"], 3),
                each["given"] or "",
            ]
            for each in result["additions"]
        ),
    )
    say("", "To take one back: zsl add --undo ID")


@command(show=_show)
def additions(**options: Any) -> Result:
    """List what `zsl add` and `zsl rename` were given."""
    return {"additions": zsl.additions(**options)}


def _show_published(result: Result) -> None:
    lines = [f"rows or photos of {listing(result['added'])}"] * bool(result["added"])
    lines += [f"decisions on {result['n_decisions']} photos"] * bool(result["n_decisions"])
    say(f"Published run {result['run_id']}. Added so far:", *(f"  {line}" for line in lines or ["nothing"]))
    say(f"Accuracy on new photos: {headline_line(result['headline'])}.")
    if earlier := result["earlier_audit"]:
        say(f"Run {earlier['run_id']}, which drew the audit's sample: {headline_line(earlier)}.")
    say(*result["sample_notes"], acceptance_note(result["accept"]))


def _published(model: zsl.Model) -> Result:
    from zsl.stages.promote import added_so_far

    notes = sample_notes(Figures.of(model._run)) + unlabelled_notes(model._run.record)
    return model.metrics | added_so_far(model._run) | {"sample_notes": notes}


@command(AddOptions, RunOptions, show=_show_published)
def add(**options: Any) -> Result:
    """Give the model classes, photos or decisions, or take an addition back. This makes a new run."""
    return _published(load_model(options).add(**options))


@command(DeviceOptions, RunOptions, show=lambda result: say(f"Published run {result['run_id']}."))
def rename(
    old: Annotated[str, typer.Argument(help="A class's name.")],
    new: Annotated[str, typer.Argument(help="Its new name, or the class to merge it into.")],
    **options: Any,
) -> Result:
    """Rename a class, or merge it into another. This makes a new run."""
    return _published(load_model(options).rename(old, new, **options))


def _show_labels(result: Result) -> None:
    if "output" in result:
        return say(f"Wrote {result['rows']} labels to {result['output']}")
    titles = ["id", *["box"] * any(row["box"] is not None for row in result["labels"]), "label", "origin"]
    show_table(titles, (["" if row[title] is None else row[title] for title in titles] for row in result["labels"]))


@command(RunOptions, show=_show_labels)
def labels(
    output: Annotated[Path | None, typer.Option(help="Write the rows to this .csv or .parquet file.")] = None,
    **options: Any,
) -> Result:
    """List every photo's present label. `zsl train` takes the table as DATA."""
    model = load_model(options)
    table = model.labels(output=output)
    return {"run_id": model.run_id} | (
        {"output": str(output), "rows": len(table)} if output else {"labels": table.to_pylist()}
    )
