"""`extract`: from DATA to features, which training then reads. Finding nothing to do needs no torch."""

import logging
from typing import Any

from features.extract import Progress, RunJobs, run_here
from zsl.data.choices import Choices
from zsl.data.readers import open_source
from zsl.embedding.embedder import log_skipped
from zsl.embedding.extraction import data_fingerprint, extracted, open_models, preview_ids
from zsl.options import CatalogueOptions, ExtractOptions
from zsl.registry import BACKBONE, VLM
from zsl.storage.workspace import Workspace

log = logging.getLogger("zsl")


def extract(options: ExtractOptions, run_jobs: RunJobs = run_here, progress: Progress | None = None) -> dict[str, Any]:
    source = open_source(options.data, Choices.of(options))
    stores, _, why = ({}, None, "") if source.features else open_models(source, options)
    if why:
        log.info("%s", why)
    with extracted(source, stores, options, run_jobs, progress) as (done, _):
        folders = {view: str(store.folder.parent if options.boxes else store.folder) for view, store in stores.items()}
    log_skipped(done.skipped)
    return {
        "extracted": done.extracted,
        "reused": done.reused,
        "skipped": len(done.skipped),
        "store": folders.get(BACKBONE),
        "vlm_store": folders.get(VLM),
        "skipped_photos": done.skipped,
        "fingerprint": done.fingerprint,
    } | ({} if preview_ids(source, options) is None else {"is_whole": done.is_whole})


def is_trained(workspace: Workspace, options: CatalogueOptions, photos_fingerprint: str) -> bool:
    """Whether the newest training, published or not, was on exactly this data."""
    newest = next((run for run in reversed(workspace.readable_runs()) if run.record.parent is None), None)
    fingerprint = data_fingerprint(open_source(options.data, Choices.of(options)), options, photos_fingerprint)
    return newest is not None and not newest.fault() and newest.record.data_fingerprint == fingerprint
