"""Results as a person reads them in a terminal. Users' text is never taken for markup."""

import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from zsl.report.acceptance import acceptance_note
from zsl.report.figures import EVIDENCE_HEADER, evidence_rows, figure_rows, grouping_note, headline_line, percent

Result = dict[str, Any]

HAND_OFFS = ("events", "report", "sort", "camtrap_dp")
MAX_COLUMNS_SHOWN = 40
MAX_TEXT_SHOWN = 80  # characters


def printable(text: str) -> str:
    """Spell out control characters, with which a name could steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def program(name: str) -> str:
    """Return what to type for one of the environment's programs, also when the environment is not activated."""
    beside_python = Path(sys.executable).with_name(name)
    return str(beside_python) if beside_python.exists() and shutil.which(name) != str(beside_python) else name


def command_line(name: str, *arguments: str) -> str:
    return shlex.join([program(name), *arguments])


def say(*lines: str) -> None:
    print(printable("\n".join(lines)), flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


def scores(result: Result) -> None:
    if rows := figure_rows(result):
        show_table(["figure", "value", "95% interval"], ((r.name, r.value, r.interval) for r in rows))
    if evidence := evidence_rows(result):
        say("")
        show_table(EVIDENCE_HEADER, evidence)
    folder = Path(result["run_dir"])
    say("", *result["notes"], acceptance_note(result["accept"]))
    say(f"Prototypes: {folder / 'prototypes.parquet'}", f"Report:     {folder / 'report.html'}")


def demo(result: Result) -> None:
    scores(result)
    say("", "Try next, on a class that the model has seen no photo of:", f"  {result['next']}")


def check(result: Result) -> None:
    classes, columns = result["classes"], result["columns"]
    rows = [(c["class_name"], c["n_photos"], c["role"], _start_of(c["texts"])) for c in classes]
    width = 4 if any(c["texts"] for c in classes) else 3
    show_table(["class", "photos", "role", "the text model reads"][:width], (row[:width] for row in rows))
    attributes = [column for column in columns if column["kind"] not in ("text", "ignored")]
    shown = attributes[:MAX_COLUMNS_SHOWN] + columns[len(attributes) :][:MAX_COLUMNS_SHOWN]
    if columns:
        say("")
        show_table(
            ["column", "role", "values", "unknown", "why"],
            ((c["name"], c["role"], c["values"], c["n_unknown"], c["reason"]) for c in shown),
        )
        more = f"… and {len(columns) - len(shown)} more; --json lists them all. " if len(columns) > len(shown) else ""
        say(f"{more}To change a role: --column NAME=ROLE")
    say(
        "",
        f"{result['n_photos']} photos, {result['n_seen']} seen and {result['n_unseen']} unseen classes, "
        f"{len(attributes)} attribute columns.",
        *([f"The labels come from {result['labels_from']}."] if result["labels_from"] else []),
        *([grouping_note(result["groups"])] if result["n_photos"] else []),
        *(f"Warning: {warning}" for warning in result["warnings"]),
        "Ready to train.",
    )


def _start_of(texts: list[str]) -> str:
    whole = " | ".join(texts)
    return whole[:MAX_TEXT_SHOWN] + "…" * (len(whole) > MAX_TEXT_SHOWN)


def extraction(result: Result) -> None:
    say(
        f"{result['extracted']} extracted, {result['reused']} reused, {result['skipped']} skipped.",
        f"Store: {result['store']}" if result["store"] else "This DATA holds features already.",
        *([f"The vision-language model's store: {result['vlm_store']}"] if result["vlm_store"] else []),
    )


def written(result: Result) -> None:
    say(f"Wrote {result.get('output') or result['report']}")


def predictions(result: Result) -> None:
    if files := [result[name] for name in ("output", *HAND_OFFS) if name in result]:
        return say(*(f"Wrote {file}" for file in files))
    for row in result["predictions"]:
        if row["rank"] == 1:
            say(
                row["id"]
                + f", box {row.get('box')}" * (row.get("box") is not None)
                + (", checked" if row.get("checked") else ", accepted" * row.get("accepted", False))
            )
        nearest = f" (nearest: {row['nearest_class']})" if row.get("nearest_class") else ""
        level = f" ({row['level']})" if row.get("level", "class") != "class" and not nearest else ""
        say(f"  {'' if nearest else percent(row['probability']):>6}  {row['class_name']}{nearest}{level}")
        if row.get("explanation"):
            say(*(f"{'':12}{reason}" for reason in row["explanation"].split("\n")))


def prototypes(result: Result) -> None:
    rows = result["prototypes"]
    if not rows:
        return say("No class matches.")
    order = [name for name in ("distance", "fit") if name in rows[0]]
    show_table(
        ["class", "source", "photos", *order],
        ((r["class_name"], r["source"], r["n_photos"], *(f"{r[name]:.2f}" for name in order)) for r in rows),
    )


def reproduced(result: Result) -> None:
    def row(each: Result) -> list[object]:
        task = f"{each['n_way']}-way {each['n_shot']}-shot"
        ours = f"{percent(each['accuracy'])} ± {percent(each['ci95'])}"
        return [each["head"], task, f"{each.get('noise', 0):.0%}", ours, percent(each.get("paper"))]

    show_table(["head", "task", "noise", "ours", "paper"], map(row, result["few_shot"]))
    say(*result.get("notes", []))


def runs(result: Result) -> None:
    if not result["runs"]:
        return say("There is no run yet. Train one with `zsl train`.")

    def row(run: Result) -> list[object]:
        state = "published" if run["published"] else f"held back: {run['held_back']}" if run["held_back"] else ""
        return [run["run_id"], headline_line(run["headline"]), (run["headline"] or {}).get("source", ""), state]

    show_table(["run", "accuracy on new photos", "measured on", ""], map(row, result["runs"]))


def promoted(result: Result) -> None:
    say(f"Published run {result['run_id']}.")


def pruned(result: Result) -> None:
    say(f"Deleted {len(result['deleted'])} runs.")


def serving(result: Result) -> None:
    say(f"Prefect's UI: {result['ui']}", "Start a run with:", f"  {result['command']}", "Stop with Ctrl-C.")
