"""The flows. prefect.yaml deploys them."""

import hashlib
import inspect
import logging
import os
from collections.abc import Callable
from dataclasses import Field, asdict, replace
from functools import wraps
from typing import Annotated, Any, TypeVar

import pydantic
from prefect import Flow, State, flow
from prefect.events import emit_event
from prefect.states import Completed

from features.files import is_locked
from flows import artifacts, tasks
from flows.options import (
    CATALOGUE,
    LISTS,
    ExtractFlowOptions,
    TrainFlowOptions,
    declared,
    parameter,
    set_signature,
    value_type,
)
from flows.schedule import is_scan_redundant
from zsl import ZslError
from zsl.embedding.extraction import backbone_store
from zsl.options import EvaluateOptions, Options, RunOptions
from zsl.options.using import InboxOptions
from zsl.stages.check import opened_as_trained
from zsl.stages.demo import with_demo
from zsl.stages.extract import is_trained
from zsl.storage.inbox import Inbox, Predictions
from zsl.storage.pile import is_worth_training
from zsl.storage.workspace import Workspace, with_absolute_paths

log = logging.getLogger("zsl")

DATA_CHANGED = "zsl.data.changed"
# What the trigger in prefect.yaml hands from extraction to training.
HANDED_ON = (*CATALOGUE, "workspace", "backbone", "vlm", "quality", "precision", "box_threshold")
REDUNDANT = "A scan that began after this one fell due does its work."

Result = dict[str, Any]
R = TypeVar("R")

NO_EXTRACTION: Result = {"extracted": 0, "reused": 0, "skipped": 0, "store": None, "vlm_store": None}


def _flow(name: str, *classes: type[Options]) -> Callable[[Callable[..., R]], Flow[..., R]]:
    """Make a flow whose flat parameters are the classes' options."""

    def typed(each: Field[Any]) -> inspect.Parameter:
        kind = str | None if each.name == "data" else value_type(each)
        limits = pydantic.Field(ge=each.metadata["least"], le=each.metadata["most"])
        is_number = each.metadata["least"] is not None and "list" not in str(each.type)
        return parameter(each, Annotated[kind, limits] if is_number else kind, missing=None)

    def decorate(body: Callable[..., R]) -> Flow[..., R]:
        @wraps(body)
        def run(**values: Any) -> R:
            values = _configured({key: None if value == "" else value for key, value in values.items()})
            return body(**values)

        del run.__wrapped__
        options = declared(*classes)
        set_signature(run, [typed(each) for each in options])
        # Prefect takes the parameters' descriptions from the docstring.
        run.__doc__ = f"{body.__doc__}\n\nArgs:\n" + "".join(f"    {o.name}: {o.metadata['help']}\n" for o in options)
        return flow(name=name, description=body.__doc__, persist_result=False)(run)

    return decorate


def _configured(values: dict[str, Any]) -> dict[str, Any]:
    """Without `data`, the data is that of ZSL_DATA, ZSL_ATTRIBUTES and so on. Lists have an item on each line."""
    if values.get("data") is None and os.environ.get("ZSL_DATA"):
        for name in CATALOGUE:
            given = os.environ.get(f"ZSL_{name.upper()}", "")
            values[name] = values.get(name) or (given.splitlines() if name in LISTS else given) or None
    return values


@_flow("zsl-train", TrainFlowOptions)
def train(**values: Any) -> Result:
    """Extract features, train, evaluate and publish. With no data or sheet: the published run's, or the demo's."""
    is_bare = values.get("data") is None and not values.get("attributes")
    if is_bare and not Workspace(values.get("workspace")).published():
        values = with_demo(values)
    options = tasks.check(TrainFlowOptions.pick(values | {"data": values.get("data") or ""}))
    workspace = Workspace(options.workspace)
    if options.triggered and not options.unlabelled and (published := workspace.published()):
        options = replace(options, unlabelled=published.record.settings.get("unlabelled"))
    n_early = _preview(workspace, options) if options.preview and options.data else 0
    options = replace(options, preview=False)
    extraction = tasks.extract(options) if options.data else NO_EXTRACTION
    with workspace.training_lock():
        # Judged under the lock, because the run ahead in the queue may have done this one's work.
        if options.triggered and _is_up_to_date(workspace, options, extraction):
            log.info("The newest run was trained on this data already.")
            workspace.mend_table()
            return {}
        result = _make_run(workspace, options) | {count: extraction[count] for count in NO_EXTRACTION}
    return result | {"extracted": result["extracted"] + n_early, "reused": result["reused"] - n_early}


