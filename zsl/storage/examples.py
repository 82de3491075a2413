"""The sample of training photos that a run keeps, so that it works without its data."""

import hashlib
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from zsl.encoders import Photos
from zsl.sampling import places_in_class
from zsl.storage.run import EXAMPLES, Run
from zsl.storage.tensors import read_tensors, write_tensors

MAX_EXAMPLES, MIN_EXAMPLES_PER_CLASS, MAX_EXAMPLES_PER_CLASS = 30_000, 10, 60


def write_examples(run: Run, features: Tensor, labels: Tensor, ids: Iterable[str] = ()) -> None:
    """features: (n_photo, n_feature). labels: (n_photo,). `ids` are those of all training photos."""
    most = np.clip(MAX_EXAMPLES // max(1, len(labels.unique())), MIN_EXAMPLES_PER_CLASS, MAX_EXAMPLES_PER_CLASS)
    places = torch.as_tensor(places_in_class(labels.cpu().numpy(), np.random.default_rng(0)), device=labels.device)
    rows = places.argsort(stable=True)[: int((places < most).sum())]
    write_tensors(
        run.folder / EXAMPLES,
        {"features": features[rows], "labels": labels[rows], "trained": torch.from_numpy(_hashes(ids))},
    )


def load_examples(run: Run, device: torch.device) -> Photos:
    examples = read_tensors(run, EXAMPLES, device)
    return examples["features"], examples["labels"]


def were_trained_on(run: Run, ids: list[str]) -> np.ndarray:
    """(n_id,), for photos of its DATA, which may have grown since. The first release did not record this."""
    trained = read_tensors(run, EXAMPLES, torch.device("cpu")).get("trained")
    return np.ones(len(ids), bool) if trained is None else np.isin(_hashes(ids), trained.numpy())


def _hashes(ids: Iterable[str]) -> np.ndarray:
    digests = (hashlib.blake2b(id.encode(errors="replace"), digest_size=8).digest() for id in ids)
    return np.frombuffer(b"".join(digests), "<i8").copy()
