"""Kernel ridge regression from attributes to the means of whitened features."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from zsl.encoders import AttributeEncoder, Examples, Settings, Trial, without_bias
from zsl.encoders.ridge import anchors_among, gaussian_kernel, kernel_ridge, ridge_weights
from zsl.encoders.scaling import AttributeScale, Whitening
from zsl.prototypes import class_means, prototype_loss, prototype_scores
from zsl.sampling import spread

START = {"width": 0.25, "ridge": 0.01, "inverse_temperature": 30.0}
STEPS, LEARNING_RATE = 30, 0.1
MAX_CLASSES_TO_CHOOSE_BY = 400


@dataclass(frozen=True)
class KernelEncoder(AttributeEncoder):
    whitening: Whitening
    scale: AttributeScale
    anchors: Tensor  # (n_anchor, n_attribute)
    weights: Tensor  # (n_anchor, dim)
    width: Tensor  # ()

    @classmethod
    def choose(cls, trials: Iterable[Trial], seed: int) -> Settings:
        """Learn the width and the ridge through the closed form, by the loss on held-out classes."""
        problems = []
        for trial in trials:
            whitening, scale, anchors, means = _prepare(trial.training)
            anchors, means = (spread(each, MAX_CLASSES_TO_CHOOSE_BY) for each in (anchors, means))
            held = trial.held_out
            tested, labels = held.labels.unique(return_inverse=True)
            problems.append((anchors, means, scale(held.attributes[tested]), whitening(held.features), labels))
        logs = anchors.new_tensor([math.log(value) for value in START.values()]).requires_grad_()
        optimiser = torch.optim.Adam([logs], LEARNING_RATE)
        for _ in range(STEPS):
            optimiser.zero_grad()
            for anchors, means, attributes, queries, labels in problems:
                width, ridge, inverse_temperature = logs.exp()
                weights = ridge_weights(gaussian_kernel(anchors, anchors, width), means, ridge)
                prototypes = gaussian_kernel(attributes, anchors, width) @ weights
                prototype_loss(inverse_temperature * prototype_scores(queries, prototypes), labels).backward()
            optimiser.step()
        width, ridge, _ = logs.exp().tolist()
        return {"width": width, "ridge": ridge}

    @classmethod
    def fit(cls, seen: Examples, settings: Settings, seed: int) -> Self:
        whitening, scale, points, means = _prepare(seen)
        width = points.new_tensor(settings["width"])
        weights = kernel_ridge(points, means, width, [settings["ridge"]])
        return cls(whitening, scale, anchors_among(points), weights, width)

    def embed(self, features: Tensor) -> Tensor:
        return self.whitening(features)

    def predict(self, attributes: Tensor) -> tuple[Tensor, Tensor]:
        return without_bias(gaussian_kernel(self.scale(attributes), self.anchors, self.width) @ self.weights)


def _prepare(seen: Examples) -> tuple[Whitening, AttributeScale, Tensor, Tensor]:
    whitening, scale = Whitening.fit(seen), AttributeScale.fit(seen.attributes)
    return (whitening, scale, scale(seen.attributes), class_means(whitening(seen.features), seen.labels, seen.n_class))
