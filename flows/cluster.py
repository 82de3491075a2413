"""Extracting shards in parallel on Dask."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, chdir
from dataclasses import replace
from typing import Any

from prefect import Task

from features.errors import TransientError
from features.extract import Job, Outcome, run_job
from flows import settings
from flows.options import ClusterOptions
from zsl import ZslError

JOBS_AHEAD_PER_WORKER = 2


def run_on_cluster(task: Task[[Job], Outcome], options: ClusterOptions, jobs: Iterable[Job]) -> Iterator[Outcome]:
    """Keep each worker a few jobs ahead, so that the queue does not grow with the number of photos."""
    try:
        from prefect_dask import DaskTaskRunner
    except ImportError as error:
        raise ZslError('--workers and --scheduler need Dask. Install zsl with its extra: ".[dask]".') from error

    if options.scheduler:
        runner = DaskTaskRunner(address=options.scheduler)
    else:
        threads = str(max(1, (os.cpu_count() or 1) // options.workers))
        runner = DaskTaskRunner(
            cluster_kwargs={
                "n_workers": options.workers,
                "threads_per_worker": 1,
                "dashboard_address": None,
                "memory_limit": None,
                "env": {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads},
            }
        )
    with ExitStack() as stack:
        try:
            with chdir(settings.starting_folder()):
                client = stack.enter_context(runner).client
        except OSError as error:
            raise TransientError(f"No Dask scheduler answers at {options.scheduler}. Check its address.") from error
        ahead: deque[Any] = deque()
        for job in jobs:
            # Workers start in another folder, and the hub's cache may be given by a relative path.
            models = {store: replace(model, folder=model.folder.absolute()) for store, model in job.models.items()}
            ahead.append(runner.submit(task, {"job": replace(job, models=models)}))
            while len(ahead) > JOBS_AHEAD_PER_WORKER * max(1, len(client.nthreads())):
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def run_job_on_worker(job: Job) -> Outcome:
    import torch
    from distributed import get_worker

    return run_job(replace(job, device=device_of_worker(job.device, get_worker().name, torch.cuda.device_count())))


def device_of_worker(device: str, worker: object, n_gpus: int) -> str:
    """Workers that are started together are numbered (3, or "host-3"), and share out the machine's GPUs."""
    number = str(worker).rpartition("-")[2]
    if device in ("auto", "cuda") and n_gpus and number.isdigit():
        return f"cuda:{int(number) % n_gpus}"
    return device
