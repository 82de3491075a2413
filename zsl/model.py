"""The trained model as programs use it. Each method imports what it needs, so that listing needs no torch."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from features.errors import ZslError
from features.files import hold
from features.host import host_settings_restored
from zsl.options import (
    AcceptOptions,
    AddOptions,
    ClassifyOptions,
    EmbedOptions,
    EvaluateOptions,
    HandOffOptions,
    Options,
    ScoringOptions,
    SearchOptions,
)
from zsl.options.using import ExportOptions, FindOptions, ReviewOptions
from zsl.report.figures import summary
from zsl.storage.figures import Figures
from zsl.storage.run import REPORT, Run

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa
    from PIL.Image import Image
    from torch import Tensor

    from zsl.answering.loaded_run import LoadedRun

StrPath: TypeAlias = str | os.PathLike[str]
Codes: TypeAlias = str | float | Sequence[str | float]
PathOrTable: TypeAlias = "StrPath | pd.DataFrame | pa.Table"
Inputs: TypeAlias = "PathOrTable | Image | np.ndarray | Tensor | Iterable[StrPath | Image | np.ndarray | Tensor]"

Chosen = TypeVar("Chosen", bound=Options)


def options_from(kind: type[Chosen], keywords: dict[str, Any]) -> Chosen:
    """A function's keywords as options. Those that take a file's path also take its content in memory."""
    given = dict(keywords)
    for name in ("data", "attributes", "photos", "labels", "unlabelled"):
        if name in given and not isinstance(given[name], str | os.PathLike | None):
            from zsl.data.memory import as_input

            given[name] = as_input(given[name], name)
    if not isinstance(split := given.get("split"), str | os.PathLike | None):
        if not isinstance(split, Iterable):
            raise ZslError(f"`split` cannot be of type {type(split).__name__}. Give a path or a list of class names.")
        given["split"] = list(map(str, split))
    return kind.pick(given)


class Model:
    """One run of a workspace. Get one from `zsl.train` or `zsl.load`.

    It loads its weights and its backbone when they are first needed, and keeps them.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        hold(run.folder, self)  # against the pruning that follows each `add`

    def __repr__(self) -> str:
        return f"<zsl.Model of {self.run_dir}>"

    def __getstate__(self) -> dict[str, Run]:
        """A copy for another process loads its own weights."""
        return {"_run": self._run}

    @cached_property
    def _loaded(self) -> "LoadedRun":
        from zsl.answering.loaded_run import LoadedRun

        return LoadedRun(self._run)

    @property
    def run_id(self) -> str:
        """The run's id, which is its time in UTC."""
        return self._run.id

    @property
    def run_dir(self) -> Path:
        """The folder of the run's files."""
        return self._run.folder

    @property
    def metrics(self) -> dict[str, Any]:
        """The stored figures, as `zsl train --json` prints them."""
        return summary(self._run)

    def acceptance(self, accept: float = 0.95) -> dict[str, Any]:
        """Say which answers need no person.

        Args:
            accept: As for `classify`.

        Returns:
            The `threshold` of probability or None, the `share` of answers that reach it, its `source` and `n_photos`.
            Without a threshold, `more_answers` in an audit or `more_labels` in DATA say about what it takes.
        """
        AcceptOptions(accept=accept)
        return asdict(Figures.of(self._run).acceptance(accept))

    @host_settings_restored()
    def classify(
        self,
        inputs: Inputs,
        *,
        output: StrPath | None = None,
        among: StrPath | Sequence[str] = ClassifyOptions.among,
        top: int = ClassifyOptions.top,
        head: str = ClassifyOptions.head,
        explain: bool = False,
        transductive: bool = False,
        small: bool = False,
        cascade: bool = False,
        unknown: float | None = ClassifyOptions.unknown,
        accept: float | None = None,
        confidence: float | None = None,
        by: str | None = None,
        fall_back: str | None = None,
        sure: float = ClassifyOptions.sure,
        boxes: StrPath | None = None,
        box_threshold: float = ScoringOptions.box_threshold,
        event: str | float | None = None,
        events: StrPath | None = None,
        report: StrPath | None = None,
        sort: StrPath | None = None,
        link: bool = False,
        camtrap_dp: StrPath | None = None,
        deployments: StrPath | None = None,
        data_column: Mapping[str, str] | None = None,
        labels_from: str | None = None,
        encoding: str | None = None,
        precision: str = ClassifyOptions.precision,
        device: str = ClassifyOptions.device,
    ) -> "pa.Table":
        """Name the likeliest classes of each photo.

        Args:
            inputs: Paths of photos, videos, folders or feature tables; PIL images; arrays or tensors of pixels (RGB, 0
                to 255 or 0 to 1, channels first or last); a list of those; a matrix of features; a pandas or Arrow
                table. Pictures and rows in memory have the ids "0", "1" and so on.
            output: A .parquet or .csv file to write the answers to, or a .json file for the MegaDetector format.
            among: The classes that may be the answer: "all", "seen", "unseen", a list or a text file of names, or
                "COLUMN=VALUE" for those that have this value in the sheet.
            top: How many classes to list per photo.
            head: How classes score a photo. Learned heads name only classes that have photos.
            explain: Add the column `explanation`: what speaks for the winner against the runner-up, and the
                nearest labelled photo of each.
            transductive: Let the whole batch of photos refine the prototypes.
            small: Use the small model, which needs the backbone alone.
            cascade: Let the small model answer where it is sure, and both models the rest. Adds `answered_by`.
            unknown: Answer "unknown" for photos of none of the classes, at the cost of this share of known ones. Such
                a row has the likeliest class in `nearest_class`, and that class's `probability`. 0 turns it off.
            accept: Add the column `accepted`, for the answers that need no person. With 90% confidence, this share of
                them is right, such as 0.95.
            confidence: In place of `top`, list as few classes as hold the truth this often, such as 0.9.
            by: A column of the sheet, such as "family". `class_name` then holds its values, with their classes'
                probabilities summed.
            fall_back: Such a column, for the photos whose class is in doubt. Adds `level`: "class" or its title.
            sure: With `fall_back`, the probability from which the class is named.
            boxes: A detector's results for these photos, in the MegaDetector format. Each box is answered, and rows
                gain `box`. A frame without one is "empty".
            box_threshold: The detector's confidence above which a box counts.
            event: Judge frames together: a column's title, "folder", or a gap in seconds. Rows gain `event`.
            events: A .csv or .parquet file to write a row for each event and class to.
            report: An .html file to list and plot the sightings in.
            sort: A folder to copy the photos into, with a folder for each class.
            link: With `sort`, make symbolic links in place of copies.
            camtrap_dp: A folder to write the sightings to, as a Camtrap DP package.
            deployments: With `camtrap_dp`, a table of each camera's coordinates, start, end and time zone.
            data_column: As for `zsl.train`.
            labels_from: As for `zsl.train`.
            encoding: As for `zsl.train`.
            precision: As for `zsl.train`.
            device: As for `zsl.train`.

        Returns:
            A table of `id`, `rank`, `class_name`, `probability`, `familiarity` and `nearest_class`.
        """
        options, wanted = ClassifyOptions.pick(locals()), HandOffOptions.pick(locals())
        from zsl.data.memory import as_queries
        from zsl.stages.classify import classify_and_write

        return classify_and_write(self._loaded, as_queries(inputs), options, output, wanted)

    @host_settings_restored()
    def embed(
        self,
        inputs: Inputs,
        *,
        output: StrPath | None = None,
        accept: float | None = None,
        column: Mapping[str, str] | None = None,
        missing: Codes | None = None,
        encoding: str | None = None,
        precision: str = EmbedOptions.precision,
        device: str = EmbedOptions.device,
    ) -> "pa.Table":
        """Give photos, or the classes of a sheet, as vectors in the prototypes' space.

        Args:
            inputs: As for `classify`, or one sheet.
            output: A .parquet file to write the vectors to.
            accept: As for `classify`. Adds `threshold`, the probability from which an answer is accepted, or null.
            column: As for `zsl.train`, for columns of the sheet that the run does not know.
            missing: As for `zsl.train`, besides the run's own.
            encoding: As for `zsl.train`.
            precision: As for `zsl.train`.
            device: As for `zsl.train`.

        Returns:
            A table of `id`, `embedding` and, for photos, `familiarity`.
        """
        options = EmbedOptions.pick(locals())
        from zsl.data.memory import as_queries
        from zsl.stages.embed import embed
        from zsl.storage import outputs

        queries = as_queries(inputs)
        file = outputs.output_path(output, ".parquet", inputs=queries, run=self._run)
        return outputs.kept(embed(self._loaded, queries, options), file)

    @host_settings_restored()
    def prototypes(
        self, *, unseen: bool = False, near: str | None = None, search: str | None = None, top: int | None = None
    ) -> "pa.Table":
        """List or search the classes.

        Args:
            unseen: Only the classes that have no photos.
            near: Sort by distance from this class.
            search: Sort by fit to a partial description, such as "red wings, hooked bill".
            top: The most rows to give. Default: all, or 10 when sorting.

        Returns:
            Rows of prototypes.parquet.
        """
        options = SearchOptions.pick(locals())
        from zsl.answering.class_search import find_prototypes

        return find_prototypes(self._run, options)

    @host_settings_restored()
    def evaluate(
        self,
        data: "PathOrTable | None" = None,
        *,
        among: StrPath | Sequence[str] = ScoringOptions.among,
        boxes: StrPath | None = None,
        box_threshold: float = ScoringOptions.box_threshold,
        event: str | float | None = None,
        way: int | Sequence[int] | None = None,
        shot: int | Sequence[int] | None = None,
        query: int | None = None,
        episodes: int = EvaluateOptions.episodes,
        head: str | Sequence[str] | None = None,
        noise: float = EvaluateOptions.noise,
        transductive: bool = False,
        small: bool = False,
        seed: int = EvaluateOptions.seed,
        data_column: Mapping[str, str] | None = None,
        labels_from: str | None = None,
        encoding: str | None = None,
        precision: str = ScoringOptions.precision,
        device: str = EvaluateOptions.device,
    ) -> dict[str, Any]:
        """Score the run on labelled photos or, without them, zero-shot, generalized and on few-shot episodes.

        Args:
            data: Labelled photos, in any form that `zsl.train` takes. The options of episodes do not go with it.
            among: With `data`, as for `classify`. Photos of other classes are left out.
            boxes: As for `classify`.
            box_threshold: As for `classify`.
            event: As for `classify`.
            way: Classes per episode. Default: 5, and all up to 100.
            shot: Example photos per class. Default: 1 and 5.
            query: Test photos per class. Default: 15, or fewer in a small catalogue.
            episodes: Episodes per row.
            head: How examples score a photo. Default: "prototype".
            noise: The share of example photos that belong to another class.
            transductive: Also score with the unlabelled test photos refining the prototypes.
            small: Score the small model. `small` in the result compares it with the full one.
            seed: Fixes the episodes.
            data_column: As for `zsl.train`.
            labels_from: As for `zsl.train`.
            encoding: As for `zsl.train`.
            precision: As for `zsl.train`.
            device: As for `zsl.train`.

        Returns:
            Without `data`: `metrics`, with the `few_shot` rows that were asked for. Both have `per_class`, with
            `precision` and `recall`, and `confusion_matrix`. With it: `accuracy` and `top5`,
            as means over classes, `photo_accuracy`, `n_photos`, `per_class`, `confusions`, `calibration_error`,
            the shares `refused` as unknown, the photos that were left out (`trained_on`, `unknown_labels`), and the
            path of a `report`.
        """
        options, scoring = EvaluateOptions.pick(locals()), ScoringOptions.pick(locals())
        small = small or self._run.record.is_small_export
        if data is not None:
            if given := options.changed() - {"device"}:
                raise ZslError(f"`--{min(given)}` is for the run's own photos. Leave it or DATA out.")
            from zsl.data.memory import as_input
            from zsl.stages.evaluate_data import evaluate_data
            from zsl.stages.evaluate_small import evaluate_small_on

            return (evaluate_small_on if small else evaluate_data)(self._loaded, as_input(data, "data"), scoring)
        if given := scoring.changed() & {"among", "boxes", "event", "data_column", "labels_from"}:
            flag = min(given).replace("_", "-")
            raise ZslError(f"`--{flag}` is for your own labelled photos. Give those as DATA, or leave it out.")
        from zsl.stages.evaluate import evaluate_run
        from zsl.stages.evaluate_small import evaluate_small

        return (evaluate_small if small else evaluate_run)(self._loaded, options)

    @host_settings_restored()
    def add(
        self,
        *,
        attributes: "PathOrTable | None" = None,
        photos: "PathOrTable | None" = None,
        labels: "PathOrTable | None" = None,
        unlabelled: "PathOrTable | None" = None,
        boxes: StrPath | None = None,
        box_threshold: float = ScoringOptions.box_threshold,
        undo: str | None = None,
        restore: str | None = None,
        column: Mapping[str, str] | None = None,
        missing: Codes | None = None,
        data_column: Mapping[str, str] | None = None,
        labels_from: str | None = None,
        encoding: str | None = None,
        precision: str = AddOptions.precision,
        device: str = AddOptions.device,
    ) -> "Model":
        """Give the published run classes, photos or decisions, or take an addition back. It learns as `train` would.

        Args:
            attributes: A sheet with a row for each new class: a file, or a pandas or Arrow table.
            photos: A folder of class folders, one class's folder, or a feature table (a file, pandas or Arrow).
            labels: Decisions: a table with the columns `id` and `label`, which is a class, "reject" or empty. In a
                survey, `box` may name one box of the frame.
            unlabelled: As for `zsl.train`. Default: what the run has been learning from.
            boxes: A detector's results for `photos`. A photo's label holds for its boxes.
            box_threshold: As for `classify`.
            undo: The id of an addition to take back, from `zsl.additions`.
            restore: The id of an addition that was taken back, to have again.
            column: As for `zsl.train`, for columns of the sheet that the run does not know.
            missing: As for `zsl.train`, besides the run's own.
            data_column: As for `zsl.train`.
            labels_from: As for `zsl.train`.
            encoding: As for `zsl.train`.
            precision: As for `zsl.train`.
            device: As for `zsl.train`.

        Returns:
            The new run, which is published. This model stays as it is.
        """
        options = options_from(AddOptions, locals())
        from zsl.stages.add import add

        return Model(add(self._run, options))

    @host_settings_restored()
    def rename(self, old: str, new: str, *, device: str = AddOptions.device) -> "Model":
        """Rename a class of the published run, or merge it into another. Your sheet and folders stay as they are.

        Args:
            old: The class's name.
            new: Its new name, or the class to merge it into.
            device: As for `zsl.train`.

        Returns:
            The new run, which is published. This model stays as it is.
        """
        from zsl.stages.add import rename

        return Model(rename(self._run, str(old), str(new), device))

    def labels(self, *, output: StrPath | None = None) -> "pa.Table":
        """List every photo's label in this run. A rejected photo has none, and is left out.

        Args:
            output: A .csv or .parquet file to write the rows to. `zsl.train` takes it as `data`.

        Returns:
            A table of `id`, `label`, `origin` ("training", "test" or "added"), `file` and `box`. A frame has a row
            for each labelled box.
        """
        from zsl.stages.promote import list_labels
        from zsl.storage import outputs

        file = outputs.output_path(output, ".parquet", ".csv", run=self._run)
        return outputs.kept(list_labels(self._run), file)

    @host_settings_restored()
    def review(
        self,
        *,
        output: StrPath | None = None,
        reason: str | None = None,
        top: int | None = None,
        accept: float | None = None,
        unknown: float | None = ReviewOptions.unknown,
        device: str = ReviewOptions.device,
    ) -> "pa.Table":
        """Rank the labelled photos and the inbox's by how much they need a person's look.

        Args:
            output: A .csv or .parquet file to write the rows to. Once corrected, `add` takes it as `labels`.
            reason: Only the rows with this reason, which is
                "unknown", "label", "duplicate", "uncertain" or "empty".
                "audit" draws a random sample of the inbox, whose answers measure the model.
            top: The most rows to give. Default: all, or enough for an audit.
            accept: As for `classify`. The accepted photos come last, and an audit draws among those that may be.
            unknown: As for `classify`.
            device: As for `zsl.train`.

        Returns:
            A table of `id`, `reason`, `label`, `suggested`, `probability`, `duplicate_of`, `file`, `event` and `box`.
            Its `was`, `key` and `run_id` let `add` know each photo, and what has changed since. Unknown photos that
            look alike share a number in `alike`.
        """
        options = ReviewOptions.pick(locals())
        from zsl.answering.review import review
        from zsl.storage import outputs

        file = outputs.output_path(output, ".parquet", ".csv", run=self._run)
        return outputs.kept(review(self._loaded, options), file)

    @host_settings_restored()
    def find(
        self,
        text: str | None = None,
        *,
        like: StrPath | None = None,
        class_: str | None = None,
        top: int = FindOptions.top,
        precision: str = FindOptions.precision,
        device: str = FindOptions.device,
    ) -> "pa.Table":
        """Rank the stored photos by a text, a photo or a class.

        Args:
            text: What the photos show. It needs a run with a vision-language model.
            like: A photo's file, or the id of a stored photo.
            class_: A class's name, as for `--class`.
            top: The most photos to give.
            precision: As for `zsl.train`.
            device: As for `zsl.train`.

        Returns:
            A table of `id`, `score`, `origin`, `label` and `file`, the best first.
        """
        options = FindOptions.pick(locals())
        from zsl.answering.photo_search import find

        return find(self._loaded, options)

    @host_settings_restored()
    def export(
        self, output: StrPath, *, format: str = ExportOptions.format, accept: float | None = None, small: bool = False
    ) -> Path:
        """Write the model to a folder that works on any machine, without the workspace or the photos.

        Args:
            output: The folder to write: new, empty, or an earlier export.
            format: "zsl", which `zsl.load` opens, or "onnx", for programs without torch.
            accept: As for `classify`. The script of an ONNX export then marks the accepted answers by default.
            small: Export the small model alone. As ONNX it has 8-bit weights, and is checked on your photos.

        Returns:
            The folder.
        """
        options = ExportOptions.pick(locals())
        from zsl.stages.export import export

        return export(self._run, output, options)

    def report(self) -> Path:
        """Write the HTML report again, and return its path."""
        from zsl.report.page import report_run

        report_run(self._run)
        return self.run_dir / REPORT
