"""How well a photo fits what is said of a class, in the vision-language model."""

from dataclasses import dataclass
from typing import Self, cast

import torch
from torch import Tensor

from zsl.encoders.ridge import anchors_among
from zsl.zero_shot.discriminant import SeenPoints
from zsl.zero_shot.spaces import Linear, Space, VlmSpace
from zsl.zero_shot.terms import DescribedTerm
from zsl.zero_shot.wording import TextSpace, Wording

LOGIT_SCALE = 100  # on the cosine of a photo to a text, as in CLIP
PHRASE_SCALE = 30
N_CROWDING = 3


class Name(DescribedTerm):
    needs_photos, prior = False, (0.5, 0.5)

    def scores(self, space: Space, said: Wording) -> Linear:
        return Linear(LOGIT_SCALE * said.name, torch.zeros_like(said.name[:, 0]))


class PromptedName(Name):
    def scores(self, space: Space, said: Wording) -> Linear:
        return super().scores(space, said._replace(name=said.prompted_name))


class Prose(DescribedTerm):
    needs_photos, weight_for_codes = False, 1

    def scores(self, space: Space, said: Wording) -> Linear:
        return cast(VlmSpace, space).around_centre(LOGIT_SCALE * said.prose)


class Phrases(Prose):
    def scores(self, space: Space, said: Wording) -> Linear:
        return cast(VlmSpace, space).around_centre(PHRASE_SCALE * said.phrases)


@dataclass(frozen=True)
class Crowding(DescribedTerm):
    """How strongly each name draws the photos of other classes. Such a name wins too often."""

    is_signed = True
    means: Tensor  # (n_anchor, n_vlm), of seen classes
    names: Tensor  # (n_anchor, n_vlm)
    centre: Tensor  # (n_vlm,), of all names

    @classmethod
    def fit(cls, seen: SeenPoints, texts: TextSpace, said: Wording) -> Self:
        return cls(anchors_among(seen.means), anchors_among(said.names), texts.centres[:2].mean(0))

    def scores(self, space: Space, said: Wording) -> Linear:
        scores = LOGIT_SCALE * (said.names + self.centre) @ self.means.T
        usual = LOGIT_SCALE * self.centre @ cast(VlmSpace, space).whitening.centre
        others = scores.where(torch.cdist(said.names, self.names) >= 0.01, usual)
        return Linear(
            torch.zeros_like(said.name), others.topk(min(N_CROWDING, len(self.means))).values.mean(-1) - usual
        )
