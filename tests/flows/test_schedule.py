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


def test_a_restarted_worker_makes_one_scan_and_leaves_nothing_pending(served):
    before = due_runs(served)
    with outage(served) as worker:
        miss_scans(served, 1972, 1992)
        served.start(SCANS, state={"type": "PENDING"})
        worker.kill()
    assert endings_since(served, before) == {"Cancelled": 6, "Completed": 1, "Crashed": 1}


def test_a_worker_that_wakes_up_makes_one_scan_and_ends_what_is_long_pending(served):
    """What a worker does that `zsl serve` did not start."""
    recent, stale = (served.start(SCANS, state={"type": "PENDING"}) for _ in range(2))
    served.sql("UPDATE flow_run_state SET timestamp = datetime(timestamp, '-1 hour') WHERE flow_run_id = ?", stale)
    before = due_runs(served)
    with outage(served):
        miss_scans(served, 2000, 2012)
    endings = endings_since(served, before)
    assert endings["Completed"] == 1 and endings["Cancelled"] and endings["Cancelled"] + endings["Skipped"] == 3
    assert [served.state(id)["type"] for id in (recent, stale)] == ["PENDING", "CRASHED"]
    served.ask(f"flow_runs/{recent}/set_state", state={"type": "CANCELLED"})


def rewrite_trigger(served, **changes):
    """Returns the trigger of the automation that marks silent runs, as it was."""
    (automation,) = [each for each in served.ask("automations/filter") if "silent" in each["name"]]
    body = {key: automation[key] for key in ("name", "actions")} | {"trigger": automation["trigger"] | changes}
    served.ask(f"automations/{automation['id']}", "PUT", **body)
    return automation["trigger"]


def test_a_local_run_is_marked_crashed_only_once_it_is_dead(served, world):
    trigger = rewrite_trigger(served, within=SOON, match_related=ZSL_FLOW)  # as the first release stored it
    with locked(world.workspace / ".training.lock"):  # The run queues here, healthy and silent.
        command = [BIN / "zsl", "run", world.table, "--workspace", world.workspace]
        with subprocess.Popen(command, env=os.environ | served.environment) as process:
            try:
                (local,) = wait_for(lambda: [run["id"] for run in served.unfinished()])
                wait_for(lambda: served.ask("task_runs/count", flow_runs={"id": {"any_": [local]}}))
                mended = rewrite_trigger(served, within=SOON)
                send_heartbeat(served, local, ZSL_FLOW)
                deployed = served.start("zsl-evaluate/default", state={"type": "RUNNING"})
                send_heartbeat(served, deployed, ZSL_FLOW, {"prefect.resource.role": "deployment"})
                assert served.finish(deployed)["message"] == "Its heartbeats stopped."
                assert served.state(local)["type"] == "RUNNING" and mended["within"] == trigger["within"]
            finally:
                process.kill()
                rewrite_trigger(served, **trigger)
    served.finish(served.start(SCANS, data=str(world.folder / "nowhere"), workspace=str(world.workspace)))
    assert served.state(local)["type"] == "CRASHED"


def send_heartbeat(served, id, *related):
    event = {"id": str(uuid4()), "event": "prefect.flow-run.heartbeat", "occurred": datetime.now(UTC).isoformat()}
    event["resource"] = {"prefect.resource.id": f"prefect.flow-run.{id}"}
    event["related"] = [each | {"prefect.resource.id": str(uuid4())} for each in related]
    served.send("events", [event])
