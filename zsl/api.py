"""The library's functions. Keyword options are those of the command of the same name."""

import os
from typing import Any

from zsl.model import Model, StrPath
from zsl.options import CatalogueOptions, ExtractOptions, PruneOptions, TrainOptions
from zsl.papers.options import ReproduceOptions
from zsl.workspace import Workspace


def check(data: StrPath, **options: Any) -> dict[str, Any]:
    """What is understood of the photos, the sheet and the split. Raises `ZslError` for what is wrong."""
    from zsl.checking import describe_catalogue

    return describe_catalogue(CatalogueOptions(data=os.fspath(data), **options))


def extract(data: StrPath, **options: Any) -> dict[str, Any]:
    """Compute the features of new and changed photos. Returns the counts and the store's folder."""
    from zsl import extraction

    return extraction.extract(ExtractOptions(data=os.fspath(data), **options))


def train(data: StrPath, **options: Any) -> Model:
    """Extract what is missing, train, evaluate and publish."""
    from zsl.checking import preview_catalogue

    chosen = TrainOptions(data=os.fspath(data), **options)
    preview_catalogue(chosen)

    from zsl import training

    return Model(training.train(chosen))


def load(workspace: StrPath | None = None, *, run: str | None = None) -> Model:
    """The workspace's published run, or the one with this id."""
    return Model(Workspace(workspace).find(run))


def reproduce(dataset: str, **options: Any) -> dict[str, Any]:
    """Train and evaluate a paper's network. Returns `few_shot` rows with our figure and the paper's."""
    chosen = ReproduceOptions(dataset=dataset, **options)

    from zsl.papers import reproduce as papers

    return papers.reproduce(chosen)


def runs(workspace: StrPath | None = None) -> list[dict[str, Any]]:
    """The workspace's runs, oldest first."""
    place = Workspace(workspace)
    published = place.published()
    return [
        {
            "run_id": run.id,
            "published": run == published,
            "held_back": run.record.held_back,
            "parent": run.record.parent,
            "data": run.record.settings["data"],
            "validation": run.record.validation,
        }
        for run in place.runs()
    ]


def promote(run: str, *, workspace: StrPath | None = None) -> Model:
    """Publish a run: one that was held back, or an older one to roll back."""
    return Model(Workspace(workspace).promote(run))


def prune(**options: Any) -> list[str]:
    """Delete old runs, and return their ids."""
    chosen = PruneOptions(**options)
    return Workspace(chosen.workspace).prune(chosen.keep)
