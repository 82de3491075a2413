"""Making sure that a killed flow run does not stay "Running".

Each run holds a file lock in the workspace, so the next run there knows at once which are dead. Where no
next run comes, an automation marks a run as crashed when its heartbeats stop.
"""

from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.objects import State, StateType
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.events.schemas.events import ResourceSpecification
from prefect.exceptions import ObjectNotFound
from prefect.runtime import deployment, flow_run
from prefect.states import Crashed

from features.files import is_locked, locked
from zsl.storage.workspace import Workspace

AUTOMATION = "zsl: mark silent runs as crashed"
SILENCE = timedelta(seconds=120)  # four of the heartbeats that prefect.yaml asks for


_held = ExitStack()


def announce(workspace: Workspace) -> None:
    """Mark this run as alive and the dead ones as crashed.

    Only for runs of deployments: a temporary server forgets its runs, and knows none of the others.
    """
    if deployment.id is None:
        return
    folder = workspace.path / ".flow-runs"
    # Starting runs take turns, so that none sees another's lock file before it is locked.
    with locked(folder.with_suffix(".lock")), get_client(sync_client=True) as client:
        # Held until the process ends, which is after the server has been told how the run ended.
        _held.enter_context(locked(folder / flow_run.id))
        _ensure_automation(client)
        for lock in folder.iterdir():
            if not is_locked(lock):
                _settle(client, lock)


def _settle(client: SyncPrefectClient, lock: Path) -> None:
    """Mark the run behind a free lock as crashed unless it ended, and with it its unfinished tasks."""
    with suppress(ObjectNotFound, ValueError):
        run = client.read_flow_run(UUID(lock.name))
        crashed: State[None] = Crashed(message="Its process is gone.")
        if run.state and not run.state.is_final():
            client.set_flow_run_state(run.id, crashed, force=True)
        for task in client.read_task_runs(flow_run_filter=FlowRunFilter(id=FlowRunFilterId(any_=[run.id]))):
            if task.state and not task.state.is_final():
                client.set_task_run_state(task.id, crashed, force=True)
    lock.unlink(missing_ok=True)


def _ensure_automation(client: SyncPrefectClient) -> None:
    if client.read_automations_by_name(AUTOMATION):
        return
    ends = ("Completed", "Failed", "Cancelled", "Crashed")
    trigger = EventTrigger(
        posture=Posture.Proactive,
        after={"prefect.flow-run.heartbeat"},
        expect={"prefect.flow-run.heartbeat", *(f"prefect.flow-run.{state}" for state in ends)},
        match=ResourceSpecification({"prefect.resource.id": "prefect.flow-run.*"}),
        match_related=ResourceSpecification({"prefect.resource.role": "flow", "prefect.resource.name": "zsl-*"}),
        for_each={"prefect.resource.id"},
        threshold=1,
        within=SILENCE,
    )
    action = ChangeFlowRunState(state=StateType.CRASHED, name="Crashed", force=False, message="Its heartbeats stopped.")
    client.create_automation(AutomationCore(name=AUTOMATION, trigger=trigger, actions=[action]))
