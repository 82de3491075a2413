"""The sample of training photos that a run keeps, so that it works without its data."""

import numpy as np
import torch
from torch import Tensor

from zsl.encoders import Photos
from zsl.sampling import places_in_class
from zsl.storage.run import EXAMPLES, Run
from zsl.storage.tensors import read_tensors, write_tensors

MAX_EXAMPLES, MIN_EXAMPLES_PER_CLASS, MAX_EXAMPLES_PER_CLASS = 30_000, 10, 60


def write_examples(run: Run, features: Tensor, labels: Tensor) -> None:
    """features: (n_photo, n_feature). labels: (n_photo,)."""
    most = np.clip(MAX_EXAMPLES // max(1, len(labels.unique())), MIN_EXAMPLES_PER_CLASS, MAX_EXAMPLES_PER_CLASS)
    places = torch.as_tensor(places_in_class(labels.cpu().numpy(), np.random.default_rng(0)), device=labels.device)
    rows = places.argsort(stable=True)[: int((places < most).sum())]
    write_tensors(run.folder / EXAMPLES, {"features": features[rows], "labels": labels[rows]})


def load_examples(run: Run, device: torch.device) -> Photos:
    examples = read_tensors(run, EXAMPLES, device)
    return examples["features"], examples["labels"]