def _is_up_to_date(workspace: Workspace, options: TrainFlowOptions, extraction: Result) -> bool:
    has_run = is_trained(workspace, options, extraction["fingerprint"]) if options.data else bool(workspace.published())
    return has_run and not is_worth_training(workspace)


def _make_run(workspace: Workspace, options: TrainFlowOptions) -> Result:
    with workspace.draft() as draft:
        tasks.fit(draft, options)
        tasks.score(draft, options.device)
        tasks.report(draft)
        return tasks.publish(draft, options.keep_runs)


def _preview(workspace: Workspace, options: TrainFlowOptions) -> int:
    """Publish a first model, where that brings one sooner. Returns how many photos it extracted."""
    if (run := workspace.published()) and run.record.settings["data"] == with_absolute_paths(options).data:
        log.info("No preview: the published run is of this data, and answers meanwhile.")
        return 0
    extraction = tasks.extract(options)
    if extraction.get("is_whole", True):
        log.info("No preview: there is nothing more to extract.")
        return extraction["extracted"]
    try:
        with workspace.training_lock():
            run_id = _make_run(workspace, options)["run_id"]
    except ZslError as error:  # The few may be too few, or broken. What is wrong with all the data shows again.
        log.warning("No preview: %s", error.with_flags())
    else:
        log.info("Published the preview %s, which `zsl classify` can use now. Extracting the other photos.", run_id)
    return extraction["extracted"]


@_flow("zsl-extract", ExtractFlowOptions)
def extract(**values: Any) -> Result | State[None]:
    """Extract new and changed photos, and trigger training if the data differs from the newest run's."""
    if is_scan_redundant():
        return Completed(name="Skipped", message=REDUNDANT)
    if values.get("data") is None:
        log.info("Nothing to watch: give `data`, or set ZSL_DATA.")
        return {}
    options = with_absolute_paths(ExtractFlowOptions(**values))
    workspace = Workspace(options.workspace)
    if not is_locked(workspace.training_lock_file):
        with workspace.training_lock():
            workspace.mend_table()
    options, source = opened_as_trained(options, is_unattended=True)
    store = source and backbone_store(source, options)
    if store and is_locked(store.lock_file):
        # Queueing would pile up one waiting process per tick of the schedule.
        log.info("Another run is using these photos' features; the next one will scan again.")
        return {}
    extraction = tasks.extract(options)
    # Comparing states, rather than counting new photos, makes up for a lost event or a failed training.
    if is_locked(workspace.training_lock_file) or is_trained(workspace, options, extraction["fingerprint"]):
        return extraction | {"changed": False}
    _ask_for_training(workspace, asdict(options))
    log.info("The data has changed; asked for training.")
    return extraction | {"changed": True}


def _ask_for_training(workspace: Workspace, values: dict[str, Any]) -> None:
    resource = f"zsl.workspace.{hashlib.sha256(bytes(workspace.path)).hexdigest()[:12]}"
    payload = {name: "" if (each := values.get(name)) is None else each for name in HANDED_ON}
    emit_event(DATA_CHANGED, {"prefect.resource.id": resource}, payload=payload)


@_flow("zsl-classify", InboxOptions)
def classify(**values: Any) -> Result | State[None]:
    """Classify the inbox's new and changed photos, or all of them once another run is published.

    An inbox that has grown by half triggers training.
    """
    if is_scan_redundant():
        return Completed(name="Skipped", message=REDUNDANT)
    options = InboxOptions.pick(values | {"inbox": values.get("inbox") or os.environ.get("ZSL_INBOX") or None})
    workspace = Workspace(options.workspace)
    if not (options.inbox or Inbox.of(workspace)):
        log.info("Nothing to classify: give `inbox`, or set ZSL_INBOX.")
    elif not workspace.published():
        log.info("The inbox waits until a run is published.")
    elif Predictions(workspace).is_in_use():
        log.info("Another run is classifying the inbox; the next one will scan again.")
    else:
        result = tasks.classify(options)
        if result["worth_training"] and not is_locked(workspace.training_lock_file):
            # Without DATA and a sheet, the training takes the deployment's, or else the published run's.
            settings = workspace.find().record.settings
            kept = {name: settings[name] for name in ("backbone", "quality", "precision", "box_threshold")}
            _ask_for_training(workspace, kept | {"workspace": str(workspace.path)})
            log.info("The inbox has grown by half; asked for training.")
        return result
    return {}


@_flow("zsl-evaluate", EvaluateOptions, RunOptions)
def evaluate(**values: Any) -> Result:
    """Score a run: zero-shot, generalized and on few-shot episodes."""
    run = Workspace(values.get("workspace")).find(values.get("run"))
    result = tasks.evaluate(run, EvaluateOptions.pick(values))
    artifacts.show_scores(run, result)
    return result
