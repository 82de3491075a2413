"""Whether the data has changed since the last training. No torch."""

from zsl.data.readers import open_source
from zsl.options import CatalogueOptions
from zsl.stages.extract import data_fingerprint
from zsl.storage.workspace import Workspace


def is_trained(workspace: Workspace, options: CatalogueOptions, photos_fingerprint: str) -> bool:
    """Whether the newest training, published or not, was on exactly this data."""
    newest = next((run for run in reversed(workspace.readable_runs()) if run.record.parent is None), None)
    fingerprint = data_fingerprint(open_source(options.data, options.encoding), options, photos_fingerprint)
    return newest is not None and not newest.fault() and newest.record.data_fingerprint == fingerprint
