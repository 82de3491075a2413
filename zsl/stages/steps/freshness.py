"""Whether the data has changed since the last training, and whether a new model is worse. No torch."""

from typing import Any

from zsl.data.readers import open_source
from zsl.options import CatalogueOptions
from zsl.report.figures import percent
from zsl.stages.extract import data_fingerprint
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace


def is_trained(workspace: Workspace, options: CatalogueOptions, photos_fingerprint: str) -> bool:
    """Whether the newest training, published or not, was on exactly this data."""
    newest = next((run for run in reversed(workspace.runs()) if run.record.parent is None), None)
    fingerprint = data_fingerprint(open_source(options.data, options.encoding), options, photos_fingerprint)
    return newest is not None and not newest.missing() and newest.record.data_fingerprint == fingerprint


def reason_to_hold_back(validation: dict[str, Any], published: Run | None, margin: float | None) -> str | None:
    if published is None or margin is None:
        return None
    for figure, classes in (("zero_shot", "held-out"), ("seen", "seen")):
        before, now = published.record.validation[figure], validation[figure]
        if before is not None and now is not None and now < before - margin:
            return f"validation accuracy on {classes} classes fell from {percent(before)} to {percent(now)}"
    return None
