"""One scan makes up for all that an outage missed. Prefect itself would run each of them.

A concurrency limit with CANCEL_NEW is no substitute: a worker with `--limit` takes only a few runs at each poll, so
a backlog outlasts scan after scan. It would also cancel a scan of another folder.
"""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled

SCANS, INBOX_SCANS = "zsl-extract/scheduled", "zsl-classify/scheduled"


def catch_up() -> None:
    """Before a worker starts: put one new scan, which has today's options, in the place of the missed ones."""
    with get_client(sync_client=True) as client:
        for name in (SCANS, INBOX_SCANS):
            with suppress(ObjectNotFound):
                deployment = client.read_deployment_by_name(name)
                if missed := _overdue(client, deployment.id, datetime.now(UTC)):
                    client.create_flow_run_from_deployment(deployment.id)
                    _cancel(client, missed)


def forget_inbox(workspace: Path) -> None:
    """Take away the deployment that an earlier `zsl serve --inbox` made for this workspace."""
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        deployment = client.read_deployment_by_name(INBOX_SCANS)
        if deployment.job_variables.get("env", {}).get("ZSL_WORKSPACE") == str(workspace):
            client.delete_deployment(deployment.id)


def is_scan_redundant() -> bool:
    """In a flow run: whether it is a scheduled one whose work a scan that began after it fell due has taken on.

    Either way, the waiting ones whose work is taken on too are cancelled.
    """
    context = FlowRunContext.get()
    if not (context and (this := context.flow_run) and this.auto_scheduled and (deployment_id := this.deployment_id)):
        return False
    with get_client(sync_client=True) as client:
        started = client.read_flow_run(this.id).start_time
        since = {"after_": this.expected_start_time, "before_": started}
        scans = _runs(client, deployment_id, start_time=since, state={"name": {"any_": ["Running", "Completed"]}})
        # One deployment's schedules may each watch another folder.
        starts = [run.start_time for run in scans if run.start_time and run.parameters == this.parameters]
        earlier = [each for each in starts if each != started]
        overdue = _overdue(client, deployment_id, max(earlier, default=datetime.now(UTC)))
        _cancel(client, [run for run in overdue if run.parameters == this.parameters])
    return bool(earlier)


def _overdue(client: SyncPrefectClient, deployment_id: UUID, by: datetime) -> list[FlowRun]:
    due, waiting = {"before_": by}, {"type": {"any_": ["SCHEDULED"]}}
    return [run for run in _runs(client, deployment_id, expected_start_time=due, state=waiting) if run.auto_scheduled]


def _cancel(client: SyncPrefectClient, runs: list[FlowRun]) -> None:
    for run in runs:
        client.set_flow_run_state(run.id, Cancelled(message="Missed; one scan makes up for all that were."))


def _runs(client: SyncPrefectClient, deployment_id: UUID, **conditions: Any) -> list[FlowRun]:
    wanted = FlowRunFilter.model_validate({"deployment_id": {"any_": [deployment_id]}, **conditions})
    runs: list[FlowRun] = []
    while page := client.read_flow_runs(flow_run_filter=wanted, offset=len(runs)):
        runs += page
    return runs
