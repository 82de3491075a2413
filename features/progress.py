"""Progress bars, which show the rate and the time left of a long wait; in a log file, only now and then."""

import sys
from typing import Any

from tqdm import tqdm


def _timing() -> dict[str, float]:
    return {"mininterval": 0.5 if sys.stderr.isatty() else 20, "smoothing": 0.1, "delay": 1}


def progress_bar(total: int, action: str = "Extracting", unit: str = "photos") -> tqdm:
    return tqdm(total=total, desc=action, unit=f" {unit}", **_timing())


class DownloadBar(tqdm):
    """The hub's own bar shows nothing outside a terminal."""

    def __init__(self, *arguments: Any, name: str | None = None, **options: Any) -> None:
        super().__init__(*arguments, **options | _timing() | {"disable": False})
