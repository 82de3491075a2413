"""Which reviewer is being asked about which subjects, so that two people get different ones."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

SECONDS_HELD = 30  # An open page renews its hold every few seconds.


class Holds:
    """They are a courtesy and no lock: a decision on a held subject is kept like any other."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[float, set[str]]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def dealing(self, reviewer: str | None) -> Iterator[tuple[set[str], set[str]]]:
        """Yields the keys that others hold, and a set for those that this reviewer holds from now on."""
        if not reviewer:
            yield set(), set()
            return
        with self._lock:
            now, own = time.monotonic(), set[str]()
            self._held = {name: each for name, each in self._held.items() if name != reviewer and each[0] > now}
            yield {key for _, keys in self._held.values() for key in keys}, own
            self._held[reviewer] = now + SECONDS_HELD, own

    def renew(self, reviewer: str, keys: Iterable[str]) -> None:
        """No keys end the hold. Others count only after a restart, as a newer screen may have been dealt meanwhile."""
        with self._lock:
            _, dealt = self._held.pop(reviewer, (0, set[str]()))
            if own := set(keys):
                self._held[reviewer] = time.monotonic() + SECONDS_HELD, dealt or own
