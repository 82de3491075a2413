"""The terms that count most with few photos, against naive versions, and what a first photo does."""

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from zsl.encoders.photos_only import PhotosOnly
from zsl.registry import BACKBONE, MIDDLE, VLM
from zsl.zero_shot import discriminant
from zsl.zero_shot.discriminant import SeenPoints
from zsl.zero_shot.evidence import Recipe
from zsl.zero_shot.fitting import fit
from zsl.zero_shot.terms import directions
from zsl.zero_shot.wording import TextSpace

DIM, N_CLASS = 48, 30
NO_PHRASES = torch.zeros(0, DIM)


def noise(*shape, seed):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def descriptions_of(names):
    return torch.cat([names, names, torch.full_like(names, torch.nan)], 1)


@pytest.mark.parametrize("shot", [1, 3])
def test_a_direction_ranks_as_the_cosine_after_whitening(shot):
    labels, asked = torch.arange(7).repeat(shot), noise(20, 5, seed=0)
    points = noise(7, 5, seed=1)[labels] + noise(len(labels), 5, seed=2) * torch.arange(1, 6) + 3
    seen = SeenPoints(None, points, labels, 7)
    scores = directions.DirectionInVlm.fit(seen, None, None).scores(None, seen.means, None).scores(asked).numpy()

    means = np.stack([points[labels == each].mean(0) for each in range(7)]).astype(float)
    rows = [point - means[label] for point, label in zip(points.numpy(), labels, strict=True)]
    rows += list((means - means.mean(0)) * discriminant.MEANS_WEIGHT**0.5)
    scatter = sum(np.outer(row, row) for row in rows)
    shrunk = (1 - discriminant.SHRINKAGE) * scatter / scatter.diagonal().mean() + discriminant.SHRINKAGE * np.eye(5)
    whitening = np.linalg.cholesky(np.linalg.inv(shrunk))
    photos, classes = ((each - means.mean(0)) @ whitening for each in (asked.numpy(), means))
    naive = photos @ (classes / np.linalg.norm(classes, axis=1, keepdims=True)).T
    np.testing.assert_allclose(scores / scores.std(), naive / naive.std(), atol=1e-3)


def test_photos_that_the_whitening_has_not_met_do_not_draw_all_others():
    """Half of the classes are fitted, on one photo each. The others' photos come later."""
    centres, labels = noise(40, 200, seed=0), torch.arange(40).repeat(20)
    means, asked = centres + 2 * noise(40, 200, seed=1), centres[labels] + 2 * noise(800, 200, seed=2)
    fitted = SeenPoints(None, means[:20], torch.arange(20), 20).discriminant
    answers = ((asked - fitted.centre) @ fitted.toward(means).T).argmax(1)
    assert 0.35 < (answers >= 20).float().mean() < 0.75


def test_a_seen_class_is_left_out_of_its_lookalikes():
    descriptions = descriptions_of(normalize(noise(9, DIM, seed=0)))
    texts, seen = TextSpace.fit(descriptions[:8], NO_PHRASES), SeenPoints(None, noise(8, 5, seed=1), torch.arange(8), 8)
    vectors = directions.LookalikesInVlm.fit(seen, texts, texts(descriptions[:8])).scores(None, texts(descriptions))[0]
    words, targets = texts(descriptions).words.numpy(), seen.discriminant.toward(seen.means).numpy()
    kernel = np.exp(-directions.WIDTH * ((words[:, None] - words) ** 2).sum(-1))
    for own in range(9):  # The last is unseen.
        rest = [each for each in range(8) if each != own]
        weights = np.linalg.solve(kernel[np.ix_(rest, rest)] + directions.RIDGE * np.eye(len(rest)), targets[rest])
        np.testing.assert_allclose(vectors[own], directions.COSINE_SCALE * kernel[own, rest] @ weights, atol=1e-3)


def accuracy(names_tell, shot, blurs):
    """Each view shows a class's own centre, at its blur. The names are near the vision-language model's, or not."""
    centres = {view: noise(N_CLASS, DIM, seed=seed) for seed, view in enumerate(blurs)}
    names = centres[VLM] if names_tell else noise(N_CLASS, DIM, seed=9)
    common = 3 * noise(DIM, seed=8)  # All texts are alike, so that their cosines differ as little as a real model's.

    def photos(count, seed):
        labels = torch.arange(N_CLASS).repeat(count)
        blurred = (
            each[labels] + blurs[view] * noise(len(labels), DIM, seed=seed + len(view))
            for view, each in centres.items()
        )
        return dict(zip(blurs, blurred, strict=True)), labels

    descriptions = descriptions_of(normalize(names + common))
    classifier = fit(photos(shot, 100), descriptions, Recipe(PhotosOnly, 0, NO_PHRASES)).classifier
    views, labels = photos(40, 200)
    return float((classifier.scores(classifier.embed(views)).argmax(1) == labels).float().mean())


def test_a_first_photo_counts_as_far_as_the_names_fail():
    blurred, clear = {BACKBONE: 4, VLM: 2}, {BACKBONE: 1, VLM: 1}
    assert accuracy(True, 1, blurred) > accuracy(True, 0, blurred) - 0.02 > 0.75
    assert accuracy(False, 0, clear) < 0.1 and accuracy(False, 1, clear) > 0.9


def test_the_folds_weigh_the_middle_view_by_what_it_shows():
    outputs = {BACKBONE: 2, VLM: 2}
    without = accuracy(False, 4, outputs)
    assert accuracy(False, 4, outputs | {MIDDLE: 1}) > without + 0.1
    assert accuracy(False, 4, outputs | {MIDDLE: 100}) > without - 0.03
