"""A first model from a few photos of each class, for the time that the others take to extract. No torch."""

from collections import defaultdict

from zsl.data.source import Source
from zsl.options import ExtractOptions
from zsl.options.preview import PREVIEW_PHOTOS, PreviewOptions
from zsl.storage.workspace import Workspace, with_absolute_paths


def preview_ids(source: Source, options: ExtractOptions) -> set[str] | None:
    """The photos or texts to use, or None for all. They are spread over each class, as neighbours are often alike."""
    if source.vectors or not (isinstance(options, PreviewOptions) and options.preview):
        return None
    ids = sorted(source.texts.by_id if source.texts else source.photo_ids())
    test = {*source.split.test_seen, *source.split.test_unseen} if source.split else set()
    groups = defaultdict(list)
    for id, label in zip(ids, source.labels_of(ids), strict=True):
        groups[label, id in test or source.is_test(id)].append(id)
    return {each[step * len(each) // PREVIEW_PHOTOS] for each in groups.values() for step in range(PREVIEW_PHOTOS)}


def has_model_of_data(options: ExtractOptions) -> bool:
    """If so, that model answers meanwhile, and a preview would only put a worse one in its place."""
    published = Workspace(options.workspace).published()
    return published is not None and published.record.settings["data"] == with_absolute_paths(options).data
