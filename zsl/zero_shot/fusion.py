"""An encoder that sums all evidence on a class, with one weight per kind for classes with photos and one for the rest.

Its constants and its kinds of evidence were chosen on folds of seen classes. docs/names.md describes them.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from zsl.encoders import AttributeEncoder, Encoder, Examples, Settings
from zsl.encoders.photos_only import PhotosOnly
from zsl.encoders.ridge import anchors_among, gaussian_kernel, kernel_ridge, ridge_weights
from zsl.encoders.scaling import Whitening
from zsl.prototypes import class_means
from zsl.zero_shot.classifier import Calibration, Classifier, is_described
from zsl.zero_shot.evidence import (
    LOGIT_SCALE,
    PHRASE_SCALE,
    Term,
    TextSpace,
    Wording,
    as_prototypes,
    backbone_part,
    sheet_part,
    without_vlm,
)
from zsl.zero_shot.folds import subset

# For each kind of evidence, the weights to start from: of a class without photos, and of one with many. None is
# held at zero: a regression has seen the class's own photos, and would earn a weight that fails on added classes.
START: dict[str, tuple[float | None, float | None]] = {
    "prompted name": (0.5, 0.5),
    "name": (0.5, 0.5),
    "prose": (0, 0),
    "attribute phrases": (0, 0),
    "crowding": (0, 0),
    "attributes to backbone": (0, None),
    "attributes to vlm": (0, None),
    "texts to backbone": (0, None),
    "everything to vlm": (0, None),
    "offset": (0, 0),
    "photos in backbone": (None, 0.5),
    "photos in vlm": (None, 0.5),
}
POINT_SCALE = 4  # on a squared distance, in units of the classes' own spread
WIDTH, RIDGES = 0.25, (0.01, 0.03, 0.1, 0.3, 1, 3)
N_CROWDING = 3
BACKBONE_LENGTH, VLM_LENGTH = 1.5, 5.0  # At these scales, a photo's embedding lies near its prototype.
FILLING_RIDGE = 1e-2


@dataclass(frozen=True)
class View:
    """One model's vectors, centred on the seen classes and scaled so that their means have about unit length."""

    centre: Tensor  # (dim,)
    radius: Tensor  # ()
    scatter: Tensor  # (), a photo's mean squared distance from its class, after scaling

    @classmethod
    def fit(cls, points: Tensor, seen: Examples) -> Self:
        """points: (n_photo, dim)."""
        means = class_means(points, seen.labels, seen.n_class)
        radius = (means - means.mean(0)).square().sum(1).mean().sqrt().clamp(min=1e-6)
        scatter = (points - means[seen.labels]).square().sum() / max(1, len(points) - seen.n_class)
        return cls(means.mean(0), radius, scatter / radius**2)

    def __call__(self, points: Tensor) -> Tensor:
        return (points - self.centre) / self.radius


@dataclass(frozen=True)
class Regression:
    """Kernel ridge regression from what is said of a class to its photos' mean."""

    anchors: Tensor  # (n_anchor, n_input)
    weights: Tensor  # (n_anchor, dim)

    @classmethod
    def fit(cls, inputs: Tensor, means: Tensor) -> Self:
        return cls(anchors_among(inputs), kernel_ridge(inputs, means, WIDTH, RIDGES))

    def __call__(self, inputs: Tensor) -> Tensor:
        return gaussian_kernel(inputs, self.anchors, WIDTH) @ self.weights


