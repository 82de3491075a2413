"""`inbox`: classify a folder's new and changed photos with the published run. Finding nothing needs no torch."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from features.errors import ZslError
from features.extract import Progress, update
from features.store import Store
from zsl.data.vectors import Vectors
from zsl.options import AUTO, ClassifyOptions, absolute
from zsl.options.inbox import InboxOptions
from zsl.registry import FAST
from zsl.stages.extract import log_skipped
from zsl.stages.steps.inputs import InputReader
from zsl.storage.inbox import Inbox, Predictions
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace

# What a reader finds while the inbox is empty.
NO_ANSWERS = pa.schema(
    {
        "id": pa.string(),
        "rank": pa.int64(),
        "class_name": pa.string(),
        "probability": pa.float32(),
        "run_id": pa.string(),
    }
).empty_table()


def classify_inbox(options: InboxOptions, progress: Progress | None = None) -> dict[str, Any]:
    """Afterwards the predictions hold each readable photo of the inbox once. Whatever a kill leaves, this goes on."""
    workspace = Workspace(options.workspace)
    predictions = Predictions(workspace)
    workspace.find()  # before the lock makes a folder
    with predictions.turn(), ExitStack() as locks:
        inbox, run = open_inbox(workspace, options.inbox), workspace.find()
        stores = _stores(inbox, run)
        for store in stores:
            locks.enter_context(store.lock())
        inbox.keep(run, stores)
        precision = AUTO if options.precision == FAST else options.precision  # The run decides between fast and exact.
        vlm_store = stores[1] if len(stores) > 1 else None
        done = update(stores[0], precision, options.device, progress=progress, vlm_store=vlm_store)
        scoring, n_classified = f"run {run.id}, top {options.top}", 0
        if predictions.state() != (scoring, done.fingerprint):
            digests = {entry.id: entry.digest for shard in stores[0].shards for entry in stores[0].entries(shard.file)}
            answered = dict(predictions.digests(scoring).items() & digests.items())
            kept = predictions.table() if answered else NO_ANSWERS
            parts = [kept.filter(pc.is_in(kept["id"], pa.array(answered, pa.string())))]
            if n_classified := len(digests) - len(answered):
                parts += _answers(run, _vectors(stores, run), answered, options)
            predictions.write(pa.concat_tables(parts, promote_options="default"), digests, scoring, done.fingerprint)
    log_skipped(done.skipped)
    return {
        "run_id": run.id,
        "inbox": str(inbox.folder),
        "predictions": str(predictions.folder),
        "n_photos": done.extracted + done.reused,
        "extracted": done.extracted,
        "classified": n_classified,
        "skipped": len(done.skipped),
        "skipped_photos": done.skipped,
    }


def open_inbox(workspace: Workspace, given: str | None) -> Inbox:
    last = Inbox.of(workspace)
    inbox = Inbox(workspace, absolute(given)) if given else last
    if inbox is None:
        raise ZslError(f"{workspace.path} has no inbox yet. Name the folder of photos to classify.")
    if not inbox.folder.is_dir():
        raise ZslError(f"The inbox {inbox.folder} is not a folder. Make it, or check the path.")
    if workspace.path.is_relative_to(inbox.folder):
        raise ZslError(f"The inbox {inbox.folder} holds the workspace. Give it a folder of its own.")
    return last if last and last.folder == inbox.folder else inbox


def _stores(inbox: Inbox, run: Run) -> list[Store]:
    if run.record.reads_text:
        raise ZslError(f"Run {run.id} was trained on texts, and an inbox holds photos. Use `zsl classify`.")
    models = InputReader(run.record).models
    return [Store(inbox.workspace.features, inbox.folder, model, may_be_empty=True) for model in models]


def _vectors(stores: list[Store], run: Run) -> Vectors:
    parts = [Vectors(store.ids(), [], next(store.chunks()).shape[1], store.chunks) for store in stores]
    vectors = parts[0].beside(parts[1]) if len(parts) > 1 else parts[0]
    if vectors.dim != run.record.n_features:
        raise ZslError(
            f'The backbone "{stores[0].backbone.name}" did not make the features that run {run.id} was trained on. '
            "Train again with `--backbone NAME` of the model that did."
        )
    return vectors


def _answers(run: Run, vectors: Vectors, answered: dict[str, str], options: InboxOptions) -> list[pa.Table]:
    """For the photos that are not yet `answered`, a part at a time."""
    from zsl.stages.classify import classify
    from zsl.stages.steps.loaded_run import LoadedRun

    loaded, asked = LoadedRun(run), ClassifyOptions(top=options.top, device=options.device)
    rows = np.flatnonzero([id not in answered for id in vectors.ids])
    ids, parts = pa.array(vectors.ids), []
    for places, features in vectors.select(rows):
        table = classify(loaded, [features], asked)  # It numbers the rows of a matrix.
        table = table.set_column(0, "id", ids.take(rows[places]).take(table["id"].cast(pa.int64())))
        parts.append(table.append_column("run_id", pa.repeat(run.id, len(table))))
    return parts
