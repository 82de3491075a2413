"""A real `zsl serve`, for the tests and the fault script."""

import io
import json
import os
import sqlite3
import subprocess
import time
from contextlib import closing, redirect_stdout
from unittest.mock import patch

import httpx
import matplotlib
import psutil

from flows.services import free_port
from tests.helpers import BIN, wait_for

NEVER_SOON = "0 0 29 2 *"
HOSTILE = "<img src=x onerror=alert(1)> [a](b) | *c*"


class TeamSettings:
    """A user's Prefect settings in every place where Prefect looks, for commands that start in `folder`.

    Each place names a database and a login, and has a value on which any process that reads it fails.
    """

    def __init__(self, folder, proxy):
        self.home = folder / "user"
        (self.home / ".prefect").mkdir(parents=True)
        values = {
            "server.database.connection_url": f"sqlite+aiosqlite:///{self.home}/team.db",
            "server.api.auth_string": "team:secret",
            "client.max_retries": "plenty",
        }
        variables = {f"PREFECT_{key.upper().replace('.', '_')}": value for key, value in values.items()}
        keys, names = ("".join(f'{key}="{value}"\n' for key, value in each.items()) for each in (values, variables))
        (folder / ".env").write_text(names)
        (folder / "prefect.toml").write_text(keys)
        (folder / "pyproject.toml").write_text(f"[tool.prefect]\n{keys}")
        (self.home / ".prefect/profiles.toml").write_text(f'active = "team"\n[profiles.team]\n{names}')
        self.environment = {case(name): value for name, value in variables.items() for case in (str.upper, str.title)}
        self.environment |= {"HTTP_PROXY": proxy, "https_proxy": proxy, "ALL_PROXY": proxy.replace("http", "socks5")}
        self.environment |= {"no_proxy": "", "HOME": str(self.home), "PREFECT_HOME": str(self.home / ".prefect")}
        self.environment["MPLCONFIGDIR"] = matplotlib.get_cachedir()  # Listing the fonts anew takes seconds.

    def new_files(self):
        found = [*self.home.glob("team.db*"), *self.home.glob(".prefect/*")]
        return [path for path in found if path.name != "profiles.toml"]


class Served:
    def __init__(self, folder, *arguments, env=None, cron=NEVER_SOON):
        command = [BIN / "zsl", "serve", *map(str, arguments), "--port", str(free_port()), "--json"]
        command += ["--cron", cron] if cron else []
        self.process = subprocess.Popen(command, cwd=folder, env=os.environ | (env or {}), stdout=subprocess.PIPE)
        printed = json.loads(self.process.stdout.readline())
        self.folder, self.api_url, self.command = folder, printed["api_url"], printed["command"]
        self.environment = {"PREFECT_API_URL": self.api_url, "PREFECT_HOME": str(folder / "client")}
        self.http = httpx.Client(base_url=self.api_url, timeout=60, trust_env=False, headers={"Connection": "close"})

    def stop(self):
        """Returns the processes that outlive it."""
        children = psutil.Process(self.process.pid).children(recursive=True)
        self.process.terminate()
        self.process.communicate(timeout=90)
        return [each for each in psutil.wait_procs(children, timeout=10)[1] if each.status() != psutil.STATUS_ZOMBIE]

    def prefect(self, *arguments):
        """Prefect's own command line, in this process."""
        from prefect.cli import app
        from prefect.settings import temporary_settings

        line, code = ["prefect", *map(str, arguments)], 0
        with (
            temporary_settings({"api.url": self.api_url}),
            redirect_stdout(io.StringIO()) as out,
            patch("sys.argv", line),
        ):
            try:
                app()
            except SystemExit as ending:
                code = ending.code or 0
        return subprocess.CompletedProcess(line, code, out.getvalue())

    def ask(self, path, method="POST", /, **body):
        return self.send(path, body, method)

    def send(self, path, body, method="POST"):
        for _ in range(10):  # Prefect answers 503 while SQLite is busy, and its own client tries again too.
            response = self.http.request(method, path, json=body)
            if response.status_code != 503:
                break
            time.sleep(1)
        return response.json() if response.raise_for_status().content else None

    def answers(self):
        try:
            return self.ask("flows/count") >= 0
        except httpx.HTTPError:
            return False

    def deployment(self, name):
        return self.ask(f"deployments/name/{name}", "GET")["id"]

    def start(self, deployment, state=None, **parameters):
        path = f"deployments/{self.deployment(deployment)}/create_flow_run"
        return self.ask(path, parameters=parameters, state=state)["id"]

    def sql(self, statement, *values):
        """On the server's own database, for the times that it takes from no client, and for after it has stopped."""
        with closing(sqlite3.connect(self.folder / "workspace/.prefect/prefect.db", timeout=60)) as database, database:
            return database.execute(statement, values).fetchall()

    def state(self, id):
        return self.ask("flow_runs/filter", flow_runs={"id": {"any_": [id]}})[0]["state"]

    def finish(self, id):
        wait_for(lambda: self.state(id)["type"] in ("COMPLETED", "FAILED", "CRASHED"), seconds=300, pause=0.5)
        return self.state(id)

    def unfinished(self):
        return self.ask("flow_runs/filter", flow_runs={"state": {"type": {"any_": ["RUNNING", "PENDING"]}}})

    def logs(self, id):
        """A run's whole log. It arrives in batches, the last of them after the run has ended."""

        def whole():
            lines = self.ask("logs/filter", logs={"flow_run_id": {"any_": [id]}})
            has_ended = any(not line["task_run_id"] and line["message"].startswith("Finished in") for line in lines)
            return has_ended and "\n".join(line["message"] for line in lines)

        return wait_for(whole)

    def artifact(self, key):
        return self.ask("artifacts/filter", artifacts={"key": {"any_": [key]}}, sort="CREATED_DESC")[0]["data"]

    def service(self, name):
        """The process of the server or the worker."""
        return next(each for each in psutil.Process(self.process.pid).children() if name in each.cmdline())