@dataclass(frozen=True)
class FusedEncoder(Encoder):
    base: Encoder  # of the backbone's vectors and the attributes
    backbone_view: View
    whitening: Whitening  # of the VLM's unit vectors
    vlm_view: View
    filling: Tensor  # (n_backbone, n_vlm), guesses the VLM's vector of a photo that comes without one
    texts: TextSpace
    crowd: Tensor  # (n_anchor, n_vlm), the mean VLM vectors of seen classes
    crowd_names: Tensor  # (n_anchor, n_vlm)
    name_share: Tensor  # (), how far a class's photos lie along its name's direction
    attributes_to_vlm: Regression
    texts_to_backbone: Regression
    everything_to_vlm: Regression
    weights: Tensor  # (2, n_kind), as in `START`

    @property
    def lengths(self) -> Tensor:
        """(dim,) the factors from a photo's view to its embedding."""
        n_backbone, n_vlm = self.filling.shape
        return torch.cat(
            [self.filling.new_full([n_backbone], BACKBONE_LENGTH), self.filling.new_full([n_vlm], VLM_LENGTH)]
        )

    def embed(self, features: Tensor) -> Tensor:
        of_backbone = self.backbone_view(self.base.embed(backbone_part(features, self.texts.n_vlm)))
        of_vlm = normalize(features[:, -self.texts.n_vlm :], dim=-1)
        if (lacking := of_vlm[:, 0].isnan()).any():
            of_vlm[lacking] = self.whitening.centre + of_backbone[lacking] @ self.filling
        return torch.cat([of_backbone, of_vlm], 1) * self.lengths

    def compare(self, features: Tensor) -> Tensor:
        of_vlm = self.whitening(self.embed(features)[:, -self.texts.n_vlm :] / VLM_LENGTH)
        return torch.cat([self.base.compare(backbone_part(features, self.texts.n_vlm)), of_vlm], 1) / 2**0.5

    def predict(self, attributes: Tensor) -> tuple[Tensor, Tensor]:
        """The weighted sum of the described evidence, without photos and with many: (n_class, 2, dim), (n_class, 2)."""
        vectors, bias = self.weights.new_zeros(()), self.weights.new_zeros(())
        for term, weights in zip(self.described_terms(attributes), self.weights.T, strict=False):
            vectors, bias = vectors + term.vectors[:, None] * weights[:, None], bias + term.bias[:, None] * weights
        return vectors, bias

    def blend(
        self, predicted: tuple[Tensor, Tensor], means: Tensor, share: Tensor, n_photos: Tensor, scatter: float
    ) -> tuple[Tensor, Tensor]:
        (without, with_photos), (bias_without, bias_with) = predicted[0].unbind(-2), predicted[1].unbind(-1)
        for term, weight in zip(self.photo_terms(means, n_photos), self.weights[1, -2:], strict=True):
            with_photos, bias_with = with_photos + weight * term.vectors, bias_with + weight * term.bias
        summed = Term(without.lerp(with_photos, share[..., None]), bias_without.lerp(bias_with, share))
        return as_prototypes(summed, self.lengths)

    def described_terms(self, descriptions: Tensor) -> list[Term]:
        """In the order of `START`. descriptions: (n_class, n_attribute + 3 n_vlm)."""
        said, n_backbone = self.texts(descriptions), len(self.filling)
        sheet = sheet_part(descriptions, self.texts.n_vlm)
        has_row = is_described(sheet) & (not isinstance(self.base, PhotosOnly))
        points, bias = self.base.predict(sheet)
        points, finishing_bias = self.base.finish(points, torch.zeros_like(bias))
        by_base = self._near_in_backbone(
            self.backbone_view(points), (bias + finishing_bias) / self.backbone_view.radius**2
        )
        nothing = Term.of_vlm(torch.zeros_like(said.name), n_backbone)
        along_name = self.name_share * _name_directions(said, self.whitening)
        return [
            Term.of_vlm(LOGIT_SCALE * said.prompted_name, n_backbone),
            Term.of_vlm(LOGIT_SCALE * said.name, n_backbone),
            self._around_centre(LOGIT_SCALE * said.prose),
            self._around_centre(PHRASE_SCALE * said.phrases),
            nothing._replace(bias=self._crowding(said)),
            _only(by_base, has_row),
            _only(self._near_in_vlm(self.attributes_to_vlm(said.attributes)), has_row),
            self._near_in_backbone(self.texts_to_backbone(_in_words(said))),
            self._near_in_vlm(along_name + self.everything_to_vlm(_in_full(said))),
            nothing._replace(bias=nothing.bias + 1),
        ]

    def photo_terms(self, means: Tensor, n_photos: Tensor) -> list[Term]:
        """The last two of `START`. means: (..., n_class, dim), of embeddings. n_photos: (..., n_class)."""
        of_backbone, of_vlm = (means / self.lengths).split(list(self.filling.shape), -1)
        # The mean of few photos lies further from every photo than the true mean does.
        per_photo = 1 / n_photos.clamp(min=1)
        return [
            self._near_in_backbone(of_backbone, self.backbone_view.scatter * per_photo),
            self._near_in_vlm(self.vlm_view(_whitened(of_vlm, self.whitening)), self.vlm_view.scatter * per_photo),
        ]

    def named_weights(self) -> dict[str, float]:
        return {
            f"{kind}, {group}": weight
            for (kind, starts), weights in zip(START.items(), self.weights.T.tolist(), strict=True)
            for group, start, weight in zip(("unseen", "seen"), starts, weights, strict=True)
            if start is not None
        }

    def _near_in_backbone(self, points: Tensor, bias: Tensor | float = 0) -> Term:
        """Less the squared distance from `points`, but for the photo's own length."""
        vectors = pad(2 * points, (0, self.texts.n_vlm))
        return Term(POINT_SCALE * vectors, POINT_SCALE * (bias - points.square().sum(-1)))

    def _near_in_vlm(self, points: Tensor, bias: Tensor | float = 0) -> Term:
        """The same after whitening, which is linear and so folds into the vectors."""
        term = self._around_centre(2 * POINT_SCALE * points @ self.whitening.matrix / self.vlm_view.radius)
        return term._replace(bias=term.bias + POINT_SCALE * (bias - points.square().sum(-1)))

    def _around_centre(self, vectors: Tensor) -> Term:
        """Scores that are zero for an average photo."""
        return Term.of_vlm(vectors, len(self.filling))._replace(bias=-vectors @ self.whitening.centre)

    def _crowding(self, said: Wording) -> Tensor:
        """(n_class,) how strongly each name draws the photos of other classes. Such a name wins too often."""
        scores = LOGIT_SCALE * (said.names + self.texts.centres[:2].mean(0)) @ self.crowd.T
        is_own = torch.cdist(said.names, self.crowd_names) < 0.01
        usual = LOGIT_SCALE * self.texts.centres[:2].mean(0) @ self.whitening.centre
        others = scores.where(~is_own, usual)
        return others.topk(min(N_CROWDING, len(self.crowd))).values.mean(-1) - usual


