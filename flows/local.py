"""Running the training flow from the command line, with a temporary server unless one is set."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from flows import services
from flows.options import TrainFlowOptions
from zsl.stages.check import preview_catalogue


def run_training_flow(options: dict[str, Any]) -> dict[str, Any]:
    preview_catalogue(TrainFlowOptions(**options))  # sooner than a server starts
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="zsl-")))
        server = None
        if not (api_url := os.environ.get("PREFECT_API_URL", "")):
            server = stack.enter_context(services.server(home, services.free_port(), "--no-ui"))
            api_url = server.environment["PREFECT_API_URL"]
        os.environ |= services.prefect_environment(home, api_url)
        # zsl prints its own progress and errors.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")

        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        from flows.pipeline import train

        if server:
            server.wait_until_it_answers()
        services.check_server(api_url)
        # What is still queued for the server must get there before it stops.
        stack.callback(EventsWorker.drain_all)
        stack.callback(APILogWorker.drain_all)
        return train(**options)
