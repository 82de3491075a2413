"""An encoder for a catalogue that has no photos yet. Nothing is fitted, so its constants are fixed."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from zsl.encoders import Encoder
from zsl.encoders.ridge import gaussian_kernel
from zsl.encoders.scaling import identity_like
from zsl.zero_shot.evidence import LOGIT_SCALE, PHRASE_SCALE, Term, TextSpace, as_prototypes, backbone_part

# The weights of the names, the prose and the attributes' phrases.
BY_NAMES, BY_SHEET = (1.0, 0.0, 0.0), (0.0, 1.0, 1.0)
# For the backbone's unit vectors and the VLM's: the weight of a squared distance, and the variance of what all
# classes share, in units of what sets them apart.
BACKBONE_WEIGHT, VLM_WEIGHT = 12.0, 20.0
BACKBONE_SHARED, VLM_SHARED = 2.0, 15.0
WIDTH, NAMED_SHARE = 0.25, 0.85  # of the names' kernel, and the share of a class's appearance that it accounts for
PHOTO_NOISE = 0.7  # the variance of one photo, in the same units
COVERAGE_POWER = 0.75  # Photos count for less while few classes have any.


@dataclass(frozen=True)
class UntrainedEncoder(Encoder):
    """Scores a photo by the classes' texts. Photos that are added later enter through a Gaussian process.

    A class with a photo would otherwise draw the photos of all its lookalikes. In the process, classes with like
    names share most of what a photo shows, and only the rest sets its own class apart.
    """

    texts: TextSpace
    weights: Tensor  # (3,), as `BY_NAMES`

    @classmethod
    def of(cls, descriptions: Tensor, phrases: Tensor, names_are_codes: bool) -> Self:
        texts = TextSpace.fit(descriptions, phrases)
        return cls(texts, phrases.new_tensor(BY_SHEET if names_are_codes else BY_NAMES))

    def embed(self, features: Tensor) -> Tensor:
        parts = backbone_part(features, self.texts.n_vlm), features[:, -self.texts.n_vlm :]
        return torch.cat([normalize(part, dim=-1) for part in parts], 1) * self._lengths(features.shape[1])

    def predict(self, attributes: Tensor) -> tuple[Tensor, Tensor]:
        """The vectors to score the VLM's against, (n_class, n_vlm)."""
        said = self.texts(attributes)
        kinds = torch.stack([LOGIT_SCALE * said.names, LOGIT_SCALE * said.prose, PHRASE_SCALE * said.phrases], -1)
        return kinds @ self.weights, torch.zeros_like(said.names[:, 0])

    def blend(
        self, predicted: tuple[Tensor, Tensor], means: Tensor, share: Tensor, n_photos: Tensor, scatter: float
    ) -> tuple[Tensor, Tensor]:
        """For all classes at once. means: (n_class, dim). n_photos: (n_class,)."""
        vectors, bias = predicted
        n_backbone, lengths = means.shape[1] - self.texts.n_vlm, self._lengths(means.shape[1])
        term = Term(pad(vectors, (n_backbone, 0)), bias)
        if (seen := n_photos > 0).any():
            views = zip(
                means[seen].split([n_backbone, self.texts.n_vlm], 1), (BACKBONE_SHARED, VLM_SHARED), strict=True
            )
            points = torch.cat([_expected(vectors, part, n_photos, shared) for part, shared in views], 1)
            trust = seen.float().mean() ** COVERAGE_POWER
            term = Term(term.vectors + 2 * trust * points * lengths, bias - trust * points.square().sum(-1))
        return as_prototypes(term, lengths)

    def _lengths(self, dim: int) -> Tensor:
        n_vlm = self.texts.n_vlm
        return self.weights.new_tensor([BACKBONE_WEIGHT] * (dim - n_vlm) + [VLM_WEIGHT] * n_vlm).sqrt()


def _expected(vectors: Tensor, means: Tensor, n_photos: Tensor, shared: float) -> Tensor:
    """Each class's posterior mean. vectors: (n_class, n_vlm). means: (n_seen, dim). Returns (n_class, dim)."""
    seen, names = n_photos > 0, normalize(vectors, dim=-1)
    kernel = shared + NAMED_SHARE * gaussian_kernel(names, names[seen], WIDTH)
    kernel[seen] += (1 - NAMED_SHARE) * identity_like(kernel[seen])
    return kernel @ torch.linalg.solve(kernel[seen] + torch.diag(PHOTO_NOISE / n_photos[seen]), means)
