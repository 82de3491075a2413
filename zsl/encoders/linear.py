"""The zero-shot recipe of Snell, Swersky and Zemel (2017): two linear maps, trained on episodes."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from zsl.encoders import AttributeEncoder, Examples, Settings, Trial, without_bias
from zsl.encoders.scaling import AttributeScale
from zsl.episodes import draw_episodes
from zsl.prototypes import prototype_loss, prototype_scores

DIM, N_WAY, N_QUERY = 1024, 50, 10
LEARNING_RATE, WEIGHT_DECAY = 1e-4, 1e-5
# Prototypes are scaled to unit length, so a class map that starts large learns slowly, and overfits less.
PHOTO_MAP_START, CLASS_MAP_START = 0.001, 0.03
EPISODES_PER_EPOCH, MAX_EPOCHS, PATIENCE = 25, 80, 4


@dataclass(frozen=True)
class LinearEncoder(AttributeEncoder):
    max_folds = 2  # Each fold is a training of its own.

    centre: Tensor  # (n_feature,)
    photo_map: Tensor  # (n_feature, DIM)
    scale: AttributeScale
    class_map: Tensor  # (n_attribute, DIM)

    @classmethod
    def choose(cls, trials: Iterable[Trial], seed: int) -> Settings:
        """The number of epochs after which the loss on held-out classes is lowest."""
        losses: list[float] = []
        trial = next(iter(trials))
        for encoder in itertools.islice(cls._epochs(trial.training, seed), MAX_EPOCHS):
            held = trial.held_out
            losses.append(prototype_loss(encoder._scores(held.features, held.attributes), held.labels).item())
            if min(losses) not in losses[-PATIENCE:]:
                break
        return {"epochs": losses.index(min(losses)) + 1}

    @classmethod
    def fit(cls, seen: Examples, settings: Settings, seed: int) -> Self:
        return next(itertools.islice(cls._epochs(seen, seed), int(settings["epochs"]) - 1, None))

    @classmethod
    def _epochs(cls, seen: Examples, seed: int) -> Iterator[Self]:
        """Yield the encoder after each epoch."""
        device = seen.features.device
        generator = torch.Generator(device).manual_seed(seed)
        maps = [
            (torch.randn(inputs, DIM, generator=generator, device=device) * size).requires_grad_()
            for inputs, size in ((seen.features.shape[1], PHOTO_MAP_START), (seen.attributes.shape[1], CLASS_MAP_START))
        ]
        centre, scale = seen.features.mean(0), AttributeScale.fit(seen.attributes)
        # The paper's learning rate suits features of about unit variance; others are brought there.
        spread = (seen.features - centre).std().clamp(min=1e-20)
        optimiser = torch.optim.Adam(maps, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
        learner = cls(centre / spread, maps[0], scale, maps[1])
        # A class with fewer photos than an episode takes is drawn from several copies of them.
        copies = (N_QUERY / seen.labels.bincount()).ceil().long()[seen.labels]
        rows = torch.arange(len(seen.labels), device=device).repeat_interleave(copies)
        n_way = min(N_WAY, seen.n_class)
        for epoch in itertools.count():
            for batch in draw_episodes(seen.labels[rows], n_way, 0, N_QUERY, EPISODES_PER_EPOCH, seed + epoch):
                for classes, queries in zip(batch.classes, batch.queries, strict=True):
                    optimiser.zero_grad()
                    features = seen.features[rows[queries]] / spread
                    prototype_loss(learner._scores(features, seen.attributes[classes]), batch.query_labels).backward()
                    optimiser.step()
            yield cls(centre, maps[0].detach() / spread, scale, maps[1].detach().clone())

    def _scores(self, features: Tensor, attributes: Tensor) -> Tensor:
        return prototype_scores(self.embed(features), self.predict(attributes)[0])

    def embed(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.photo_map

    def predict(self, attributes: Tensor) -> tuple[Tensor, Tensor]:
        return without_bias(normalize(self.scale(attributes) @ self.class_map, dim=-1))

    def finish(self, points: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Prototypes have unit length, and queries do not."""
        return without_bias(normalize(points, dim=-1))
