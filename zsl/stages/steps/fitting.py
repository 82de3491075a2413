"""From a catalogue and its features to a classifier, for `train` and for the scikit-learn estimator."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from zsl.data.catalogue import Catalogue
from zsl.data.vectors import Vectors
from zsl.encoders import Examples, Photos, encoder_named
from zsl.sampling import even_sample
from zsl.zero_shot.classifier import Classifier
from zsl.zero_shot.fitting import Fit, fit, fit_fusion
from zsl.zero_shot.fusion import Fusion
from zsl.zero_shot.unknown import Familiarity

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
    without_vlm: "Trained | None" = None

    def with_familiarity(self) -> tuple[Classifier, Familiarity]:
        return self.classifier, Familiarity.fit(self.fit.folds, self.classifier.calibration)


def fit_catalogue(
    photos: TrainingPhotos, encoder: str | None, seed: int, texts: tuple[np.ndarray, np.ndarray] | None = None
) -> Trained:
    """`texts` come from `Describer.catalogue`, if the features end with a vision-language model's."""
    catalogue, (rows, rest) = photos.catalogue, photos.sample(seed)
    n_backbone = photos.vectors.dim - (texts[1].shape[1] if texts else 0)
    features, labels = photos.take(rows)
    # Folds are dealt by position. In this order, neither the photos' ids nor their given order changes the model.
    order = np.lexsort((features[:, :n_backbone:2].sum(1, dtype=torch.float64).cpu().numpy(), catalogue.labels[rows]))
    rows, features, labels = rows[order], features[photos.tensor(order)], labels[photos.tensor(order)]
    is_seen = photos.tensor(catalogue.n_photos > 0)
    number_among_seen = is_seen.cumsum(0) - 1
    log.info("Training on %d photos of %d classes", len(rows) + len(rest), int(is_seen.sum()))

    def trained(
        dim: int, descriptions: np.ndarray, fit_seen: Callable[[Examples, Tensor, Iterator[Photos]], Fit]
    ) -> Trained:
        attributes = photos.tensor(descriptions)
        seen = Examples(features[:, :dim], number_among_seen[labels], attributes[is_seen])
        others = ((more[:, :dim], number_among_seen[of]) for more, of in photos.stream(rest))
        fitted = fit_seen(seen, attributes[~is_seen], others)
        classifier = fitted.classifier.without_photos(attributes).extended(attributes, seen.features, labels)
        for more, of in photos.stream(rest):
            classifier = classifier.extended(attributes, more[:, :dim], of)
        return Trained(classifier, fitted, (seen.features, labels), rows)

    kind, sheet = encoder_named(encoder), catalogue.descriptions if encoder else catalogue.descriptions[:, :0]
    plain = trained(n_backbone, sheet, lambda seen, _, others: fit(seen, kind, seed, others))
    if texts is None:
        return plain
    fusion = Fusion(kind, plain.fit.settings, photos.tensor(texts[1]))
    fused = trained(
        photos.vectors.dim,
        texts[0],
        lambda seen, unseen, others: fit_fusion(seen, unseen, fusion, plain.fit.bursts, seed, others),
    )
    return replace(fused, without_vlm=plain)
