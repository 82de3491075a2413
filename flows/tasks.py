"""The stages of the library as Prefect tasks."""

import errno
import logging
from collections.abc import Callable
from functools import partial
from typing import Any, ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun

from features.errors import TransientError
from features.extract import RunJobs, run_here
from flows import artifacts
from flows.cluster import run_job_on_worker, run_on_cluster
from flows.options import ExtractFlowOptions, TrainFlowOptions
from zsl import ZslError
from zsl.options import EvaluateOptions
from zsl.options.using import InboxOptions
from zsl.report.figures import summary
from zsl.stages import extract as extraction
from zsl.stages.check import checked
from zsl.stages.inbox import classify_inbox
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace
from zsl.training.publishing import finish

log = logging.getLogger("zsl")

P = ParamSpec("P")
R = TypeVar("R")

PASSING_ERRNOS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT)  # of network drives


def _may_pass(task: Task[..., Any], run: TaskRun, state: State[Any]) -> bool:
    error = state.result(raise_on_failure=False)
    errnos = {getattr(each, "errno", None) for each in (error, getattr(error, "__cause__", None))}
    return isinstance(error, TransientError) or not errnos.isdisjoint(PASSING_ERRNOS)


def _without_traceback(record: logging.LogRecord) -> bool:
    """A message for the user needs none."""
    if record.exc_info and isinstance(record.exc_info[1], ZslError):
        record.msg, record.args, record.exc_info = str(record.exc_info[1]), (), None
    return True


log.setLevel(logging.INFO)  # Prefect leaves the level of extra loggers as it is.
for logger in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine", "prefect.flow_engine"):
    logging.getLogger(logger).addFilter(_without_traceback)


def stage(name: str) -> Callable[[Callable[P, R]], Task[P, R]]:
    """No cache: the store knows what is done, and Prefect's cache would not notice a deleted file."""
    return lambda function: Task(
        function,
        name=name,
        task_run_name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=2,
        retry_delay_seconds=[2, 8],
        retry_condition_fn=_may_pass,
    )


@stage("Check the data")
def check(options: TrainFlowOptions) -> TrainFlowOptions:
    return checked(options)


@stage("Extract features")
def extract(options: TrainFlowOptions | ExtractFlowOptions) -> dict[str, Any]:
    run_jobs: RunJobs = run_here
    if options.workers > 1 or options.scheduler:
        run_jobs = partial(run_on_cluster, stage("Extract one shard")(run_job_on_worker), options)
    result = extraction.extract(options, run_jobs, artifacts.ProgressBar())
    log.info("%(extracted)d photos extracted, %(reused)d reused, %(skipped)d skipped", result)
    artifacts.show_skipped(result["skipped_photos"])
    return result


@stage("Classify the inbox")
def classify(options: InboxOptions) -> dict[str, Any]:
    result = classify_inbox(options, artifacts.ProgressBar())
    log.info(
        "%(extracted)d photos extracted, %(classified)d classified with run %(run_id)s, %(skipped)d skipped", result
    )
    if result["classified"]:
        artifacts.show_skipped(result["skipped_photos"], "zsl-skipped-inbox-photos")
    return result


# These import torch only when they run, which a scheduled extraction that finds nothing never makes them do.


@stage("Train the encoder")
def fit(draft: Run, options: TrainFlowOptions) -> None:
    from zsl.stages.train import fit_run

    fit_run(draft, options, options.margin if options.triggered else None)


@stage("Evaluate")
def score(draft: Run, device: str) -> None:
    from zsl.training.scoring import score_run

    score_run(draft, device)


@stage("Write the report")
def report(draft: Run) -> None:
    from zsl.report.page import report_run

    report_run(draft)


@stage("Evaluate the run")
def evaluate(run: Run, options: EvaluateOptions) -> dict[str, Any]:
    from zsl.answering.loaded_run import LoadedRun
    from zsl.stages.evaluate import evaluate_run

    return evaluate_run(LoadedRun(run), options)


@stage("Publish the prototypes")
def publish(draft: Run, keep_runs: int | None) -> dict[str, Any]:
    workspace, run = Workspace.of(draft), finish(draft)
    result = summary(run)
    artifacts.show_scores(run, result)
    artifacts.show_outputs(workspace, run)
    if keep_runs:
        workspace.prune(keep_runs)
    return result
