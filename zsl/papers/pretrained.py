"""A frozen sentence encoder in place of a paper's network: the vectors that `zsl train` gives a table of texts."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from features.backbones import find_backbone
from features.embed import load_models
from features.errors import ZslError
from zsl.encoders import Examples
from zsl.encoders.scaling import Whitening
from zsl.few_shot.training_loop import Learner
from zsl.heads import head_named
from zsl.papers.options import ReproduceOptions
from zsl.storage.text_vectors import remembered_vectors
from zsl.storage.workspace import Workspace


def sentence_vectors(texts: Sequence[str], options: ReproduceOptions) -> Tensor:
    """Returns (n_text, dim). They are kept in the workspace as they come."""
    model = find_backbone(str(options.sentence_model))
    if not model.reads_text:
        raise ZslError(f'"{model.name}" reads no texts. Give `--sentence-model` one like {options.word_model}.')

    def embed(new: list[str]) -> np.ndarray:
        return np.stack([each[0] for each in load_models(model, "auto", options.device)(new)])

    folder = Workspace(options.workspace).path / "papers"
    return torch.from_numpy(remembered_vectors(folder, f"{options.dataset}-{model.key}", texts, embed))


class Whitened(nn.Module):
    """As a run's vectors are before a head sees them. vectors: (n, dim) and labels: (n,) are the training classes'."""

    centre: Tensor
    matrix: Tensor

    def __init__(self, vectors: Tensor, labels: Tensor) -> None:
        super().__init__()
        classes, labels = labels.unique(return_inverse=True)
        whitening = Whitening.fit(Examples(vectors, labels, vectors.new_empty(len(classes), 0)))
        self.register_buffer("centre", whitening.centre)
        self.register_buffer("matrix", whitening.matrix)

    def forward(self, vectors: Tensor) -> Tensor:
        return Whitening(self.centre, self.matrix)(vectors)


def frozen_learner(head: str, vectors: Tensor, labels: Tensor) -> Learner:
    return Learner(Whitened(vectors, labels), head_named(head, vectors.shape[1]))
