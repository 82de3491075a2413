"""ESZSL (Romera-Paredes and Torr, 2015): the score is xᵀVs, with V = (XᵀX + γI)⁻¹ XᵀYS (SᵀS + λI)⁻¹.

(XᵀX + γI)⁻¹ is split into two roots, one for the photos and one for the classes. That leaves the scores as
they are and puts the classes' points among the photos' embeddings, where photos can be blended in.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from zsl.encoders import AttributeEncoder, Examples, Settings, Trial, without_bias
from zsl.encoders.scaling import AttributeScale, identity_like
from zsl.prototypes import class_means, prototype_scores

GAMMAS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)  # in units of the mean eigenvalue of XᵀX
LAMBDAS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)


@dataclass(frozen=True)
class EszslEncoder(AttributeEncoder):
    centre: Tensor  # (n_feature,)
    root: Tensor  # (n_feature, n_feature)
    scale: AttributeScale
    weights: Tensor  # (n_attribute, n_feature)

    @classmethod
    def choose(cls, trials: Iterable[Trial], seed: int) -> Settings:
        grid = list(itertools.product(GAMMAS, LAMBDAS))
        accuracy = [0.0] * len(grid)
        for trial in trials:
            held, queries, root = trial.held_out, trial.held_out.features, None
            for index, encoder in enumerate(cls._fit_grid(trial.training, GAMMAS, LAMBDAS)):
                if encoder.root is not root:
                    queries, root = encoder.embed(held.features), encoder.root
                scores = prototype_scores(queries, *encoder.finish(*encoder.predict(held.attributes)))
                accuracy[index] += (scores.argmax(-1) == held.labels).float().mean().item()
        return dict(zip(("gamma", "lambda"), grid[accuracy.index(max(accuracy))], strict=True))

    @classmethod
    def fit(cls, seen: Examples, settings: Settings, seed: int) -> Self:
        return next(cls._fit_grid(seen, [settings["gamma"]], [settings["lambda"]]))

    @classmethod
    def _fit_grid(cls, seen: Examples, gammas: Sequence[float], lambdas: Sequence[float]) -> Iterator[Self]:
        centre = seen.features.mean(0)
        photos = seen.features - centre
        variances, directions = torch.linalg.eigh(photos.T @ photos)
        scale = AttributeScale.fit(seen.attributes)
        signatures = scale(seen.attributes)
        # YᵀX, divided by the mean size of a class so that it is on the scale of one photo.
        counts = seen.labels.bincount()[:, None]
        sums = class_means(photos, seen.labels, seen.n_class) * counts / counts.float().mean()
        gram = signatures.T @ signatures
        maps = [torch.linalg.solve(gram + each * identity_like(gram), signatures.T) @ sums for each in lambdas]
        for gamma in gammas:
            shrunk = variances + gamma * variances.mean().clamp(min=1e-20)
            root = (directions * (shrunk * len(centre) / len(photos)).rsqrt()) @ directions.T
            for to_features in maps:
                yield cls(centre, root, scale, to_features @ root)

    def embed(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.root

    def predict(self, attributes: Tensor) -> tuple[Tensor, Tensor]:
        return without_bias(self.scale(attributes) @ self.weights)

    def finish(self, points: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """With this bias, the score is the paper's dot product, up to a term that all classes share."""
        return points, points.square().sum(-1)
