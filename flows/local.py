"""Running the training flow from the command line, with a temporary server unless one is set."""

import os
import tempfile
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from flows import services, settings
from flows.options import TrainFlowOptions
from zsl.stages.check import checked


def run_training_flow(options: dict[str, Any], given: Collection[str] = ()) -> dict[str, Any]:
    options = asdict(checked(TrainFlowOptions(**options), given))  # sooner than a server starts
    with ExitStack() as stack:
        server = None
        if not (api_url := settings.use_own_server()):
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="zsl-")))
            # Nobody sees this server's history, so it needs no background services.
            flags = ["--no-ui", "--no-services"]
            server = stack.enter_context(services.private_server(home, services.free_port(), *flags))
        # zsl prints its own progress and errors.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        settings.import_prefect()

        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        from flows.liveness import create_automations
        from flows.pipeline import train

        if server:
            server.wait_until_it_answers()
        if api_url:
            services.check_own_server(api_url)
            create_automations()
        # What is still queued for the server must get there before it stops.
        stack.callback(EventsWorker.drain_all)
        stack.callback(APILogWorker.drain_all)
        return train(**options)
