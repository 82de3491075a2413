"""The Relation Network's zero-shot form (Sung et al., 2018), written as prototypes.

The network scores a photo against a class with a small MLP, and no distance does that exactly. So a photo is
embedded as its scores against some seen classes, and a class's point is the least-squares mix of those scores
that gives its own, over a sample of training photos.
"""

from dataclasses import dataclass, fields, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import linear, mse_loss

from zsl.encoders import AttributeEncoder, Examples, Settings, without_bias
from zsl.encoders.ridge import ridge_weights
from zsl.encoders.scaling import AttributeScale, Whitening
from zsl.prototypes import class_means

HIDDEN, BATCH, LEARNING_RATE = 400, 32, 1e-3
STEPS = 400
MAX_ANCHORS, SAMPLE, RIDGE = 256, 1000, 1e-3
UNITS_PER_BATCH = 2**22  # bounds the memory of the hidden layer


@dataclass(frozen=True)
class RelationNetwork:
    """Each matrix's last row is the layer's bias."""

    class_in: Tensor  # (n_attribute + 1, HIDDEN)
    class_out: Tensor  # (HIDDEN + 1, n_feature)
    pair_photo: Tensor  # (n_feature + 1, HIDDEN); with `pair_class`, one layer over the joined pair
    pair_class: Tensor  # (n_feature + 1, HIDDEN)
    score: Tensor  # (HIDDEN + 1, 1)

    @classmethod
    def trained(cls, photos: Tensor, labels: Tensor, attributes: Tensor, generator: torch.Generator) -> Self:
        """photos: (n_photo, n_feature). labels: (n_photo,). attributes: (n_class, n_attribute)."""
        dim, device = photos.shape[1], photos.device
        sizes = [(attributes.shape[1], HIDDEN), (HIDDEN, dim), (dim, HIDDEN), (dim, HIDDEN), (HIDDEN, 1)]
        network = cls(*(torch.randn(n + 1, m, generator=generator, device=device) / (3 * n) ** 0.5 for n, m in sizes))
        # Starting at the share of true pairs keeps the first steps from switching every unit off.
        network.score[-1] = -torch.tensor(min(BATCH, len(attributes)) - 1.0, device=device).log()
        weights = [getattr(network, each.name).requires_grad_() for each in fields(cls)]
        optimiser = torch.optim.Adam(weights, LEARNING_RATE, fused=True)
        chances = 1 / labels.bincount()[labels]
        for _ in range(STEPS):
            rows = torch.multinomial(chances, BATCH, replacement=True, generator=generator)
            classes = labels[rows].unique()
            optimiser.zero_grad()
            scores = network(photos[rows], attributes[classes]).sigmoid()
            mse_loss(scores, (labels[rows, None] == classes).float()).backward()
            optimiser.step()
        return cls(*(each.detach() for each in weights))

    def __call__(self, photos: Tensor, attributes: Tensor) -> Tensor:
        """photos: (n_photo, n_feature). attributes: (n_class, n_attribute). Returns logits (n_photo, n_class)."""
        classes = _layer(_layer(_layer(attributes, self.class_in).relu(), self.class_out).relu(), self.pair_class)
        parts = photos.split(max(1, UNITS_PER_BATCH // max(1, classes.numel())))
        pairs = ((_layer(part, self.pair_photo)[:, None] + classes).relu_() for part in parts)
        return torch.cat([_layer(hidden, self.score)[..., 0] for hidden in pairs])


def _layer(inputs: Tensor, matrix: Tensor) -> Tensor:
    return linear(inputs, matrix[:-1].T, matrix[-1])


@dataclass(frozen=True)
class RelationEncoder(AttributeEncoder):
    max_folds = 2  # Each fold is a training of its own.

    whitening: Whitening
    scale: AttributeScale
    network: RelationNetwork
    anchors: Tensor  # (n_anchor, n_attribute), scaled
    sample: Tensor  # (n_sample, n_feature), whitened
    basis: Tensor  # (n_anchor, n_anchor), which takes the correlation out of the scores against the anchors
    mixing: Tensor  # (n_sample, n_anchor), from a class's scores over the sample to its point

    @classmethod
    def fit(cls, seen: Examples, settings: Settings, seed: int) -> Self:
        device = seen.features.device
        generator = torch.Generator(device).manual_seed(seed)
        whitening, scale = Whitening.fit(seen), AttributeScale.fit(seen.attributes)
        photos, attributes = _loud(whitening(seen.features)), _loud(scale(seen.attributes))
        network = RelationNetwork.trained(photos, seen.labels, attributes, generator)
        anchors = attributes[torch.randperm(len(attributes), generator=generator, device=device)[:MAX_ANCHORS]]
        sample = photos[torch.randperm(len(photos), generator=generator, device=device)[:SAMPLE]]
        scores = _centred(network(sample, anchors))
        variances, directions = torch.linalg.eigh(scores.T @ scores / len(sample))
        basis = directions * (variances + variances.mean().clamp(min=1e-12)).rsqrt()
        embedded = scores @ basis
        mixing = ridge_weights(embedded.T @ embedded, embedded.T, RIDGE).T
        encoder = cls(whitening, scale, network, anchors, sample, basis, mixing)
        # One factor on all scores changes no ranking, and puts the points among their photos, to be blended with them.
        means = class_means(encoder.embed(seen.features), seen.labels, seen.n_class)
        points = encoder.predict(seen.attributes)[0]
        return replace(encoder, mixing=mixing * means.norm() / points.norm().clamp(min=1e-12))

    def embed(self, features: Tensor) -> Tensor:
        return _centred(self.network(_loud(self.whitening(features)), self.anchors)) @ self.basis

    def compare(self, features: Tensor) -> Tensor:
        return self.whitening(features)

    def predict(self, attributes: Tensor) -> tuple[Tensor, Tensor]:
        shared = self.network(self.sample, self.anchors).mean(-1, keepdim=True)
        return without_bias((self.network(self.sample, _loud(self.scale(attributes))) - shared).T @ self.mixing)

    def finish(self, points: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """With this bias, the score is a dot product, up to a term that all classes share."""
        return points, points.square().sum(-1)


def _loud(unit_vectors: Tensor) -> Tensor:
    """At the scale that the layers' initial weights expect."""
    return unit_vectors * unit_vectors.shape[-1] ** 0.5


def _centred(scores: Tensor) -> Tensor:
    return scores - scores.mean(-1, keepdim=True)
