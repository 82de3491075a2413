"""The trained model as programs use it. Each method imports what it needs, so that listing needs no torch."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zsl.figures import summary
from zsl.options import AddOptions, ClassifyOptions, EvaluateOptions, HardwareOptions, SearchOptions
from zsl.run import REPORT, Run
from zsl.workspace import Workspace

if TYPE_CHECKING:
    import pyarrow as pa

StrPath = str | os.PathLike[str]


class Model:
    """One run of a workspace. Get one from `zsl.train` or `zsl.load`.

    Keyword options are those of the command of the same name.
    """

    def __init__(self, run: Run) -> None:
        self._run = run

    def __repr__(self) -> str:
        return f"<zsl.Model of {self.run_dir}>"

    @property
    def run_id(self) -> str:
        return self._run.id

    @property
    def run_dir(self) -> Path:
        return self._run.folder

    @property
    def metrics(self) -> dict[str, Any]:
        """The stored figures, as `zsl train --json` prints them."""
        return summary(self._run)

    def classify(
        self, inputs: StrPath | Iterable[StrPath], *, output: StrPath | None = None, **options: Any
    ) -> "pa.Table":
        """The likeliest classes of photos, folders or feature tables: id, rank, class_name, probability."""
        from zsl import answers, tables

        chosen, file = ClassifyOptions(**options), tables.output_path(output, ".parquet", ".csv")
        return tables.kept(answers.classify(self._run, _paths(inputs), chosen), file)

    def embed(
        self, inputs: StrPath | Iterable[StrPath], *, output: StrPath | None = None, **options: Any
    ) -> "pa.Table":
        """Photos, or the classes of a sheet, as vectors in the prototypes' space: id, embedding."""
        from zsl import answers, tables

        chosen, file = HardwareOptions(**options), tables.output_path(output, ".parquet")
        return tables.kept(answers.embed(self._run, _paths(inputs), chosen), file)

    def prototypes(self, **options: Any) -> "pa.Table":
        """The rows of prototypes.parquet, filtered or sorted."""
        from zsl.search import find_prototypes

        return find_prototypes(self._run, SearchOptions(**options))

    def evaluate(self, **options: Any) -> dict[str, Any]:
        """The figures, with few-shot rows for the episodes asked for."""
        from zsl.evaluation import evaluate_run

        return evaluate_run(self._run, EvaluateOptions(**options))

    def add(self, **options: Any) -> "Model":
        """Publish a new run that also knows the classes of `attributes`, `photos` or both."""
        from zsl.adding import add

        return Model(add(Workspace(self.run_dir.parents[1]), self.run_id, AddOptions(**options)))

    def report(self) -> Path:
        """Write the HTML report again, and return its path."""
        from zsl.report import report_run

        report_run(self._run)
        return self.run_dir / REPORT


def _paths(inputs: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(each) for each in inputs]
