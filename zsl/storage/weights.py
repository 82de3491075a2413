"""What training leaves in a run, loaded as tensors."""

import shutil

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from zsl.encoders import encoder_named
from zsl.storage.additions import apply_additions, load_additions
from zsl.storage.run import ATTRIBUTES, EXAMPLES, METRICS, PREDICTIONS, PROTOTYPES, WEIGHTS, Run
from zsl.storage.tables import vector_column, write_table
from zsl.storage.tensors import flatten, read_tensors, unflatten, write_tensors
from zsl.storage.withheld import Withheld
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.unknown import Familiarity


def load_trained(run: Run, device: torch.device) -> Classifier:
    """The classifier as it was fitted and scored, before any addition."""
    tensors = read_tensors(run, WEIGHTS, device)
    return unflatten(Classifier, tensors, ".classifier", encoder=encoder_named(run.record.encoder))


def load_familiarity(run: Run, device: torch.device) -> Familiarity:
    return unflatten(Familiarity, read_tensors(run, WEIGHTS, device), ".familiarity")


def load_current(run: Run, device: torch.device) -> tuple[list[str], Classifier]:
    """The class names and the classifier, with the additions."""
    return apply_additions(run, load_trained(run, device), load_additions(run, device))


def write_weights(run: Run, classifier: Classifier, familiarity: Familiarity) -> None:
    write_tensors(run.folder / WEIGHTS, flatten(classifier, ".classifier") | flatten(familiarity, ".familiarity"))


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


def write_class_tables(run: Run) -> None:
    """Write the tables that programs without zsl read. They come from the stored weights, as answers do."""
    names, classifier = load_current(run, torch.device("cpu"))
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
    write_table(run.folder / PROTOTYPES, pa.table(table).filter(classifier.known.numpy()))
    columns = [pa.array(column, from_pandas=True) for column in classifier.attributes.numpy().T]
    titles = [str(attribute) for attribute in run.attributes]
    sheet = pa.Table.from_arrays([pa.array(names), *columns], ["class_name", *titles])
    write_table(run.folder / ATTRIBUTES, sheet.filter(classifier.known.numpy()))
