"""Prefect's server and worker as child processes."""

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

from flows import settings
from flows.settings import HOST
from zsl import ZslError

START_TIMEOUT = 300
STOP_TIMEOUT = 15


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

    def __init__(self, arguments: list[str], log: Path) -> None:
        self.arguments, self.log = arguments, log

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        if self.process.stdin and self.process.stdin.closed:  # stopped already
            return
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
                cwd=settings.starting_folder(),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def wait_until_it_answers(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while not self.has_ended() and time.monotonic() < deadline:
            with suppress(OSError), direct.open(f"{os.environ['PREFECT_API_URL']}/health", timeout=5):
                return
            time.sleep(0.1)
        last_line = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise ZslError(f"Prefect's server did not start ({last_line}). `zsl train` does without it.")

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)


def private_server(home: Path, port: int, *flags: str) -> Service:
    """From here on, this process and its children are that server's clients."""
    settings.use_private_server(home, port)
    return Service(["server", "start", "--host", HOST, "--port", str(port), *flags], home / "server.log")


def check_own_server(api_url: str) -> None:
    from prefect.client.orchestration import get_client
    from prefect.exceptions import PrefectHTTPStatusError

    with get_client(sync_client=True) as client:
        if problem := client.api_healthcheck():
            raise ZslError(
                f"The Prefect server at {api_url} does not answer ({type(problem).__name__}). Start it, or "
                "unset PREFECT_API_URL."
            )
        try:
            client.hello()  # The health check asks for no login.
        except PrefectHTTPStatusError as error:
            raise ZslError(
                f"The Prefect server at {api_url} refuses the request ({error.response.status_code}). Check "
                "PREFECT_API_AUTH_STRING or PREFECT_API_KEY, or unset PREFECT_API_URL."
            ) from error
