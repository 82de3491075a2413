"""`export`: a run as a folder that works without its workspace, with zsl or with ONNX Runtime."""

import logging
import os
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from features.backbones import Backbone
from features.backbones.files import VLM
from features.backbones.portable import PortableModel
from features.errors import ZslError
from zsl.options import HardwareOptions
from zsl.options.export import ONNX, ExportOptions
from zsl.prototypes import RelativeScorer
from zsl.stages.steps.inputs import InputReader, vlm_of
from zsl.storage.export import GRAPH, exporting, write_onnx_companions, write_workspace
from zsl.storage.run import Record, Run
from zsl.storage.tables import output_path
from zsl.storage.weights import load_current
from zsl.zero_shot.classifier import Classifier

log = logging.getLogger("zsl")

OPSET = 17


def export(run: Run, output: str | os.PathLike[str], options: ExportOptions) -> Path:
    if not output or not (folder := output_path(output, run=run)):
        raise ZslError("Give `--output` the folder to write.")
    names, classifier = load_current(run, torch.device("cpu"))  # A damaged run shows here, and is not handed on.
    with exporting(folder := folder.resolve(), run, options.format) as draft:
        if options.format == ONNX:
            _write_onnx(draft, run.record, names, classifier)
        else:
            write_workspace(draft, run, [*_backbone_if_any(run.record), *_vlm(run.record)])
    return folder


def _backbone_if_any(record: Record) -> list[Backbone]:
    try:
        return _backbone(record)
    except ZslError as error:
        if record.backbone_key:
            raise
        log.warning("The export has no backbone, and is for ready-made features. %s", error.with_flags())
        return []


def _backbone(record: Record) -> list[Backbone]:
    if not record.n_backbone_features:
        return []
    reader = InputReader(record, with_vlm=False)
    if not record.backbone_key:  # The backbone is only presumed, so see that its vectors fit.
        reader.embed({"": Image.new("RGB", (64, 64))}, HardwareOptions(device="cpu"))
    return reader.models


def _vlm(record: Record) -> list[Backbone]:
    return [vlm_of(record)] if record.n_vlm_features else []


class WholeModel(nn.Module):
    def __init__(self, models: list[PortableModel], classifier: Classifier) -> None:
        super().__init__()
        self.models, self.embed = nn.ModuleList(models), classifier.embed
        self.scores = RelativeScorer(*(each[classifier.known] for each in classifier.table))

    def forward(self, *pixels: Tensor) -> Tensor:
        """pixels: for each model, bytes (batch, height, width, 3). Returns probabilities (batch, n_class)."""
        features = torch.cat([model(each) for model, each in zip(self.models, pixels, strict=True)], dim=1)
        with InOnePart():
            return self.scores(self.embed(features)).softmax(-1)


class InOnePart(TorchFunctionMode):
    """Encoders cut their photos into parts to bound memory. A trace would fix the parts' sizes, and so the batch's."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        return (args[0],) if function is Tensor.split and len(result) == 1 else result


def _write_onnx(folder: Path, record: Record, names: list[str], classifier: Classifier) -> None:
    if record.reads_text:
        raise ZslError(
            f"Run {record.run_id} was trained on texts, and the ONNX export takes photos. Use `--format zsl`."
        )
    found = [*_backbone(record), *_vlm(record)]
    models = {"vlm_pixels" if each.role == VLM else "pixels": PortableModel(each) for each in found}
    examples = tuple(torch.zeros(1, *each.framing.crop[::-1], 3, dtype=torch.uint8) for each in models.values())
    # Traced, because the encoders branch on their inputs, which `torch.export` refuses.
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        try:
            torch.onnx.export(
                WholeModel(list(models.values()), classifier),
                examples,
                str(folder / GRAPH),
                input_names=list(models),
                output_names=["probabilities"],
                dynamic_axes={name: {0: "batch"} for name in (*models, "probabilities")},
                opset_version=OPSET,
                dynamo=False,
            )
        except RuntimeError as error:
            reason = str(error).strip().split("\n")[0][:200]
            raise ZslError(f"Run {record.run_id} cannot be written as ONNX ({reason}). Use `--format zsl`.") from error
    inputs = {
        name: asdict(each.framing) | {"resample": Image.Resampling(each.framing.resample).name.lower()}
        for name, each in models.items()
    }
    known = [name for name, is_known in zip(names, classifier.known.tolist(), strict=True) if is_known]
    write_onnx_companions(folder, known, inputs)
