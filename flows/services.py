"""Prefect's server and worker as child processes, apart from the user's own Prefect set-up."""

import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import Self

from zsl import ZslError

HOST = "127.0.0.1"
START_TIMEOUT = 300
STOP_TIMEOUT = 15


def prefect_environment(home: Path, api_url: str) -> dict[str, str]:
    return {
        "PREFECT_API_URL": api_url,
        "PREFECT_HOME": str(home),
        "PREFECT_PROFILES_PATH": str(home / "profiles.toml"),
        "PREFECT_PROFILE": "ephemeral",  # the built-in one
        "DO_NOT_TRACK": "1",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_UI_STATIC_DIRECTORY": str(home / "ui"),
        # A schedule leaves a flow run every few minutes, so the history needs a limit.
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
    }


def free_port(port: int = 0) -> int:
    """Check that `port` is free, or with 0 find one that is."""
    try:
        with socket.create_server((HOST, port)) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        raise ZslError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. Choose another with --port, or set "
            "PREFECT_API_URL to use the Prefect server that is there."
        ) from error


class Service:
    """One `prefect` command in a process group of its own, so that Ctrl-C does not reach it out of turn."""

    def __init__(self, arguments: list[str], environment: dict[str, str], log: Path) -> None:
        self.arguments, self.environment, self.log = arguments, environment, log

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(STOP_TIMEOUT)
        self._signal(signal.SIGKILL)
        self.process.communicate()

    def start(self) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "flows.child", *self.arguments],
                env=os.environ | self.environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def restart(self) -> None:
        self.__exit__()
        self.start()

    def wait_until_it_answers(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while not self.has_ended() and time.monotonic() < deadline:
            with suppress(OSError), direct.open(f"{self.environment['PREFECT_API_URL']}/health", timeout=5):
                return
            time.sleep(0.1)
        last_line = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise ZslError(f"Prefect's server did not start ({last_line}). `zsl train` does without it.")

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)


def server(home: Path, port: int, *flags: str) -> Service:
    arguments = ["server", "start", "--host", HOST, "--port", str(port), *flags]
    return Service(arguments, prefect_environment(home, f"http://{HOST}:{port}/api"), home / "server.log")


def check_server(api_url: str) -> None:
    """Call this after setting the environment: Prefect reads it on import."""
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if problem := client.api_healthcheck():
            raise ZslError(
                f"The Prefect server at {api_url} does not answer ({type(problem).__name__}). Start it, or "
                "unset PREFECT_API_URL."
            )
