"""What the whole frame says of a box in it: the place, the light and the subject's size."""

import torch

from zsl.registry import FRAME, FRAME_VLM
from zsl.zero_shot.spaces import Linear, Space
from zsl.zero_shot.terms.photos import Offset, PhotosInVlm
from zsl.zero_shot.terms.texts import LOGIT_SCALE, Name
from zsl.zero_shot.wording import Wording


class PhotosInFrameVlm(PhotosInVlm):
    view, prior = FRAME_VLM, (None, 0.5)


class PhotosInFrame(PhotosInFrameVlm):
    view, reads_texts = FRAME, False


class NamesInFrame(Name):
    view = FRAME_VLM

    def scores(self, space: Space, said: Wording) -> Linear:
        return Linear(LOGIT_SCALE * said.names, torch.zeros_like(said.name[:, 0]))


class FrameOffset(Offset):
    """For a run without texts, which lacks the other."""

    view, reads_texts = FRAME, False
