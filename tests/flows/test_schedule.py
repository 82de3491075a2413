"""Outages and dead runs, against a real server and worker."""

import os
import subprocess
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime
from uuid import uuid4

from features.files import locked
from tests.helpers import BIN, wait_for

SCANS = "zsl-extract/scheduled"
SOON = 10  # seconds, the shortest that an automation may wait
ZSL_FLOW = {"prefect.resource.role": "flow", "prefect.resource.name": "zsl-train"}


@contextmanager
def outage(served):
    worker = served.service("worker")
    worker.suspend()
    try:
        yield worker
    finally:
        if worker.is_running():
            worker.resume()


def miss_scans(served, first_year, last_year):
    """The schedule is every 29 February."""
    years = {"start_time": f"{first_year}-01-01T00:00:00Z", "end_time": f"{last_year}-12-31T00:00:00Z"}
    served.ask(f"deployments/{served.deployment(SCANS)}/schedule", min_runs=100, **years)
    # An outage begins after the last scan.
    now = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}"
    served.sql("UPDATE flow_run SET expected_start_time = ? WHERE expected_start_time < ?", now, f"{last_year + 1}-")


def due_runs(served):
    runs = served.ask("flow_runs/filter", flow_runs={"expected_start_time": {"before_": datetime.now(UTC).isoformat()}})
    return {run["id"]: run["state_name"] for run in runs}


def endings_since(served, before):
    def endings():
        found = Counter(state for id, state in due_runs(served).items() if id not in before)
        return found.keys() <= {"Completed", "Skipped", "Cancelled", "Crashed", "Failed"} and found

    return wait_for(endings, pause=0.5)


def test_a_restarted_worker_makes_one_scan_and_leaves_nothing_unfinished(served):
    before = due_runs(served)
    with outage(served) as worker:
        miss_scans(served, 1972, 1992)
        served.start(SCANS, state={"type": "PENDING"})
        running = served.start(SCANS, state={"type": "RUNNING"})
        task = served.ask("task_runs/", flow_run_id=running, task_key="a", dynamic_key="0", state={"type": "RUNNING"})
        worker.kill()
    assert endings_since(served, before) == {"Cancelled": 6, "Completed": 1, "Crashed": 2}
    assert served.ask(f"task_runs/{task['id']}", "GET")["state_type"] == "CRASHED"


def test_a_worker_that_wakes_up_makes_one_scan(served):
    """What a worker does that `zsl serve` did not start."""
    before = due_runs(served)
    with outage(served):
        miss_scans(served, 2000, 2012)
    endings = endings_since(served, before)
    assert endings["Completed"] == 1 and endings["Cancelled"] and endings["Cancelled"] + endings["Skipped"] == 3


def automation(served, kind):
    (found,) = [each for each in served.ask("automations/filter") if kind in each["name"]]
    return found


@contextmanager
def hastened(served, kind, seconds):
    found = automation(served, kind)
    path, body = f"automations/{found['id']}", {key: found[key] for key in ("name", "actions", "trigger")}
    served.ask(path, "PUT", **body | {"trigger": found["trigger"] | {"within": seconds}})
    try:
        yield
    finally:
        served.ask(path, "PUT", **body)


def test_runs_that_give_no_sign_of_life_are_marked_crashed_and_a_live_one_still_completes(served, world):
    served.ask(f"automations/{automation(served, 'silent')['id']}", "DELETE")  # for `zsl run` to create
    command = [BIN / "zsl", "run", world.table, "--workspace", world.workspace]
    with (
        hastened(served, "abandoned", SOON + 5),
        subprocess.Popen(command, env=os.environ | served.environment) as process,
        locked(world.workspace / ".training.lock"),  # The run queues here, healthy and silent.
    ):
        (local,) = wait_for(lambda: [run["id"] for run in served.unfinished()])
        pending, deployed = (served.start(SCANS, state={"type": state}) for state in ("PENDING", "RUNNING"))
        with hastened(served, "silent", SOON):
            send_heartbeat(served, local, ZSL_FLOW)
            send_heartbeat(served, deployed, ZSL_FLOW, {"prefect.resource.role": "deployment"})
            assert "for 2 minutes" in served.finish(deployed)["message"]
            assert "for 10 minutes" in served.finish(local)["message"]
            assert "for 10 minutes" in served.finish(pending)["message"]
    assert process.returncode == 0 and served.state(local)["type"] == "COMPLETED"


def send_heartbeat(served, id, *related):
    event = {"id": str(uuid4()), "event": "prefect.flow-run.heartbeat", "occurred": datetime.now(UTC).isoformat()}
    event["resource"] = {"prefect.resource.id": f"prefect.flow-run.{id}"}
    event["related"] = [each | {"prefect.resource.id": str(uuid4())} for each in related]
    served.send("events", [event])
