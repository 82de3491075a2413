"""Long work, one at a time and in the background, whose progress any page can follow."""

import logging
import threading
import traceback
import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from features.errors import ZslError
from flows.web.messages import Job, Publication
from zsl.labelling.desk import Conflict
from zsl.training.relearning import Tell

log = logging.getLogger("zsl")

Result = TypeVar("Result")
BACKGROUND = "zsl-background"  # the threads' name


def in_background(work: Callable[[], Result]) -> Future[Result]:
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    # A request's threads are daemons by default, and a daemon that is inside torch at the exit aborts the process.
    threading.Thread(target=run, name=BACKGROUND, daemon=False).start()
    return future


def reason_of(error: Exception) -> str:
    """What to tell a user of an error, on the page and in the terminal alike."""
    if isinstance(error, ZslError):
        return error.with_flags()
    if isinstance(error, OSError):
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return f"{problem}. Check the path, its rights and the free space."
    if isinstance(error, MemoryError):
        return "The memory ran out. Close other programs, and try again."
    return f"This is a fault in zsl: {type(error).__name__}: {error}"


class Jobs:
    def __init__(self) -> None:
        self.last: Job | None = None
        self.recent = deque[Job](maxlen=20)  # A page may ask for its own after someone else's has begun.
        self._running = threading.Lock()

    def start(
        self, title: str, work: Callable[[Tell], Publication | None], may_queue: bool = False
    ) -> Future[Publication | None]:
        if not self._running.acquire(may_queue):
            raise Conflict("Other work is under way. Try again when it has finished.")
        self.last = job = Job(number=self.last.number + 1 if self.last else 1, id=uuid.uuid4().hex, title=title)
        self.recent.append(job)

        def tell(step: str, share: float) -> None:
            job.step, job.share = step, share

        def run() -> Publication | None:
            try:
                job.result = work(tell)
            except Exception as error:
                job.problem = reason_of(error)
                is_fault = not isinstance(error, ZslError | OSError | MemoryError)
                log.warning("%s failed. %s", title, job.problem)
                for line in traceback.format_exc().splitlines() if is_fault else ():
                    log.info("%s", line)
                raise
            finally:
                job.is_done = True
                self._running.release()
            return job.result

        return in_background(run)
