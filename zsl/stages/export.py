"""`export`: a run as a folder that works without its workspace, with zsl or with ONNX Runtime."""

import logging
import os
import warnings
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from features.backbones import Backbone
from features.backbones.portable import PortableModel
from features.errors import ZslError
from features.strips import STEPS
from zsl.answering.loaded_run import LoadedRun
from zsl.data.labels import Entry
from zsl.embedding.embedder import Embedder
from zsl.labelling.labelled import Labelled
from zsl.options import HardwareOptions
from zsl.options.using import ONNX, ExportOptions
from zsl.prototypes import RelativeScorer
from zsl.registry import BACKBONE, VLM
from zsl.storage.export import GRAPH, exporting, write_onnx_companions, write_workspace
from zsl.storage.outputs import output_path
from zsl.storage.present import entries_of
from zsl.storage.run import Run
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.familiarity import Familiarity

log = logging.getLogger("zsl")

OPSET = 17
INPUTS = {BACKBONE: "pixels", VLM: "vlm_pixels"}
OUTPUTS = ["probabilities", "familiarity"]


def export(run: Run, output: str | os.PathLike[str], options: ExportOptions) -> Path:
    if not output or not (folder := output_path(output, run=run)):
        raise ZslError("Give `--output` the folder to write.")
    run.classifier(torch.device("cpu"))  # A damaged run shows here, and is not handed on.
    with exporting(folder := folder.resolve(), run, options.format) as draft:
        if options.format == ONNX:
            _write_onnx(draft, LoadedRun(run).unboxed)
        else:
            write_workspace(draft, run, _entries(run), _models_by_key(run))
    return folder


def _entries(run: Run) -> list[Entry]:
    """In the run's own views, as the export has no photos to extract them from."""
    brought = Labelled.of(run).brought
    return [
        replace(entry, models=run.record.models, views=brought.with_keys([each.key for each in entry.brought]).take())
        for entry in entries_of(run)
    ]


def _models_by_key(run: Run) -> dict[str | None, Backbone]:
    found = {}
    for view, model in run.record.models.items():
        try:
            found[model.key] = _model(run, view)
        except ZslError as error:
            if model.key:
                raise
            log.warning("The export has no backbone, and is for ready-made features. %s", error.with_flags())
    return found


def _model(run: Run, view: str) -> Backbone:
    embedder = Embedder.of(run).in_views(view)
    if not embedder.models[view].key:  # It is only presumed, so see that its vectors fit.
        embedder.embed({"": Image.new("RGB", (64, 64))}, HardwareOptions(device="cpu"))
    return embedder.backbone(view)


class WholeModel(nn.Module):
    def __init__(self, models: dict[str, PortableModel], classifier: Classifier, familiarity: Familiarity) -> None:
        super().__init__()
        self.familiarity = partial(familiarity.of_batch, allowed=classifier.known)
        self.models, self.embed = nn.ModuleDict(models), classifier.embed
        self.scores = RelativeScorer(*(each[classifier.known] for each in classifier.table))

    def forward(self, *pixels: Tensor) -> tuple[Tensor, Tensor]:
        """pixels: for each model, bytes (batch, height, width, 3).

        Returns the probabilities (batch, n_class) and the familiarity (batch,).
        """
        views = {view: model(each) for (view, model), each in zip(self.models.items(), pixels, strict=True)}
        with InOnePart():
            return self.scores(self.embed(views)).softmax(-1), self.familiarity(views)


class InOnePart(TorchFunctionMode):
    """Encoders cut their photos into parts to bound memory. A trace would fix the parts' sizes, and so the batch's."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        return (args[0],) if function is Tensor.split and len(result) == 1 else result


def _write_onnx(folder: Path, loaded: LoadedRun) -> None:
    run, classifier = loaded.run, loaded.classifier(torch.device("cpu"))
    if (record := run.record).reads_text:
        raise ZslError(
            f"Run {record.run_id} was trained on texts, and the ONNX export takes photos. Use `--format zsl`."
        )
    by_view = {view: PortableModel(_model(run, view)) for view in record.models}
    models = {INPUTS[view]: model for view, model in by_view.items()}
    examples = tuple(torch.zeros(1, *each.framing.crop[::-1], 3, dtype=torch.uint8) for each in models.values())
    whole = WholeModel(by_view, classifier, loaded.familiarity(torch.device("cpu")))
    # What does not depend on the photos is worked out here, once, so that the trace takes it as constant.
    whole.familiarity({view: torch.ones(1, record.widths[view]) for view in by_view})
    # Traced, because the encoders branch on their inputs, which `torch.export` refuses.
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        try:
            torch.onnx.export(
                whole,
                examples,
                str(folder / GRAPH),
                input_names=list(models),
                output_names=OUTPUTS,
                dynamic_axes={name: {0: "batch"} for name in (*models, *OUTPUTS)},
                opset_version=OPSET,
                dynamo=False,
            )
        except RuntimeError as error:
            reason = str(error).strip().split("\n")[0][:200]
            raise ZslError(f"Run {record.run_id} cannot be written as ONNX ({reason}). Use `--format zsl`.") from error
    inputs = {
        name: asdict(each.framing)
        | {
            "resample": Image.Resampling(each.framing.resample).name.lower(),
            "strips": STEPS if each.keeps_ends else None,
        }
        for name, each in models.items()
    }
    known = [name for name, is_known in zip(record.classes, classifier.known.tolist(), strict=True) if is_known]
    write_onnx_companions(folder, known, inputs)