@dataclass(frozen=True)
class Fusion:
    """Fits a `FusedEncoder`, with the weights of `START`."""

    base: type[AttributeEncoder]
    settings: Settings  # the base's, as chosen without the VLM
    phrases: Tensor  # (n_attribute, n_vlm)

    def fit(self, seen: Examples, seed: int) -> FusedEncoder:
        n_vlm, labels, n_class = self.phrases.shape[1], seen.labels, seen.n_class
        base = self._fit_base(without_vlm(seen, n_vlm), seed)
        of_backbone, of_vlm = (
            base.embed(backbone_part(seen.features, n_vlm)),
            normalize(seen.features[:, -n_vlm:], dim=-1),
        )
        whitening = Whitening.fit(replace(seen, features=of_vlm))
        backbone_view, vlm_view = View.fit(of_backbone, seen), View.fit(_whitened(of_vlm, whitening), seen)
        of_backbone, crowd = backbone_view(of_backbone), class_means(of_vlm, labels, n_class)
        backbone_means, vlm_means = class_means(of_backbone, labels, n_class), vlm_view(_whitened(crowd, whitening))

        texts = TextSpace.fit(seen.attributes, self.phrases)
        said = texts(seen.attributes)
        directions = _name_directions(said, whitening)
        name_share = (directions * vlm_means).sum() / n_class
        covariances = (of_backbone.T @ each / len(labels) for each in (of_backbone, of_vlm - whitening.centre))
        return FusedEncoder(
            base=base,
            backbone_view=backbone_view,
            whitening=whitening,
            vlm_view=vlm_view,
            filling=ridge_weights(next(covariances), next(covariances), FILLING_RIDGE / of_backbone.shape[1]),
            texts=texts,
            crowd=anchors_among(crowd),
            crowd_names=anchors_among(said.names),
            name_share=name_share,
            attributes_to_vlm=Regression.fit(said.attributes, vlm_means),
            texts_to_backbone=Regression.fit(_in_words(said), backbone_means),
            everything_to_vlm=Regression.fit(_in_full(said), vlm_means - name_share * directions),
            weights=crowd.new_tensor([[weight or 0 for weight in each] for each in START.values()]).T,
        )

    def _fit_base(self, seen: Examples, seed: int) -> Encoder:
        described = is_described(seen.attributes)
        if self.base is PhotosOnly or described.sum() < 2:
            return PhotosOnly.fit(seen, {}, seed)
        everything = torch.arange(len(seen.labels), device=seen.labels.device)
        return self.base.fit(subset(seen, everything, described), self.settings, seed)


def _whitened(of_vlm: Tensor, whitening: Whitening) -> Tensor:
    """Not scaled to unit length, so that it stays linear."""
    return (of_vlm - whitening.centre) @ whitening.matrix


def _name_directions(said: Wording, whitening: Whitening) -> Tensor:
    return normalize(said.names @ whitening.matrix, dim=-1)


def _in_words(said: Wording) -> Tensor:
    return normalize(normalize(said.names, dim=-1) + normalize(said.prose, dim=-1), dim=-1)


def _in_full(said: Wording) -> Tensor:
    return torch.cat([_in_words(said), said.attributes], 1) / 2**0.5


def _only(term: Term, classes: Tensor) -> Term:
    return Term(term.vectors * classes[:, None], term.bias * classes)


def by_names_alone(classifier: Classifier) -> Classifier:
    """What a user of the VLM alone would run: the cosine of a photo to each prompted name."""
    assert isinstance(classifier.encoder, FusedEncoder)
    weights = torch.zeros_like(classifier.encoder.weights)
    weights[:, 0] = 1
    return replace(classifier, encoder=replace(classifier.encoder, weights=weights), calibration=Calibration())
