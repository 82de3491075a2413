"""`zsl inbox`: one pass of what `zsl serve --inbox` does on a schedule."""

from typing import Annotated, Any

import typer

import zsl
from flows.command import Result, command
from flows.display import say
from zsl.options.using import INBOX_HELP, InboxOptions


def _show(result: Result) -> None:
    say(
        f"{result['n_photos']} photos in {result['inbox']}: {result['extracted']} extracted, "
        f"{result['classified']} classified with run {result['run_id']}, {result['skipped']} skipped.",
        *([f"{result['n_photos'] - result['n_accepted']} still need a person."] if "n_accepted" in result else []),
        f"Predictions: {result['predictions']}",
        *["The model can learn from these photos: run `zsl train`."] * result["worth_training"],
    )


@command(InboxOptions, show=_show)
def inbox(inbox: Annotated[str | None, typer.Argument(help=INBOX_HELP)] = None, **options: Any) -> Result:
    """Classify a folder's new and changed photos once, for the workspace's predictions and the review."""
    return zsl.inbox(inbox, **options)
