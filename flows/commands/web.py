"""`zsl web`."""

from collections.abc import Iterator
from typing import Any

from flows.command import Result, command
from flows.display import say
from flows.web.options import WebOptions


def _show(result: Result) -> None:
    say(f"Open {result['url']}", "Stop with Ctrl-C.")


@command(WebOptions, show=_show)
def web(**options: Any) -> Iterator[Result]:
    """Serve a page to classify, review and browse photos with the published run, until Ctrl-C."""
    from flows.web.server import serving

    return serving(WebOptions(**options))
