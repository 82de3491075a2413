"""`--transductive`: a batch of photos is the pile that its own answers learn from."""

from torch import Tensor

from features.errors import ZslError
from zsl.registry import BACKBONE
from zsl.sampling import spread
from zsl.zero_shot.classifier import Classifier, mask_out
from zsl.zero_shot.guesses import FOR_ITS_OWN_PHOTOS, FirstGuesses, evenness_of, settle
from zsl.zero_shot.pile import MIN_PHOTOS, photos_wanted
from zsl.zero_shot.pile_space import PileSpace

MAX_SCORES = 10**8
MIN_PHOTOS_PER_CLASS = 3  # for each class that is guessed at all
RARE_SHARE = 0.25
SHARPNESS = 0.5  # keeps the probabilities of an even batch calibrated
MEAN_LENGTH = 0.5  # the usual one of a class's mean, among the unit vectors of a pile's space


def check_size(n_photo: int, n_class: int, remedy: str) -> None:
    if n_photo * n_class > MAX_SCORES:
        raise ZslError(
            f"`--transductive` holds all scores in memory, and so takes at most {MAX_SCORES // n_class:,} "
            f"photos with {n_class:,} classes. There are {n_photo:,}. {remedy}"
        )


def refined_scores(classifier: Classifier, embeddings: Tensor, allowed: Tensor) -> Tensor:
    """embeddings: (n_photo, dim), from `classifier.embed`. allowed: (n_class,). Returns (n_photo, n_class)."""
    scores = mask_out(classifier.scores(embeddings), allowed)
    # In the order of the scores, the sample does not depend on the order of the photos.
    rows = spread(scores.amax(1).argsort(), photos_wanted(int(allowed.sum())))
    if len(rows) < MIN_PHOTOS or len(scores) < MIN_PHOTOS_PER_CLASS * len(scores.argmax(1).unique()):
        return scores
    scores += _handicap(scores[rows], classifier.seen)
    space = PileSpace.fit({BACKBONE: embeddings[rows]})
    points, means = space({BACKBONE: embeddings}), MEAN_LENGTH * space({BACKBONE: classifier.means})
    first = FirstGuesses(points[rows], scores[rows], classifier.n_photos, means)
    guesses, added = settle(first, evenness_of(first), FOR_ITS_OWN_PHOTOS)
    scores += guesses.linear(first.n_photos, means).scores(points).index_copy(0, rows, added)
    return scores * SHARPNESS**guesses.evenness


def _handicap(scores: Tensor, seen: Tensor) -> Tensor:
    """(n_class,) what the seen or the unseen classes lose if the batch has few of their photos, or none.

    Each group is balanced by itself, so an absent one would move onto the other's odd photos.
    """
    of_seen, share = scores.softmax(-1)[:, seen].sum(1).clamp(1e-6, 1 - 1e-6), scores.new_tensor(0.5)
    for _ in range(50):
        share = (share * of_seen / (share * of_seen + (1 - share) * (1 - of_seen))).mean()
    return (share.where(seen, 1 - share).clamp(min=1e-3) / RARE_SHARE).log().clamp(max=0)
