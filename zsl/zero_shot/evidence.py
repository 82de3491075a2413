"""The weighted sum of all evidence on a class. It is linear in a photo's views, so it is still one prototype."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self, cast

from torch import Tensor
from torch.nn.functional import pad

from zsl.encoders import AttributeEncoder, Encoder, Settings, is_described
from zsl.encoders.photos_only import PhotosOnly
from zsl.registry import BACKBONE, CROP_OF, FRAME, FRAME_MIDDLE, FRAME_OF, FRAME_VLM, MIDDLE, VLM, outputs_among
from zsl.zero_shot.discriminant import SeenPoints
from zsl.zero_shot.folds import Seen
from zsl.zero_shot.guess import Guess
from zsl.zero_shot.pile_space import PileSpace
from zsl.zero_shot.spaces import (
    LEAST_RADII,
    LENGTHS,
    BackboneSpace,
    Linear,
    MiddleSpace,
    Space,
    Spread,
    Views,
    VlmSpace,
    side_by_side,
)
from zsl.zero_shot.terms import DescribedTerm, PhotoTerm, Term, all_terms
from zsl.zero_shot.wording import TextSpace

FRAME_SHARE_BY_NAMES = 0.15  # A name describes the subject, which is small in its frame.


@dataclass(frozen=True)
class Recipe:
    """What a fit is told besides the photos and the descriptions."""

    encoder: type[AttributeEncoder]
    seed: int
    phrases: Tensor  # (n_attribute, n_vlm)
    names_are_codes: bool = False
    settings: Settings = field(default_factory=dict)  # the encoder's


@dataclass(frozen=True)
class Evidence:
    """With the backbone's view alone there is nothing to weigh: it has no terms, and the encoder's own blend counts."""

    spaces: dict[str, Space]
    texts: TextSpace | None
    terms: dict[str, Term]
    weights: Tensor  # (2, n_term): for a class without photos, and for one with many
    guess: Guess | None = None  # of the middle view, for features that come without it
    pile_space: PileSpace | None = None  # if the model has learnt from unlabelled photos

    @classmethod
    def fit(cls, seen: Seen, catalogue: Tensor, recipe: Recipe) -> Self:
        """With the prior weights. `catalogue` has all descriptions, for when no class is seen."""
        spaces = {view: _space(view, seen, recipe) for view in seen.views if view != FRAME_MIDDLE}
        if list(spaces) == [BACKBONE]:
            return cls(spaces, None, {}, recipe.phrases.new_zeros(2, 0))
        texts = TextSpace.fit(seen.descriptions if seen.n_class else catalogue, recipe.phrases)
        said = texts(seen.descriptions)
        points = {
            view: SeenPoints(each, each.points(seen.views[view]), seen.labels, seen.n_class)
            for view, each in spaces.items()
        }
        terms = {
            name: kind.fit(points[kind.view], texts, said)
            for name, kind in all_terms().items()
            if kind.view in spaces
            and (seen.n_class or not kind.needs_photos)
            and (VLM in spaces or not kind.reads_texts)
        }
        priors = [[each or 0 for each in term.prior] for term in terms.values()]
        return cls(spaces, texts, terms, recipe.phrases.new_tensor(priors).T)

    @property
    def encoder(self) -> Encoder:
        return cast(BackboneSpace, self.spaces[BACKBONE]).encoder

    def embed(self, views: Views) -> Tensor:
        """Returns (n_photo, dim): the spaces' points side by side, and then those of any pile's space."""
        return side_by_side([self._embed(views), *([self.pile_space(views)] if self.pile_space else [])])

    def _embed(self, views: Views) -> Tensor:
        """If no box has shown what a frame counts for, a box lies between its crop and its frame."""
        if self.guess and MIDDLE not in views:
            views = views | {MIDDLE: self.guess(views)}
        if CROP_OF.keys().isdisjoint(self.spaces) and not CROP_OF.keys().isdisjoint(views):
            by_names = bool(self.terms) and not any(term.needs_photos for term in self.terms.values())
            crops, frames = (
                {view: views[name] for view in self.spaces if (name := names.get(view, view)) in views}
                for names in ({}, FRAME_OF)
            )
            return self._embed(crops).lerp(self._embed(frames), FRAME_SHARE_BY_NAMES if by_names else 0.5)
        if not self.terms:
            return self.encoder.embed(views[BACKBONE])
        return side_by_side([space.points(_of(views, view)) * space.length for view, space in self.spaces.items()])

    def compare(self, views: Views) -> Tensor:
        """Unit vectors (n_photo, dim), for heads that compare photos with photos alone."""
        parts = [space.compare(_of(views, view)) for view, space in outputs_among(self.spaces).items()]
        return side_by_side(parts) / len(parts) ** 0.5

    def predict(self, descriptions: Tensor) -> tuple[Tensor, Tensor]:
        """What `blend` needs of the descriptions: the sums of their terms, without photos and with many."""
        if not self.terms:
            return self.encoder.predict(descriptions)
        vectors, bias = self.weights.new_zeros(()), self.weights.new_zeros(())
        for number, term in self.described_scores(descriptions):
            weights = self.weights[:, number]
            vectors, bias = vectors + term.vectors[:, None] * weights[:, None], bias + term.bias[:, None] * weights
        return vectors, bias

    def blend(
        self, predicted: tuple[Tensor, Tensor], means: Tensor, share: Tensor, n_photos: Tensor, scatter: float
    ) -> tuple[Tensor, Tensor]:
        """As `Encoder.blend`."""
        if not self.terms:
            return self.encoder.blend(predicted, means, share, n_photos, scatter)
        (without, with_photos), (bias_without, bias_with) = predicted[0].unbind(-2), predicted[1].unbind(-1)
        for number, term in self.photo_scores(means, n_photos):
            weight = self.weights[1, number]
            with_photos, bias_with = with_photos + weight * term.vectors, bias_with + weight * term.bias
        # These are the same scores as `bias − ‖embedding − prototype‖²`, up to a number that all classes share.
        prototypes = without.lerp(with_photos, share[..., None]) / 2
        return prototypes, bias_without.lerp(bias_with, share) + prototypes.square().sum(-1)

    def described_scores(self, descriptions: Tensor) -> Iterator[tuple[int, Linear]]:
        """Each term that reads descriptions, by its number, as scores that are linear in the embedding."""
        assert self.texts
        said = self.texts(descriptions)
        for number, term in enumerate(self.terms.values()):
            if isinstance(term, DescribedTerm):
                yield number, self._of_embedding(term.view, term.scores(self.spaces[term.view], said))

    def photo_scores(self, means: Tensor, n_photos: Tensor) -> Iterator[tuple[int, Linear]]:
        """The same of the terms that read photos. means: (..., n_class, dim). n_photos: (..., n_class)."""
        parts = dict(zip(self.spaces, means.split([space.dim for space in self.spaces.values()], -1), strict=True))
        for number, term in enumerate(self.terms.values()):
            if isinstance(term, PhotoTerm):
                space = self.spaces[term.view]
                yield (
                    number,
                    self._of_embedding(term.view, term.scores(space, parts[term.view] / space.length, n_photos)),
                )

    def _of_embedding(self, view: str, term: Linear) -> Linear:
        dims, place = [space.dim for space in self.spaces.values()], list(self.spaces).index(view)
        return Linear(
            pad(term.vectors / self.spaces[view].length, (sum(dims[:place]), sum(dims[place + 1 :]))), term.bias
        )

    def named_weights(self) -> dict[str, float]:
        return {
            f"{name}, {group}": weight
            for (name, term), weights in zip(self.terms.items(), self.weights.T.tolist(), strict=True)
            for group, prior, weight in zip(("unseen", "seen"), term.prior, weights, strict=True)
            if prior is not None
        }

    def by_names_alone(self) -> Self:
        """What a user of the vision-language model alone would run: the cosine of a photo to each prompted name."""
        is_name = self.weights.new_tensor([name == "prompted name" for name in self.terms])
        return replace(self, weights=is_name.expand(2, -1))


def _of(views: Views, view: str) -> Tensor:
    """A photo without a box is its own frame."""
    return views[view if view in views else CROP_OF[view]]


def _space(view: str, seen: Seen, recipe: Recipe) -> Space:
    examples = seen.examples(view, len(recipe.phrases))
    if view in (VLM, FRAME_VLM):
        return VlmSpace.fit(examples, LEAST_RADII[view])
    if view == MIDDLE:
        return MiddleSpace.fit(examples)
    described = is_described(examples.attributes)
    if view == FRAME or recipe.encoder is PhotosOnly or described.sum() < 2:
        encoder: Encoder = PhotosOnly.fit(examples, {}, recipe.seed)
    else:
        encoder = recipe.encoder.fit(
            seen.of(described).examples(view, len(recipe.phrases)), recipe.settings, recipe.seed
        )
    if len(seen.views) == 1:
        return BackboneSpace(Spread.neutral(encoder.embed(examples.features[:1])), 1.0, encoder)
    return BackboneSpace(
        Spread.fit(encoder.embed(examples.features), examples, LEAST_RADII[view]), LENGTHS[view], encoder
    )
