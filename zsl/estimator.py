"""zsl as a scikit-learn estimator."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from features.errors import ZslError
from features.hardware import compute_device
from features.host import host_settings_restored
from zsl.data.joining import join, sheet_for
from zsl.data.photo_set import PhotoSet, row_ids
from zsl.data.source import Source
from zsl.data.sufficiency import check_sufficient
from zsl.model import Codes, PathOrTable, options_from
from zsl.names import name_key
from zsl.options import InMemory, TrainOptions
from zsl.registry import BACKBONE, WHOLE
from zsl.training.fitting import fit_catalogue

GROUPS = "groups"


class ZeroShotClassifier(ClassifierMixin, BaseEstimator):
    """The classifier of `zsl.train`, over a matrix of features, with no workspace.

    After `fit`, `classes_` holds the labels and the sheet's classes that have no photos, sorted. `predict` always names
    one of them, as scikit-learn requires. `familiarity` tells which photos `zsl classify` would call "unknown".

    Args:
        attributes: The sheet that describes each class: a file, or a pandas or Arrow table.
        column: As for `zsl.train`.
        missing: As for `zsl.train`.
        encoding: As for `zsl.train`.
        encoder: As for `zsl.train`.
        seed: As for `zsl.train`.
        device: As for `zsl.train`.
    """

    def __init__(
        self,
        attributes: "PathOrTable | None" = None,
        *,
        column: Mapping[str, str] | None = None,
        missing: Codes | None = None,
        encoding: str | None = None,
        encoder: str = TrainOptions.encoder,
        seed: int = TrainOptions.seed,
        device: str = TrainOptions.device,
    ) -> None:
        self.attributes, self.encoder, self.seed, self.device = attributes, encoder, seed, device
        self.column, self.missing, self.encoding = column, missing, encoding

    @host_settings_restored()
    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from the classes that have photos.

        Args:
            X: The features, (n_photo, n_feature).
            y: Each photo's class, named as in the sheet, (n_photo,).
            groups: Photos that share a value stay on one side of every fold, (n_photo,).
        """
        features, labels = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(labels)
        options = options_from(TrainOptions, self.get_params() | {"data": ""})
        photos = PhotoSet.of(row_ids(len(labels)), {BACKBONE: features}, labels=list(map(_name_of, labels)))
        if groups is not None:
            check_consistent_length(labels, groups)
            photos = photos.knowing({GROUPS: list(map(str, np.asarray(groups)))})
        source = Source(InMemory(pa.table({}), "X"), features=photos)
        catalogue, photos = join(source, photos, sheet_for(source, photos, options, False), options)
        check_sufficient(catalogue, np.isin(catalogue.names, list(set(photos.labels))), str(source.path), False)
        trained = fit_catalogue(
            catalogue,
            photos,
            options.encoder,
            options.seed,
            compute_device(options.device),
            None if groups is None else GROUPS,
        )
        self._classifier = trained.whole.classifier
        self._familiarity = trained.familiarity(WHOLE)
        classes = _as_labels(catalogue.names, labels)
        self._order = np.argsort(classes)
        self.classes_ = classes[self._order]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest class of each photo, (n_photo,).

        Args:
            X: The features, (n_photo, n_feature).
        """
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each photo's probability of each of `classes_`, (n_photo, n_class).

        Args:
            X: The features, (n_photo, n_feature).
        """
        return softmax(self._scores(X).astype(np.float64), axis=1)

    @host_settings_restored()
    def familiarity(self, X: ArrayLike) -> np.ndarray:
        """The share of known photos that fit worse than each of these, (n_photo,). Up to 0.005, it is "unknown".

        Args:
            X: The features, (n_photo, n_feature).
        """
        views = self._views(X)
        return self._familiarity(views, self._classifier.known).cpu().numpy()

    @host_settings_restored()
    def _scores(self, X: ArrayLike) -> np.ndarray:
        views = self._views(X)
        return self._classifier.scores(self._classifier.embed(views)).cpu().numpy()[:, self._order]

    def _views(self, X: ArrayLike) -> dict[str, torch.Tensor]:
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float32, order="C", reset=False)
        return {BACKBONE: torch.tensor(features, device=compute_device(str(self._classifier.means.device)))}


def _name_of(label: Any) -> str:
    """As a sheet spells it: the label 3.0 is the class "3"."""
    return str(int(label) if isinstance(label, float | np.floating) else label)


def _as_labels(names: list[str], labels: np.ndarray) -> np.ndarray:
    """The classes as `labels` spells them, so that `score` can compare. With numbers for labels, all are numbers."""
    spelling = {name_key(_name_of(label)): label for label in np.unique(labels).tolist()}
    classes = [spelling.get(name_key(name), name) for name in names]
    if isinstance(next(iter(spelling.values())), str):
        return np.array(classes, dtype=labels.dtype if labels.dtype == object else None)
    if wordy := [each for each in classes if isinstance(each, str) and not each.removeprefix("-").isdecimal()]:
        raise ZslError(f'The labels are numbers, and the sheet names a class "{wordy[0]}". Name all classes alike.')
    return np.array([int(each) for each in classes]).astype(labels.dtype)
