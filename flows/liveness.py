"""Making sure that a dead flow run does not stay "Running" or "Pending", and that a live one is left alone.

Each run holds a file lock in the workspace, so the next run there knows at once which are dead. Where no
next run comes, an automation marks a deployment's run as crashed when its heartbeats stop.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter, FlowRunFilterId, WorkPoolFilter
from prefect.client.schemas.objects import State, StateType
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.events.schemas.events import ResourceSpecification
from prefect.exceptions import ObjectNotFound
from prefect.runtime import deployment, flow_run
from prefect.states import Crashed

from features.files import is_locked, locked
from flows import settings
from zsl.storage.workspace import Workspace

AUTOMATION = "zsl: mark silent runs as crashed"
SILENCE = timedelta(seconds=120)  # four of the heartbeats that prefect.yaml asks for
MAX_PENDING = timedelta(minutes=10)  # A process worker starts a run in seconds.

_held = ExitStack()


def announce(workspace: Workspace) -> None:
    """Mark this run as alive and the dead ones as crashed."""
    if flow_run.id is None or (deployment.id is None and settings.is_private()):
        return  # A temporary server forgets its runs, and knows none of the others.
    # Held until the process ends, which is after the server has been told how the run ended.
    with _turn(workspace) as folder:
        _held.enter_context(locked(folder / flow_run.id))
        with get_client(sync_client=True) as client:
            _ensure_automation(client, is_needed=deployment.id is not None)
    mark_dead_runs(workspace)


def mark_dead_runs(workspace: Workspace, max_pending: timedelta = MAX_PENDING) -> None:
    """A run that never got as far as taking its lock counts as dead once it has been pending for so long."""
    with _turn(workspace) as folder, get_client(sync_client=True) as client:
        for lock in folder.iterdir():
            if not is_locked(lock):
                _settle(client, lock)
        for run in client.read_flow_runs(
            flow_filter=FlowFilter.model_validate({"name": {"like_": "zsl-"}}),
            flow_run_filter=FlowRunFilter.model_validate({"state": {"type": {"any_": ["PENDING"]}}}),
            work_pool_filter=WorkPoolFilter.model_validate({"name": {"any_": [settings.POOL]}}),
        ):
            if run.state and run.state.timestamp <= datetime.now(UTC) - max_pending:
                client.set_flow_run_state(run.id, Crashed(message="Its worker stopped before it could start."))


@contextmanager
def _turn(workspace: Workspace) -> Iterator[Path]:
    """The folder of the runs' locks. Runs take turns here, so that none sees another's before it is locked."""
    folder = workspace.path / ".flow-runs"
    with locked(folder.with_suffix(".lock")):
        folder.mkdir(exist_ok=True)
        yield folder


def _settle(client: SyncPrefectClient, lock: Path) -> None:
    """Mark the run behind a free lock as crashed unless it ended, and with it its unfinished tasks."""
    with suppress(ObjectNotFound, ValueError):
        run = client.read_flow_run(UUID(lock.name))
        crashed: State[None] = Crashed(message="Its process is gone.")
        if run.state and (run.state.is_running() or run.state.is_cancelling()):  # A retry waits under the same id.
            client.set_flow_run_state(run.id, crashed, force=True)
        for task in client.read_task_runs(flow_run_filter=FlowRunFilter(id=FlowRunFilterId(any_=[run.id]))):
            if task.state and not task.state.is_final():
                client.set_task_run_state(task.id, crashed, force=True)
    lock.unlink(missing_ok=True)


def _ensure_automation(client: SyncPrefectClient, is_needed: bool) -> None:
    """Create it if it is needed, and in any case mend one that an earlier version of zsl left."""
    # A run outside a deployment sends a heartbeat only every three minutes, and its laptop may sleep.
    watched = [
        ResourceSpecification({"prefect.resource.role": "flow", "prefect.resource.name": "zsl-*"}),
        ResourceSpecification({"prefect.resource.role": "deployment"}),
    ]
    ends = ("Completed", "Failed", "Cancelled", "Crashed")
    trigger = EventTrigger(
        posture=Posture.Proactive,
        after={"prefect.flow-run.heartbeat"},
        expect={"prefect.flow-run.heartbeat", *(f"prefect.flow-run.{state}" for state in ends)},
        match=ResourceSpecification({"prefect.resource.id": "prefect.flow-run.*"}),
        match_related=[*watched],
        for_each={"prefect.resource.id"},
        threshold=1,
        within=SILENCE,
    )
    action = ChangeFlowRunState(state=StateType.CRASHED, name="Crashed", force=False, message="Its heartbeats stopped.")
    automation = AutomationCore(name=AUTOMATION, trigger=trigger, actions=[action])
    stored = client.read_automations_by_name(AUTOMATION)
    if is_needed and not stored:
        client.create_automation(automation)
    for each in stored:
        if isinstance(each.trigger, EventTrigger) and not isinstance(each.trigger.match_related, list):
            client.update_automation(each.id, automation.model_copy(update={"enabled": each.enabled}))
