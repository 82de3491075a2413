"""A real `zsl serve`, for the tests and the fault script."""

import json
import subprocess
import time

import httpx
import psutil

from flows.services import free_port
from tests.helpers import BIN, run, wait_for

NEVER_SOON = "0 0 29 2 *"


class Served:
    def __init__(self, folder, *arguments):
        command = [BIN / "zsl", "serve", *map(str, arguments), "--port", str(free_port()), "--cron", NEVER_SOON]
        self.process = subprocess.Popen([*command, "--json"], cwd=folder, stdout=subprocess.PIPE, text=True)
        self.api_url = json.loads(self.process.stdout.readline())["api_url"]
        self.environment = {"PREFECT_API_URL": self.api_url, "PREFECT_HOME": str(folder / "client"), "COLUMNS": "999"}
        self.environment["DO_NOT_TRACK"] = "1"

    def stop(self):
        """Returns the processes that outlive it."""
        children = psutil.Process(self.process.pid).children(recursive=True)
        self.process.terminate()
        self.process.communicate(timeout=90)
        return [each for each in psutil.wait_procs(children, timeout=10)[1] if each.status() != psutil.STATUS_ZOMBIE]

    def prefect(self, *arguments):
        return run("prefect", *arguments, env=self.environment)

    def ask(self, path, **body):
        for _ in range(10):  # Prefect answers 503 while SQLite is busy, and its own client tries again too.
            response = httpx.post(f"{self.api_url}/{path}", json=body, timeout=60, trust_env=False)
            if response.status_code != 503:
                break
            time.sleep(1)
        return response.raise_for_status().json()

    def answers(self):
        try:
            return self.ask("flows/count") >= 0
        except httpx.HTTPError:
            return False

    def start(self, deployment, **parameters):
        found = httpx.get(f"{self.api_url}/deployments/name/{deployment}", timeout=60, trust_env=False).json()
        return self.ask(f"deployments/{found['id']}/create_flow_run", parameters=parameters)["id"]

    def state(self, id):
        return self.ask("flow_runs/filter", flow_runs={"id": {"any_": [id]}})[0]["state"]

    def finish(self, id):
        wait_for(lambda: self.state(id)["type"] in ("COMPLETED", "FAILED", "CRASHED"), seconds=300, pause=1)
        return self.state(id)

    def unfinished(self):
        return self.ask("flow_runs/filter", flow_runs={"state": {"type": {"any_": ["RUNNING", "PENDING"]}}})

    def logs(self, id):
        return "\n".join(each["message"] for each in self.ask("logs/filter", logs={"flow_run_id": {"any_": [id]}}))

    def artifact(self, key):
        return self.ask("artifacts/filter", artifacts={"key": {"any_": [key]}}, sort="CREATED_DESC")[0]["data"]

    def service(self, name):
        """The process of the server or the worker."""
        return next(each for each in psutil.Process(self.process.pid).children() if name in each.cmdline())
