"""The `zsl` command. Each command imports what it needs, so that the quick ones stay quick."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import zsl
from flows import display
from flows.command import Result, command, load_model, run_app, typed
from flows.commands import additions, export, inbox, review, scoring, web  # noqa: F401
from flows.options import CATALOGUE, ClusterOptions, ServeOptions
from zsl import options as declared
from zsl.options import PreviewOptions
from zsl.papers.options import ReproduceOptions

main = run_app

OptionalData = Annotated[
    str | None,
    typer.Argument(help=f"{declared.DATA_HELP} Without it: --attributes alone or, with neither, the published run's."),
]


@command(declared.TrainOptions, show=display.demo, without=[*CATALOGUE, "box_threshold"])
def demo(**options: Any) -> Result:
    """Run the whole pipeline on a small catalogue that it draws itself."""
    from flows.local import run_training_flow
    from zsl.stages.demo import with_demo

    result = run_training_flow(options := with_demo(options))
    unseen = Path(options["split"]).read_text().splitlines()[0]
    photo = Path(options["data"], unseen, "01.jpg")
    arguments = ["classify", str(photo), "--explain", "--workspace", options["workspace"]]
    return result | {"next": display.command_line("zsl", *arguments)}


@command(declared.CatalogueOptions, show=display.check)
def check(
    data: Annotated[str | None, typer.Argument(help=f"{declared.DATA_HELP} Without it: the sheet alone.")] = None,
    **options: Any,
) -> Result:
    """Show what is understood of the photos, the sheet and the split, and what is wrong, without extracting."""
    del options["workspace"]
    return zsl.check(data, **options)


@command(declared.TrainOptions, ClusterOptions, PreviewOptions, show=display.scores)
def run(context: typer.Context, data: OptionalData = None, **options: Any) -> Result:
    """Train as a Prefect flow, which can extract with several workers. It needs no server."""
    from flows.local import run_training_flow

    return run_training_flow(options | {"data": data or ""}, typed(context, options))


@command(declared.ExtractOptions, show=display.extraction)
def extract(**options: Any) -> Result:
    """Compute the features of new and changed photos."""
    return zsl.extract(**options)


@command(declared.TrainOptions, show=display.scores)
def train(context: typer.Context, data: OptionalData = None, **options: Any) -> Result:
    """Make a model from photos, a sheet of classes or both, and publish it."""
    return zsl.train(data, **typed(context, options)).metrics


@command(declared.ClassifyOptions, declared.HandOffOptions, declared.RunOptions, show=display.predictions)
def classify(
    inputs: Annotated[list[str], typer.Argument(help="Photos, videos, folders, or tables of photos or features.")],
    output: Annotated[
        Path | None,
        typer.Option(help="Write the answers to this .parquet or .csv file, or .json for the MegaDetector format."),
    ] = None,
    **options: Any,
) -> Result:
    """Name the class of each photo."""
    model = load_model(options)
    table = model.classify(inputs, output=output, **options)
    rows = {"output": str(output), "rows": len(table)} if output else {"predictions": table.to_pylist()}
    return {"run_id": model.run_id, **rows} | {name: options[name] for name in display.HAND_OFFS if options[name]}


@command(declared.EmbedOptions, declared.RunOptions, show=display.written)
def embed(
    inputs: Annotated[list[str], typer.Argument(help="Photos, folders, feature tables, or one sheet.")],
    output: Annotated[Path, typer.Option(help="The .parquet file to write.")],
    **options: Any,
) -> Result:
    """Write photos, or a sheet's classes, as vectors in the prototypes' space."""
    model = load_model(options)
    return {"run_id": model.run_id, "output": str(output), "rows": len(model.embed(inputs, output=output, **options))}


@command(declared.SearchOptions, declared.RunOptions, show=display.prototypes)
def prototypes(**options: Any) -> Result:
    """List or search the classes."""
    model = load_model(options)
    return {"run_id": model.run_id, "prototypes": model.prototypes(**options).drop_columns("prototype").to_pylist()}


@command(declared.RunOptions, show=display.written)
def report(**options: Any) -> Result:
    """Write the run's HTML report again, with its latest figures."""
    model = load_model(options)
    return {"run_id": model.run_id, "report": str(model.report())}


@command(ReproduceOptions, show=display.reproduced)
def reproduce(**options: Any) -> Result:
    """Train and evaluate a paper's network, and show our figures beside the paper's."""
    return zsl.reproduce(**options)


@command(show=display.runs)
def runs(**options: Any) -> Result:
    """List the runs, and show which one is published."""
    return {"runs": zsl.runs(**options)}


@command(show=display.promoted)
def promote(run: Annotated[str, typer.Argument(help="A run's id, from `zsl runs`.")], **options: Any) -> Result:
    """Publish a run: one that was held back, or an older one to roll back."""
    return {"run_id": zsl.promote(run, **options).run_id}


@command(declared.PruneOptions, show=display.pruned)
def prune(**options: Any) -> Result:
    """Delete old runs."""
    return {"deleted": zsl.prune(**options)}


@command(ServeOptions, show=display.serving)
def serve(
    data: Annotated[
        str | None, typer.Argument(help="What to watch and train on. Default: the published run's, or the demo.")
    ] = None,
    **options: Any,
) -> Iterator[Result]:
    """Start Prefect's server, a worker and the deployments, until Ctrl-C."""
    from flows.serve import serving

    return serving(ServeOptions(data=data or "", **options))
