"""`zsl serve`: the server, a worker and the deployments, kept running until a signal."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from features.files import is_locked, locked
from flows import services
from flows.display import command_line
from flows.options import CATALOGUE, ExtractFlowOptions, ServeOptions, TrainFlowOptions, declared
from zsl import ZslError
from zsl.options import EvaluateOptions, Options
from zsl.stages.check import preview_catalogue
from zsl.storage.workspace import Workspace, with_absolute_paths

log = logging.getLogger("zsl")

POOL = "zsl"
MAX_RUNS_AT_ONCE = 3  # Otherwise all the runs that fell due during an outage would start together.
CONFIGURED = (*CATALOGUE, "workspace")
FLOW_OPTIONS: dict[str, type[Options]] = {
    "flows.pipeline.train": TrainFlowOptions,
    "flows.pipeline.extract": ExtractFlowOptions,
    "flows.pipeline.evaluate": EvaluateOptions,
}


def serving(options: ServeOptions) -> Iterator[dict[str, Any]]:
    """Yield the addresses once everything is up, and end on Ctrl-C or SIGTERM."""
    home = Workspace(options.workspace).path / ".prefect"
    _check(options, home)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    with locked(home / "serve.lock"), ExitStack() as stack:
        running = []
        if not (api_url := os.environ.get("PREFECT_API_URL", "")):
            log.info("Starting Prefect's server; its log is in %s", home)
            running.append(stack.enter_context(services.server(home, services.free_port(options.port))))
            running[0].wait_until_it_answers()
            api_url = running[0].environment["PREFECT_API_URL"]
        environment = services.prefect_environment(home, api_url)
        os.environ |= environment
        services.check_server(api_url)
        _deploy(options, home)
        arguments = ["worker", "start", "--pool", POOL, "--type", "process", "--limit", str(MAX_RUNS_AT_ONCE)]
        polling = {"PREFECT_WORKER_QUERY_SECONDS": "3", "PREFECT_WORKER_PREFETCH_SECONDS": "0"}
        running.append(stack.enter_context(services.Service(arguments, environment | polling, home / "worker.log")))

        start = command_line("prefect", "deployment", "run", "zsl-train/default", "--watch")
        ui = api_url.rstrip("/").removesuffix("/api")
        yield {"ui": ui, "api_url": api_url, "command": f"PREFECT_API_URL={api_url} {start}"}
        while True:
            time.sleep(2)
            for service in filter(services.Service.has_ended, running):
                log.warning("Prefect's %s ended; starting it again. See %s", service.arguments[0], service.log)
                service.restart()


def _stop(number: int, frame: object) -> None:
    """Unwind once; a second signal must not cut the stopping short."""
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)
    sys.exit(0)


def _check(options: ServeOptions, home: Path) -> None:
    if is_locked(home / "serve.lock"):
        raise ZslError(f"`zsl serve` is running on {home.parent} already. Stop it, or use another --workspace.")
    if options.data:
        preview_catalogue(options)
    elif options.attributes or options.split:
        raise ZslError("--attributes and --split need DATA. Give the folder of photos too.")
    if options.cron:
        from cronsim import CronSim, CronSimError

        try:
            CronSim(options.cron, datetime.now())
        except CronSimError as error:
            raise ZslError(f'--cron "{options.cron}": {error}. For every hour, write "0 * * * *".') from error


def _deploy(options: ServeOptions, home: Path) -> None:
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.exceptions import ObjectAlreadyExists
    from prefect.workers.process import ProcessWorker

    pool = WorkPoolCreate(name=POOL, type="process", base_job_template=ProcessWorker.get_default_base_job_template())
    with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        client.create_work_pool(pool)
    file = home / "prefect.yaml"
    file.write_text(yaml.safe_dump(_deployments(options)))
    deploy = [sys.executable, "-P", "-m", "prefect", "--no-prompt", "deploy", "--all", "--prefect-file", str(file)]
    done = subprocess.run(deploy, capture_output=True, text=True)
    (home / "deploy.log").write_text(done.stdout + done.stderr)
    if done.returncode:
        raise ZslError(f"Prefect did not take the deployments. {home / 'deploy.log'} says why.")


def _deployments(options: ServeOptions) -> dict[str, Any]:
    """prefect.yaml with the user's options filled in."""
    in_wheel, in_checkout = (folder / "prefect.yaml" for folder in Path(__file__).parents[:2])
    project = yaml.safe_load((in_wheel if in_wheel.exists() else in_checkout).read_text())
    values = asdict(with_absolute_paths(options))
    # As the environment, not as parameters: a run that is given other data must not inherit this sheet.
    given = {f"ZSL_{name.upper()}": values.pop(name) or "" for name in CONFIGURED}
    configured = {name: "\n".join(value) if isinstance(value, list) else value for name, value in given.items()}
    for deployment in project["deployments"]:
        deployment["work_pool"]["job_variables"]["env"] |= configured
        names = [each.name for each in declared(FLOW_OPTIONS[deployment["entrypoint"]])]
        deployment["parameters"] = {name: values[name] for name in names if name in values}
        if options.cron and "schedules" in deployment:
            deployment["schedules"] = [{"cron": options.cron}]
    return project
