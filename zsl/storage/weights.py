"""A classifier as tensors, and as the table that programs without zsl read."""

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from zsl.encoders import encoder_named
from zsl.registry import FRAME, SMALL, VLM
from zsl.storage.record import Record
from zsl.storage.tables import vector_column, vectors_of
from zsl.storage.tensors import flatten, unflatten
from zsl.zero_shot.classifier import Calibration, Classifier
from zsl.zero_shot.evidence import Evidence
from zsl.zero_shot.guesses import Guesses
from zsl.zero_shot.pile_space import LENGTHS, Centring
from zsl.zero_shot.small import SmallClassifier
from zsl.zero_shot.spaces import SPACES, Linear
from zsl.zero_shot.terms import all_terms

CASCADE = "cascade"  # the name of its tensors


def classifier_tensors(classifier: Classifier, prefix: str) -> dict[str, Tensor]:
    """All that was fitted. The classes' descriptions, means and table are stored apart."""
    parts = {"evidence": classifier.evidence, "calibration": classifier.calibration, "guesses": classifier.guesses}
    tensors = {key: each for name, part in parts.items() for key, each in flatten(part, prefix + name).items()}
    if isinstance(classifier, SmallClassifier):
        tensors |= {f"{prefix}head.{name}": each for name, each in classifier.head._asdict().items()}
    return tensors


def classifier_of(tensors: dict[str, Tensor], prefix: str, record: Record, table: pa.Table) -> Classifier:
    """It answers with the prototypes of `table`, so that it and SQL cannot disagree."""
    kinds = {
        "spaces": SPACES,
        "terms": all_terms(),
        "encoder": encoder_named(None if prefix == SMALL else record.encoder),
        "centrings": dict.fromkeys(LENGTHS, Centring),
        FRAME: {"encoder": encoder_named(None)},
    }
    evidence = unflatten(Evidence, tensors, f"{prefix}evidence", **kinds)
    descriptions = tensors["descriptions"]
    if VLM not in evidence.spaces and prefix != SMALL:
        descriptions = descriptions[:, : len(record.attributes) if record.encoder else 0]
    number, means = {name: place for place, name in enumerate(record.classes)}, tensors[f"{prefix}means"]
    rows = torch.tensor([number[name] for name in table["class_name"].to_pylist()], device=means.device)

    def by_class(values: np.ndarray, elsewhere: float) -> Tensor:
        known = torch.tensor(values, device=means.device)
        return known.new_full((len(number), *known.shape[1:]), elsewhere).index_copy(0, rows, known)

    calibration = unflatten(Calibration, tensors, f"{prefix}calibration")
    parts = evidence, calibration, descriptions, by_class(table["n_photos"].to_numpy(), 0), means
    classifier = Classifier(*parts, unflatten(Guesses | None, tensors, f"{prefix}guesses"))
    if prefix == SMALL:
        classifier = SmallClassifier(*parts, head=Linear(*(tensors[f"{prefix}head.{name}"] for name in Linear._fields)))
    return classifier.answering_with(
        by_class(vectors_of(table["prototype"]), 0), by_class(table["bias"].to_numpy(), -np.inf)
    )


def prototype_table(classifier: Classifier, record: Record) -> pa.Table:
    prototypes, bias, seen, described, n_photos, known = (
        each.cpu().numpy()
        for each in (*classifier.table, classifier.seen, classifier.described, classifier.n_photos, classifier.known)
    )
    table = {
        "class_name": record.classes,
        "seen": seen,
        "source": np.where(seen, np.where(described, "both", "photos"), "attributes").tolist(),
        "n_photos": n_photos,
        "prototype": vector_column(prototypes),
        "bias": bias,
        "run_id": [record.run_id] * len(seen),
    }
    return pa.table(table).filter(known)
