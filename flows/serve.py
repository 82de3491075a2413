"""`zsl serve`: the server, a worker and the deployments, kept running until a signal."""

import logging
import os
import shlex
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
from flows import services, settings
from flows.display import command_line
from flows.options import CATALOGUE, ExtractFlowOptions, ServeOptions, TrainFlowOptions, declared
from flows.settings import POOL
from zsl import ZslError
from zsl.options import EvaluateOptions, Options, absolute
from zsl.options.using import InboxOptions
from zsl.stages.check import opened_as_trained, preview_catalogue
from zsl.stages.inbox import open_inbox
from zsl.storage.workspace import Workspace, with_absolute_paths

log = logging.getLogger("zsl")

MAX_RUNS_AT_ONCE = 3  # Each is a process that may load a backbone.
CONFIGURED = (*CATALOGUE, "workspace")
CLASSIFY, EVERY_MINUTE = "flows.pipeline.classify", "* * * * *"
FLOW_OPTIONS: dict[str, type[Options]] = {
    "flows.pipeline.train": TrainFlowOptions,
    "flows.pipeline.extract": ExtractFlowOptions,
    "flows.pipeline.evaluate": EvaluateOptions,
    CLASSIFY: InboxOptions,
}


def serving(options: ServeOptions) -> Iterator[dict[str, Any]]:
    """Yield the addresses once everything is up, and end on Ctrl-C or SIGTERM."""
    home = Workspace(options.workspace).path / ".prefect"
    _check(options, home)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    with locked(home / "serve.lock"), ExitStack() as stack:
        server = None
        if api_url := settings.use_own_server():
            services.check_own_server(api_url)
        else:
            log.info("Starting Prefect's server; its log is in %s", home)
            server = stack.enter_context(services.private_server(home, services.free_port(options.port)))
            settings.import_prefect()
            server.wait_until_it_answers()
        _deploy(options, home)
        os.environ |= {"PREFECT_WORKER_QUERY_SECONDS": "3", "PREFECT_WORKER_PREFETCH_SECONDS": "0"}
        arguments = ["worker", "start", "--pool", POOL, "--type", "process", "--limit", str(MAX_RUNS_AT_ONCE)]
        _tidy(catch_up=True)
        stack.callback(_tidy, catch_up=False)
        worker = stack.enter_context(services.Service(arguments, home / "worker.log"))

        yield _addresses(os.environ["PREFECT_API_URL"])
        while True:
            time.sleep(1)
            for service in (server, worker):
                if service and service.has_ended():
                    log.warning("Prefect's %s ended; starting it again. See %s", service.arguments[0], service.log)
                    service.stop()
                    if service is worker:
                        _tidy(catch_up=True)
                    service.start()


def _tidy(catch_up: bool) -> None:
    """While the worker is down: end the runs that it left, and replace the scans that it missed by one."""
    from flows import liveness, schedule

    try:
        if settings.is_private():  # A user's own server may have other workers.
            liveness.crash_runs_of_pool()
        if catch_up:
            schedule.catch_up()
    except Exception as error:  # The server may be down too, and the worker must start or stop all the same.
        log.warning("Prefect's server was not told of interrupted runs (%s). It finds them within ten minutes.", error)


def _addresses(api_url: str) -> dict[str, Any]:
    start = command_line("prefect", "deployment", "run", "zsl-train/default", "--watch")
    direct = f"no_proxy={shlex.quote(os.environ['no_proxy'])} " if "no_proxy" in os.environ else ""
    ui = api_url.rstrip("/").removesuffix("/api")
    return {"ui": ui, "api_url": api_url, "command": f"{direct}PREFECT_API_URL={api_url} {start}"}


def _stop(number: int, frame: object) -> None:
    """Unwind once; a second signal must not cut the stopping short."""
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)
    sys.exit(0)


def _check(options: ServeOptions, home: Path) -> None:
    if is_locked(home / "serve.lock"):
        raise ZslError(f"`zsl serve` is running on {home.parent} already. Stop it, or use another --workspace.")
    if options.data:
        settled, source = opened_as_trained(options, is_unattended=True)
        preview_catalogue(settled, source=source)
    elif options.attributes or options.split:
        raise ZslError("--attributes and --split need DATA. Give the folder of photos too.")
    if options.inbox:
        inbox = open_inbox(Workspace(options.workspace), options.inbox).folder
        if options.data and absolute(str(options.data)) in inbox.parents:
            log.warning("The inbox lies inside %s, where training may take it for a class.", options.data)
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

    from flows.schedule import forget_inbox

    pool = WorkPoolCreate(name=POOL, type="process", base_job_template=ProcessWorker.get_default_base_job_template())
    with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        client.create_work_pool(pool)
    if not options.inbox:
        forget_inbox(home.parent)
    file = home / "prefect.yaml"
    file.write_text(yaml.safe_dump(_deployments(options)))
    deploy = [sys.executable, "-P", "-m", "prefect", "--no-prompt", "deploy", "--all", "--prefect-file", str(file)]
    done = subprocess.run(deploy, cwd=settings.starting_folder(), capture_output=True, text=True)
    (home / "deploy.log").write_text(done.stdout + done.stderr)
    if done.returncode:
        raise ZslError(f"Prefect did not take the deployments. {home / 'deploy.log'} says why.")


def _deployments(options: ServeOptions) -> dict[str, Any]:
    """prefect.yaml with the user's options filled in."""
    in_wheel, in_checkout = (folder / "prefect.yaml" for folder in Path(__file__).parents[:2])
    project = yaml.safe_load((in_wheel if in_wheel.exists() else in_checkout).read_text())
    # Runs work in this folder, though `prefect deploy` may run in another.
    project |= {
        "build": [],
        "pull": [{"prefect.deployments.steps.set_working_directory": {"directory": str(Path.cwd())}}],
    }
    project["deployments"] = [
        each for each in project["deployments"] if options.inbox or each["entrypoint"] != CLASSIFY
    ]
    values = asdict(with_absolute_paths(options)) | {"inbox": options.inbox and str(absolute(options.inbox))}
    of_inbox = {"boxes": values.pop("inbox_boxes") or values["boxes"]}
    # As the environment, not as parameters: a run that is given other data must not inherit this sheet.
    given = {f"ZSL_{name.upper()}": values.pop(name) or "" for name in CONFIGURED}
    configured = {name: "\n".join(value) if isinstance(value, list) else value for name, value in given.items()}
    for deployment in project["deployments"]:
        deployment["work_pool"]["job_variables"]["env"] |= configured
        if settings.is_private():
            # Left to itself, the worker changes to that folder first, and the run reads the settings files there.
            deployment["work_pool"]["job_variables"]["command"] = shlex.join([sys.executable, "-m", "prefect.engine"])
        names = [each.name for each in declared(FLOW_OPTIONS[deployment["entrypoint"]])]
        deployment["parameters"] = {name: values[name] for name in names if name in values}
        deployment["parameters"] |= of_inbox if deployment["entrypoint"] == CLASSIFY else {}
        cron = options.cron or (EVERY_MINUTE if deployment["entrypoint"] == CLASSIFY else None)
        if cron and "schedules" in deployment:
            deployment["schedules"] = [{"cron": cron}]
    return project
