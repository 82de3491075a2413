"""What having photos says for a class."""

from torch import Tensor

from zsl.registry import BACKBONE
from zsl.zero_shot.spaces import Linear, Space
from zsl.zero_shot.terms import DescribedTerm, PhotoTerm
from zsl.zero_shot.wording import Wording


class Offset(DescribedTerm):
    """The same for all classes, so that its two weights set those with photos against the rest."""

    freedom, is_signed = 100, True

    def scores(self, space: Space, said: Wording) -> Linear:
        return Linear(said.name.new_zeros(len(said.name), space.dim), said.name.new_ones(len(said.name)))


class PhotosInVlm(PhotoTerm):
    def scores(self, space: Space, means: Tensor, n_photos: Tensor) -> Linear:
        # The mean of few photos lies further from every photo than the true mean does.
        return space.near(space.place(means), space.spread.scatter / n_photos.clamp(min=1))


class PhotosInBackbone(PhotosInVlm):
    view, reads_texts = BACKBONE, False
