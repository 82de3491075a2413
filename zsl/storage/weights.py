"""What training leaves in a run, loaded as tensors."""

import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from zsl.encoders import encoder_named
from zsl.storage.additions import apply_additions, apply_corrections, load_additions, load_corrections, moved_photos
from zsl.storage.run import (
    ATTRIBUTES,
    EXAMPLES,
    METRICS,
    PLAIN_PROTOTYPES,
    PREDICTIONS,
    PROTOTYPES,
    VALIDATION,
    WEIGHTS,
    Run,
)
from zsl.storage.tables import vector_column, write_table
from zsl.storage.tensors import flatten, read_tensors, unflatten, write_tensors
from zsl.storage.withheld import Withheld
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.fusion import FusedEncoder
from zsl.zero_shot.unknown import Familiarity
from zsl.zero_shot.untrained import UntrainedEncoder

PLAIN = ".without_vlm"  # before the names of the model that a run with a vision-language model also keeps


def load_trained(run: Run, device: torch.device, with_vlm: bool = True) -> Classifier:
    """The classifier as it was fitted and scored, before any addition."""
    record, tensors = run.record, read_tensors(run, WEIGHTS, device)
    base = encoder_named(record.encoder)
    if not (with_vlm and record.n_vlm_features):
        return unflatten(Classifier, tensors, f"{_prefix(run, with_vlm)}.classifier", encoder=base)
    if record.has_photos:
        return unflatten(Classifier, tensors, ".classifier", encoder=FusedEncoder, base=base)
    # Its first added photos decide whether there are a backbone's features too.
    classifier = unflatten(Classifier, tensors, ".classifier", encoder=UntrainedEncoder)
    return replace(classifier, means=classifier.means.new_zeros(len(classifier.means), record.n_features))


def load_familiarity(run: Run, device: torch.device, with_vlm: bool = True) -> Familiarity:
    return unflatten(Familiarity, read_tensors(run, WEIGHTS, device), f"{_prefix(run, with_vlm)}.familiarity")


def _prefix(run: Run, with_vlm: bool) -> str:
    return PLAIN if run.record.n_vlm_features and not with_vlm else ""


def load_current(run: Run, device: torch.device, with_vlm: bool = True) -> tuple[list[str], Classifier]:
    """The class names and the classifier, with the additions."""
    additions = load_additions(run, device)
    if not with_vlm:
        additions = [each.without_vlm(run.record.n_vlm_features) for each in additions]
    names, classifier = apply_additions(run, load_trained(run, device, with_vlm), additions)
    like = torch.zeros(run.record.n_features if with_vlm else run.record.n_backbone_features, device=device)
    return names, apply_corrections(classifier, *moved_photos(load_corrections(run, device), names, like))


def write_weights(
    run: Run, model: tuple[Classifier, Familiarity], without_vlm: tuple[Classifier, Familiarity] | None = None
) -> None:
    tensors: dict[str, Tensor] = {}
    for prefix, (classifier, familiarity) in {"": model, **({PLAIN: without_vlm} if without_vlm else {})}.items():
        tensors |= flatten(classifier, f"{prefix}.classifier") | flatten(familiarity, f"{prefix}.familiarity")
    write_tensors(run.folder / WEIGHTS, tensors)


def load_head(run: Run, name: str, noise: float, device: torch.device) -> dict[str, Tensor] | None:
    """A learned head's weights, if it has been trained."""
    file = _head_file(name, noise)
    return read_tensors(run, file, device) if (run.folder / file).exists() else None


def write_head(run: Run, name: str, noise: float, weights: dict[str, Tensor]) -> None:
    write_tensors(run.folder / _head_file(name, noise), weights)


def _head_file(name: str, noise: float) -> str:
    return f"heads/{name}{f'-noise-{noise:g}' if noise else ''}.safetensors"


def copy_training(parent: Run, draft: Run) -> None:
    """Give a new run all that training left in its parent."""
    for name in (WEIGHTS, EXAMPLES, PREDICTIONS, METRICS, *Withheld(parent, torch.device("cpu")).files):
        shutil.copyfile(parent.file(name), draft.folder / name)
    if (parent.folder / VALIDATION).exists():
        shutil.copyfile(parent.file(VALIDATION), draft.folder / VALIDATION)


def write_class_tables(run: Run) -> None:
    """Write the tables that programs without zsl read. They come from the stored weights, as answers do."""
    cpu = torch.device("cpu")
    names, classifier = load_current(run, cpu)
    _write_prototypes(run, PROTOTYPES, names, classifier)
    if run.record.n_vlm_features and run.record.has_photos:
        _write_prototypes(run, PLAIN_PROTOTYPES, *load_current(run, cpu, with_vlm=False))
    titles = [str(attribute) for attribute in run.attributes]
    columns = [pa.array(column, from_pandas=True) for column in classifier.attributes.numpy().T[: len(titles)]]
    sheet = pa.Table.from_arrays([pa.array(names), *columns], ["class_name", *titles])
    write_table(run.folder / ATTRIBUTES, sheet.filter(classifier.known.numpy()))


def _write_prototypes(run: Run, file: str, names: list[str], classifier: Classifier) -> None:
    prototypes, bias = classifier.table
    seen, described = classifier.seen.numpy(), classifier.described.numpy()
    table = {
        "class_name": names,
        "seen": seen,
        "source": np.where(seen, np.where(described, "both", "photos"), "attributes").tolist(),
        "n_photos": classifier.n_photos.numpy(),
        "prototype": vector_column(prototypes.numpy()),
        "bias": bias.numpy(),
        "run_id": [run.id] * len(names),
    }
    write_table(run.folder / file, pa.table(table).filter(classifier.known.numpy()))
