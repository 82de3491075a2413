"""Marking dead flow runs as crashed. Prefect's worker does that for its own runs, unless it dies with them."""

from datetime import timedelta

from prefect.automations import AutomationCore, ChangeFlowRunState, EventTrigger, Posture, ResourceSpecification
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId, WorkPoolFilter, WorkPoolFilterName
from prefect.client.schemas.objects import State, StateType
from prefect.states import Crashed

from flows.settings import POOL

ZSL_FLOW = ResourceSpecification({"prefect.resource.role": "flow", "prefect.resource.name": "zsl-*"})
DEPLOYMENT = ResourceSpecification({"prefect.resource.role": "deployment"})
ENDS = ("Completed", "Skipped", "Failed", "Cancelled", "Crashed")


def create_automations() -> None:
    """A step of prefect.yaml, whose own triggers can only start runs."""
    # Four of the heartbeats that prefect.yaml asks for.
    _crash_after("silent", 2, ["heartbeat"], [ZSL_FLOW, DEPLOYMENT])
    # A run sends none while it is pending, and outside a deployment only one in three minutes.
    _crash_after("abandoned", 10, ["Pending", "heartbeat"], [ZSL_FLOW])


def _crash_after(kind: str, minutes: int, signs_of_life: list[str], related: list[ResourceSpecification]) -> None:
    trigger = EventTrigger(
        posture=Posture.Proactive,
        after={f"prefect.flow-run.{event}" for event in signs_of_life},
        expect={f"prefect.flow-run.{event}" for event in (*signs_of_life, *ENDS)},
        match_related=[*related],
        for_each={"prefect.resource.id"},
        within=timedelta(minutes=minutes),
    )
    message = f"It gave no sign of life for {minutes} minutes."
    action = ChangeFlowRunState(state=StateType.CRASHED, name="Crashed", force=False, message=message)
    automation = AutomationCore(name=f"zsl: mark {kind} runs as crashed", trigger=trigger, actions=[action])
    with get_client(sync_client=True) as client:
        if not client.read_automations_by_name(automation.name):
            client.create_automation(automation)


def crash_runs_of_pool() -> None:
    """For when the pool's only worker is down. The automations would take minutes, and leave the tasks."""
    pool = WorkPoolFilter(name=WorkPoolFilterName(any_=[POOL]))
    unfinished = FlowRunFilter.model_validate({"state": {"type": {"any_": ["PENDING", "RUNNING"]}}})
    crashed: State[None] = Crashed(message="Its worker stopped.")
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(work_pool_filter=pool, flow_run_filter=unfinished):
            client.set_flow_run_state(run.id, crashed)
            for task in client.read_task_runs(flow_run_filter=FlowRunFilter(id=FlowRunFilterId(any_=[run.id]))):
                if task.state and not task.state.is_final():
                    client.set_task_run_state(task.id, crashed, force=True)
