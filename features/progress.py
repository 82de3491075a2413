"""Progress bars, which show the rate and the time left of a long wait; in a log file, only now and then."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

LONG_WAIT = 32  # photos


def _timing() -> dict[str, float]:
    return {"mininterval": 0.5 if sys.stderr.isatty() else 20, "smoothing": 0.1, "delay": 1}


class Bar(tqdm):
    """`update` counts a finished job. Until then, `report_batch` moves the bar within that job."""

    n_ahead = n_pictures = 0
    files_per_picture = 1.0  # The bar counts files, and a model may see several crops of one file.

    def update(self, n: float | None = 1) -> bool | None:
        n, self.n_ahead, self.n_pictures = (n or 0) - self.n_ahead, 0, 0
        return super().update(n)

    def run_ahead(self, n_picture: int) -> None:
        self.n_pictures += n_picture
        step = int(self.n_pictures * self.files_per_picture) - self.n_ahead
        self.n_ahead += step
        super().update(step)


_open_bar = ContextVar[Bar | None]("open_bar", default=None)


@contextmanager
def progress_bar(total: int, action: str = "Extracting", unit: str = "photos") -> Iterator[Bar]:
    """The bar of a long wait shows at once, since the models take seconds to load."""
    timing = _timing() | ({"delay": 0} if total >= LONG_WAIT else {})
    with Bar(total=total, desc=action, unit=f" {unit}", **timing) as bar:
        token = _open_bar.set(bar)
        try:
            yield bar
        finally:
            _open_bar.reset(token)


def report_batch(n_photo: int) -> None:
    if (bar := _open_bar.get()) is not None:
        bar.run_ahead(n_photo)


class DownloadBar(tqdm):
    """The hub's own bar shows nothing outside a terminal."""

    def __init__(self, *arguments: Any, name: str | None = None, **options: Any) -> None:
        super().__init__(*arguments, **options | _timing() | {"disable": False})
