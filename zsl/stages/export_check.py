"""Checking an ONNX export of 8-bit weights against its run, on the user's own photos."""

import logging
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from features.errors import ZslError
from features.files import write_json
from zsl.answering.loaded_run import LoadedRun
from zsl.options import HardwareOptions
from zsl.storage import onnx_script
from zsl.storage.export import FORMAT_VERSION
from zsl.training.unlabelled import Sample, sampled

log = logging.getLogger("zsl")

CHECK = "check.json"
N_PHOTOS = 64
MOST_MOVED = 0.1  # of a photo's probability, on average


def check_export(folder: Path, loaded: LoadedRun) -> None:
    """Write what the check found into the export, or refuse an export that answers otherwise than the run."""
    run, cpu = loaded.run, torch.device("cpu")
    files = sorted({*Sample.kept_by(run).photos.files, *loaded.labelled.photos.files} - {""})
    exported, theirs = onnx_script.Classifier(folder), dict[str, np.ndarray]()
    for file in (files[row] for row in sampled(files)):
        with suppress(OSError, ValueError):  # It is gone, or of a format that the script does not read.
            theirs[file] = exported.probabilities([onnx_script.read(Path(file))])[0]
        if len(theirs) == N_PHOTOS:
            break
    if not theirs:
        log.warning("The export is not checked, since none of the photos of run %s is at hand.", run.id)
        return
    photos = loaded.embedder.embed({file: Path(file) for file in theirs}, HardwareOptions(device="cpu"))
    classifier = loaded.classifier(cpu)
    ours = classifier.scores(loaded.embed(photos.take(), cpu))[:, classifier.known].softmax(1).numpy()
    found = np.stack([theirs[file] for file in photos.ids])
    n_agreeing, moved = int((ours.argmax(1) == found.argmax(1)).sum()), float(np.abs(ours - found).sum(1).mean() / 2)
    if not moved <= MOST_MOVED:
        raise ZslError(
            f"With 8-bit weights, the export agrees with run {run.id} on only {n_agreeing} of {len(ours)} photos, and "
            f"moves {moved:.0%} of their probability. Leave out `--small`, or use `--format zsl`."
        )
    log.info("Checked on %d of your photos: the export names the same class as the run for %d.", len(ours), n_agreeing)
    figures = {"n_photos": len(ours), "agreement": n_agreeing / len(ours), "probability_moved": moved}
    write_json(folder / CHECK, {"format_version": FORMAT_VERSION, **figures})
