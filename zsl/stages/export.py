"""`export`: a run as a folder that works without its workspace, with zsl or with ONNX Runtime."""

import logging
import os
from dataclasses import asdict, replace
from pathlib import Path

import torch
from PIL import Image

from features.backbones import Backbone
from features.backbones.portable import PortableModel
from features.errors import ZslError
from features.strips import STEPS
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.ranker import acceptance_of, announce
from zsl.data.entries import Entry
from zsl.embedding.embedder import Embedder
from zsl.labelling.brought import views_to_keep
from zsl.labelling.labelled import Labelled
from zsl.options import HardwareOptions, ModelSettings
from zsl.options.using import ONNX, ExportOptions
from zsl.registry import MIDDLE, VLM, outputs_among
from zsl.stages.export_check import check_export
from zsl.storage.export import GRAPH, exporting, write_onnx_companions, write_workspace
from zsl.storage.onnx_graph import INPUTS, write_graph
from zsl.storage.outputs import output_path
from zsl.storage.present import entries_of
from zsl.storage.run import Run

log = logging.getLogger("zsl")


def export(run: Run, output: str | os.PathLike[str], options: ExportOptions) -> Path:
    if not output or not (folder := output_path(output, run=run)):
        raise ZslError("Give `--output` the folder to write.")
    run.classifier(torch.device("cpu"))  # A damaged run shows here, and is not handed on.
    is_small = options.small or run.record.is_small_export
    loaded = LoadedRun(run).chosen(is_small)
    announce(acceptance_of(loaded.unboxed, options.accept))
    with exporting(folder := folder.resolve(), run, options.format) as draft:
        if options.format == ONNX:
            _write_onnx(draft, loaded.unboxed, options.accept, is_small)
        else:
            write_workspace(draft, run, _entries(run), _models_by_key(run, loaded.embedder.models))
            if loaded.fit:
                Run(draft / "runs" / run.id).write_record(replace(run.record, is_small_export=True))
    return folder


def _entries(run: Run) -> list[Entry]:
    """In the run's own views, as the export has no photos to extract them from."""
    held = set((brought := Labelled.of(run).brought).keys)
    return [
        replace(entry, models=run.record.models, views=views_to_keep(brought.with_keys(entry.brought)))
        if set(entry.brought) <= held
        else entry  # Some of its statements have been undone, and their undo may be.
        for entry in entries_of(run)
    ]


def _models_by_key(run: Run, models: dict[str, ModelSettings]) -> dict[str | None, Backbone]:
    found = {}
    for view, model in models.items():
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


def _write_onnx(folder: Path, loaded: LoadedRun, accept: float | None, is_small: bool) -> None:
    run, classifier = loaded.run, loaded.classifier(torch.device("cpu"))
    if (record := run.record).reads_text:
        raise ZslError(
            f"Run {record.run_id} was trained on texts, and the ONNX export takes photos. Use `--format zsl`."
        )
    models = loaded.embedder.models
    own = {VLM: MIDDLE} if MIDDLE in models else {}  # That model gives both views.
    by_view = {view: PortableModel(_model(run, own.get(view, view))) for view in outputs_among(models)}
    try:
        write_graph(folder / GRAPH, by_view, classifier, loaded.familiarity(torch.device("cpu")), is_small)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().split("\n")[0][:200]
        raise ZslError(f"Run {record.run_id} cannot be written as ONNX ({reason}). Use `--format zsl`.") from error
    inputs = {
        INPUTS[view]: asdict(each.framing)
        | {
            "resample": Image.Resampling(each.framing.resample).name.lower(),
            "strips": STEPS if each.keeps_ends else None,
        }
        for view, each in by_view.items()
    }
    known = [name for name, is_known in zip(record.classes, classifier.known.tolist(), strict=True) if is_known]
    write_onnx_companions(folder, known, inputs, loaded.figures.for_scripts(accept, loaded.fit))
    if is_small:
        check_export(folder, loaded)
