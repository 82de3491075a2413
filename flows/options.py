"""The options that only flows have, and function signatures made from declared options."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import MISSING, Field, dataclass, fields
from typing import Any, Literal

from zsl.options import (
    AcceptOptions,
    CatalogueOptions,
    EventOptions,
    ExtractOptions,
    Options,
    PreviewOptions,
    TrainOptions,
    option,
)

# The options that belong to one catalogue, which a run on other data must not inherit.
CATALOGUE = (
    *("data", "attributes", "split", "column", "missing", "encoding", "group", "boxes"),
    *("data_column", "labels_from"),
)
LISTS = ("column", "missing", "data_column")


@dataclass(frozen=True, kw_only=True)
class ClusterOptions(Options):
    workers: int = option(1, "Extract with this many local Dask workers, if more than one.", least=1)
    scheduler: str | None = option(None, "Extract on the Dask cluster at this address.")


@dataclass(frozen=True, kw_only=True)
class PublishOptions(Options):
    margin: float = option(
        0.05, "Hold a triggered run back if its validation accuracy falls by more than this.", least=0, most=1
    )
    keep_runs: int | None = option(None, "After training, delete all but this many runs. Default: keep all.", least=1)


@dataclass(frozen=True, kw_only=True)
class ExtractFlowOptions(ClusterOptions, ExtractOptions, CatalogueOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class TrainFlowOptions(PreviewOptions, PublishOptions, ClusterOptions, TrainOptions):
    triggered: bool = option(False, "Set by the trigger: do nothing if the data is unchanged, and apply the margin.")


@dataclass(frozen=True, kw_only=True)
class ServeOptions(AcceptOptions, EventOptions, PublishOptions, ClusterOptions, TrainOptions):
    inbox: str | None = option(None, "A folder whose photos are classified as they arrive, into predictions/.")
    inbox_boxes: str | None = option(None, "A detector's boxes for the inbox. Default: those of --boxes.")
    cron: str | None = option(
        None, "When to scan for new photos, in UTC. Default: DATA every 15 minutes, the inbox every minute."
    )
    port: int = option(4200, "The port of Prefect's server on localhost.", least=1, most=65535)


def declared(*classes: type[Options], without: Iterable[str] = ()) -> list[Field[Any]]:
    by_name = {each.name: each for options in classes for each in fields(options)}
    return [each for name, each in by_name.items() if name not in without]


def value_type(each: Field[Any]) -> Any:
    """The option's type, narrowed to its choices."""
    if not each.metadata["choices"]:
        return each.type
    choice: Any = Literal[each.metadata["choices"]]
    return choice if each.type is str else list[choice] | None


def parameter(each: Field[Any], annotation: Any, missing: Any = inspect.Parameter.empty) -> inspect.Parameter:
    default = missing if each.default is MISSING else each.default
    return inspect.Parameter(each.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def set_signature(function: Callable[..., Any], parameters: list[inspect.Parameter]) -> None:
    """Typer and Prefect both learn a function's options from its signature."""
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    function.__annotations__ = {each.name: each.annotation for each in parameters}
