import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from zsl.storage.run import Run
from zsl.zero_shot import review


def test_a_held_out_photo_is_scored_as_by_a_model_that_never_had_it(model, shared_world, monkeypatch):
    trained = Run(model.run_dir).classifier(torch.device("cpu"))
    features, labels = torch.tensor(shared_world.features[::6]), torch.tensor(shared_world.labels[::6])

    def made_of(rows):
        return trained.of(
            trained.evidence, trained.calibration, {"embedding": features[rows]}, labels[rows], trained.descriptions
        )

    monkeypatch.setattr(review, "N_FOLDS", 10**6)  # so that a fold holds at most one photo of a class
    monkeypatch.setattr(review, "places_in_class", lambda labels, _: 1000 * torch.arange(len(labels)).numpy())
    found = review.held_out(made_of(slice(None)), trained.embed({"embedding": features}), labels)
    for row in range(0, len(labels), 9):
        scores = made_of(torch.arange(len(labels)) != row).scores(trained.embed({"embedding": features[[row]]}))[0]
        rival = scores[torch.arange(len(scores)) != labels[row]].max()
        assert found.best[row] == scores.argmax() and abs(found.probability[row] - scores.softmax(0).max()) < 1e-3
        assert abs(found.doubt[row] - (rival - scores[labels[row]])) < 1e-2


@given(st.integers(0, 1000), st.integers(1, 40))
def test_duplicates_are_those_of_a_search_over_all_pairs(seed, n_copy):
    chance = torch.Generator().manual_seed(seed)
    points, groups = torch.randn(200, 64, generator=chance), torch.arange(200) % 20
    copied = torch.randint(200, (n_copy,), generator=chance)
    points = normalize(torch.cat([points, points[copied] + 0.05 * torch.randn(n_copy, 64, generator=chance)]), dim=1)
    groups, rank = torch.cat([groups, groups[copied]]), torch.randperm(len(points), generator=chance)
    best = (points @ points.T).where(rank < rank[:, None], -1).max(1)
    usual, review.BLOCK = review.BLOCK, 24
    try:
        twins, _ = review.duplicates(points, groups, groups, rank)
    finally:
        review.BLOCK = usual
    assert torch.equal(twins, best.indices.where(best.values > 0.96, -1)) and (twins >= 0).sum() == n_copy


def test_photos_of_a_class_that_are_all_alike_are_no_duplicates():
    chance, labels = torch.Generator().manual_seed(0), torch.arange(60) % 3
    features = torch.randn(3, 64, generator=chance)[labels] + 0.02 * torch.randn(60, 64, generator=chance)
    features[59] = features[2]
    twins, _ = review.duplicates(review.centred([features]), labels, labels, torch.arange(60))
    assert twins.tolist() == [-1] * 59 + [2]


def test_the_first_questions_cover_the_needy_clusters_once_each():
    chance, clusters = torch.Generator().manual_seed(0), torch.arange(120) % 12
    points = torch.randn(12, 64, generator=chance)[clusters] + 0.3 * torch.randn(120, 64, generator=chance)
    n_photos = torch.tensor([0] * 6 + [50] * 6)
    lack = review.lack_of_knowledge((3 * torch.eye(12)[clusters]).softmax(1), n_photos)
    order = review.most_instructive(points.__getitem__, *lack)
    assert sorted(clusters[order[:6]].tolist()) == list(range(6)) and sorted(order.tolist()) == list(range(120))
