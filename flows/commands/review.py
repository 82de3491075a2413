"""`zsl review` and `zsl find`."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from flows.command import Result, command, load_model
from flows.display import say, show_table
from zsl.options import RunOptions
from zsl.options.using import (
    ACCEPTED,
    AUDIT,
    CLASS_HELP,
    DUPLICATE,
    LABEL,
    NO_BOX,
    TEXT_HELP,
    UNCERTAIN,
    UNKNOWN,
    FindOptions,
    ReviewOptions,
)
from zsl.report.figures import percent

ROWS_SHOWN = 10  # of each reason
TITLES = {
    UNKNOWN: "Photos of none of the classes",
    LABEL: "Doubtful labels",
    UNCERTAIN: "Inbox photos",
    DUPLICATE: "Near-duplicates",
    NO_BOX: "Frames of events without a box",
    AUDIT: "A random sample of the inbox, to be answered in this order",
    ACCEPTED: "Accepted, so that they need no person",
}


def _show_review(result: Result) -> None:
    rows = [row for row in result.get("photos", []) if _needs_a_look(row)]
    for reason, count in result["counts"].items():
        say(f"{TITLES[reason]}: {count}")
        if shown := [row for row in rows if _part(row) == reason != ACCEPTED][:ROWS_SHOWN]:
            show_table(["id", "label", "suggested", ""], map(_cells, shown))
            say("")
    if "output" in result:
        say(f"Wrote {result['output']}. Correct its column label, keep the rows that you checked, and give it to")
        say("`zsl add --labels`.")
    else:
        say("--output FILE writes every row. `zsl web` shows them with their photos.")


def _part(row: Result) -> str:
    return ACCEPTED if row.get("accepted") and row["reason"] != AUDIT else row["reason"]


def _needs_a_look(row: Result) -> bool:
    return row["reason"] != LABEL or row["label"] != row["suggested"]


def _cells(row: Result) -> list[str]:
    id = row["id"] if row["box"] is None else f"{row['id']}, box {row['box']}"
    if row["alike"] or row["reason"] == NO_BOX:
        return [id, "", row["suggested"] or "", f"group {row['alike']}" if row["alike"] else ""]
    why = f"repeats {row['duplicate_of']}" if row["duplicate_of"] else percent(row["probability"])
    return [id, row["label"] or "", row["suggested"], why]


def _show_found(result: Result) -> None:
    rows = ((f"{row['score']:.3f}", row["id"], row["origin"], row["label"] or "") for row in result["photos"])
    show_table(["score", "id", "origin", "label"], rows)


@command(ReviewOptions, RunOptions, show=_show_review)
def review(
    output: Annotated[Path | None, typer.Option(help="Write the rows to this .csv or .parquet file.")] = None,
    **options: Any,
) -> Result:
    """Rank what a person should look at: doubtful labels, the inbox's most instructive photos, near-duplicates."""
    model = load_model(options)
    rows = model.review(output=output, **options).to_pylist()
    counts = Counter(_part(row) for row in rows if _needs_a_look(row))
    always = [AUDIT] if options["reason"] == AUDIT else [UNKNOWN, LABEL, UNCERTAIN, DUPLICATE]
    listed = {"output": str(output), "rows": len(rows)} if output else {"photos": rows}
    return {
        "run_id": model.run_id,
        "counts": {each: counts[each] for each in TITLES if counts[each] or each in always},
        **listed,
    }


@command(FindOptions, RunOptions, show=_show_found)
def find(
    text: Annotated[str | None, typer.Argument(help=TEXT_HELP)] = None,
    class_: Annotated[str | None, typer.Option("--class", help=CLASS_HELP)] = None,
    **options: Any,
) -> Result:
    """Rank the stored photos by a text, a photo or a class."""
    model = load_model(options)
    return {"run_id": model.run_id, "photos": model.find(text, class_=class_, **options).to_pylist()}
