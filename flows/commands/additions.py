"""`zsl additions`."""

from typing import Any

import zsl
from flows.command import Result, command
from flows.display import say, show_table
from zsl.names import listing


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
    """List what `zsl add` was given."""
    return {"additions": zsl.additions(**options)}
