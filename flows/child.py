"""`python -m flows.child ARGS` is `prefect ARGS` that ends when its parent does, even by a kill."""

import os
import runpy
import signal
import threading

PARENT_PIPE = 0  # The parent holds the other end of standard input, and never writes to it.


def _end_with_parent() -> None:
    os.read(PARENT_PIPE, 1)
    os.killpg(0, signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    runpy.run_module("prefect", run_name="__main__")
