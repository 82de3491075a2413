"""The prototype head from a table of dot products, for many small episodes over few photos.

Such episodes spend their time copying vectors, though they meet the same pairs of photos again and again.
"""

from torch import Tensor

from zsl.episodes import Episodes

MOST_PHOTOS, MOST_EXAMPLES = 5000, 50


def is_quicker(n_photo: int, n_example: int) -> bool:
    return n_photo <= MOST_PHOTOS and 0 < n_example <= MOST_EXAMPLES


def looked_up_scores(products: Tensor, batch: Episodes) -> Tensor:
    """2 q·p − ‖p‖², which is the head's score up to a term that all classes share.

    products: (n_photo, n_photo). Returns (n_episode, n_query, n_way).
    """
    examples = batch.support.int().unflatten(1, (batch.classes.shape[1], -1))

    def with_prototypes(photos: Tensor) -> Tensor:
        """photos: (n_episode, n_way or 1, 1, n). Returns their products with the prototypes, (n_episode, n_way, n)."""
        places = examples[..., None] * len(products) + photos
        return products.flatten().index_select(0, places.flatten()).view(places.shape).mean(2)

    lengths = with_prototypes(examples[:, :, None]).mean(-1, keepdim=True)
    return (2 * with_prototypes(batch.queries.int()[:, None, None]) - lengths).mT
