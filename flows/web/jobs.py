"""Long work, one at a time and in the background, whose progress any page can follow."""

import logging
import threading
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

    threading.Thread(target=run, name=BACKGROUND).start()
    return future


class Jobs:
    def __init__(self) -> None:
        self.last: Job | None = None
        self._running = threading.Lock()

    def start(
        self, title: str, work: Callable[[Tell], Publication | None], may_queue: bool = False
    ) -> Future[Publication | None]:
        if not self._running.acquire(may_queue):
            raise Conflict("Other work is under way. Try again when it has finished.")
        self.last = job = Job(number=self.last.number + 1 if self.last else 1, title=title)

        def tell(step: str, share: float) -> None:
            job.step, job.share = step, share

        def run() -> Publication | None:
            try:
                job.result = work(tell)
            except ZslError as error:
                job.problem = error.with_flags()
                raise
            except Exception:
                job.problem = "zsl could not do that. Its terminal says why."
                log.exception("%s failed.", title)
                raise
            finally:
                job.is_done = True
                self._running.release()
            return job.result

        return in_background(run)
