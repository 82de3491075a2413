"""`zsl export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from flows import display
from flows.command import Result, command, load_model
from zsl.options import RunOptions
from zsl.options.using import ExportOptions


@command(ExportOptions, RunOptions, show=display.written)
def export(
    output: Annotated[Path, typer.Option(help="The folder to write: new, empty, or an earlier export.")], **options: Any
) -> Result:
    """Write the model to a folder that works on any machine, without the workspace or the photos."""
    model = load_model(options)
    return {"run_id": model.run_id, "format": options["format"], "output": str(model.export(output, **options))}
