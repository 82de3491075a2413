"""From a catalogue and its features to a classifier, for `train` and for the scikit-learn estimator."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from zsl.data.catalogue import Catalogue
from zsl.data.vectors import Vectors
from zsl.encoders import Examples, Photos, encoder_named
from zsl.sampling import even_sample
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.fitting import Fit, fit

log = logging.getLogger("zsl")

# The encoder is fitted on a sample of at most this size. The other photos stream past, into their classes' means.
MAX_NUMBERS_FITTED, NUMBERS_PER_PART = 50_000_000, 2**23


@dataclass(frozen=True)
class TrainingPhotos:
    """A catalogue's photos that are not withheld. Rows are places among all of its photos."""

    catalogue: Catalogue
    vectors: Vectors
    device: torch.device

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def take(self, rows: np.ndarray) -> Photos:
        return self.tensor(self.vectors.take(self.catalogue.rows[rows])), self.tensor(self.catalogue.labels[rows])

    def stream(self, rows: np.ndarray) -> Iterator[Photos]:
        for places, features in self.vectors.select(self.catalogue.rows[rows], NUMBERS_PER_PART):
            yield self.tensor(features), self.tensor(self.catalogue.labels[rows[places]])

    def of_classes(self, classes: list[int]) -> Photos:
        return self.take(np.flatnonzero(~self.catalogue.withheld & np.isin(self.catalogue.labels, classes)))

    def sample(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows to fit the encoder on, and the others."""
        rows = np.flatnonzero(~self.catalogue.withheld)
        is_sampled = even_sample(self.catalogue.labels[rows], MAX_NUMBERS_FITTED // self.vectors.dim, 2, seed)
        return rows[is_sampled], rows[~is_sampled]


@dataclass(frozen=True)
class Trained:
    classifier: Classifier  # over all of the catalogue's classes
    fit: Fit  # over the seen ones, with its validation
    sample: Photos  # what the encoder was fitted on
    rows: np.ndarray  # which photos those are


def fit_catalogue(photos: TrainingPhotos, encoder: str | None, seed: int) -> Trained:
    catalogue, (rows, rest) = photos.catalogue, photos.sample(seed)
    (features, labels), attributes = photos.take(rows), photos.tensor(catalogue.descriptions)
    # Folds are dealt by position. In this order, neither the photos' ids nor their given order changes the model.
    order = np.lexsort((features[:, ::2].sum(1, dtype=torch.float64).cpu().numpy(), catalogue.labels[rows]))
    rows, features, labels = rows[order], features[photos.tensor(order)], labels[photos.tensor(order)]
    is_seen = photos.tensor(catalogue.n_photos > 0)
    number_among_seen = is_seen.cumsum(0) - 1
    # All that fitting is given: neither a withheld photo nor an unseen class's attributes.
    seen = Examples(features, number_among_seen[labels], attributes[is_seen])
    log.info("Training on %d photos of %d classes", len(rows) + len(rest), seen.n_class)
    others = ((more, number_among_seen[of]) for more, of in photos.stream(rest))
    fitted = fit(seen, encoder_named(encoder), seed, others)
    classifier = fitted.classifier.without_photos(attributes).extended(attributes, features, labels)
    for more in photos.stream(rest):
        classifier = classifier.extended(attributes, *more)
    return Trained(classifier, fitted, (features, labels), rows)
