"""What a run keeps in order to judge its answers: the margins of validation photos, and its photos' signatures."""

import logging

import torch

from features.errors import ZslError
from zsl.storage.additions import load_additions
from zsl.storage.examples import load_examples
from zsl.storage.run import VALIDATION, Run
from zsl.storage.tensors import flatten, read_tensors, unflatten, write_tensors
from zsl.storage.weights import PLAIN, load_trained
from zsl.zero_shot.conformal import Margins
from zsl.zero_shot.signatures import Signatures

log = logging.getLogger("zsl")

CPU = torch.device("cpu")


def write_validation(run: Run, signatures: Signatures, margins: Margins, without_vlm: Margins | None) -> None:
    tensors = flatten(signatures, ".signatures") | flatten(margins, ".margins")
    write_tensors(run.folder / VALIDATION, tensors | (flatten(without_vlm, f"{PLAIN}.margins") if without_vlm else {}))


def load_margins(run: Run, with_vlm: bool) -> Margins:
    if not (run.folder / VALIDATION).exists():
        remedy = "Train again" if run.record.has_photos else "Train with photos"
        raise ZslError(f"Run {run.id} has no validation photos to calibrate `--confidence` on. {remedy}.")
    prefix = PLAIN if run.record.n_vlm_features and not with_vlm else ""
    return unflatten(Margins, read_tensors(run, VALIDATION, CPU), f"{prefix}.margins")


def load_signatures(run: Run) -> Signatures:
    """Of the photos that the run was trained on or given later."""
    if (run.folder / VALIDATION).exists():
        signatures = unflatten(Signatures, read_tensors(run, VALIDATION, CPU), ".signatures")
    else:
        examples = load_examples(run, CPU)[0]
        signatures = Signatures.of([examples], run.record.n_backbone_features or run.record.n_features)
        if len(examples) < load_trained(run, CPU).n_photos.sum():
            log.warning("Run %s remembers only %d of its training photos. Others may be scored.", run.id, len(examples))
    added = [each.features for each in load_additions(run, CPU) if len(each.features)]
    return signatures.extended(torch.cat(added)) if added else signatures
