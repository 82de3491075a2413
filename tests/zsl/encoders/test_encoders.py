import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import World
from zsl.encoders import Examples, encoder_named
from zsl.encoders.columns import FILLING_RIDGE, WeightedColumns
from zsl.encoders.ridge import gaussian_kernel, left_out_errors
from zsl.encoders.scaling import relative_spans


def examples(world, attributes):
    return Examples(*map(torch.as_tensor, (world.features, world.labels, attributes)))


@given(st.integers(0, 1000), st.floats(0.01, 1))
def test_left_out_errors_are_those_of_fitting_without_each_row(seed, ridge):
    points, targets = np.random.default_rng(seed).normal(size=(2, 7, 3))
    kernel = np.exp(-0.3 * ((points[:, None] - points) ** 2).sum(-1))
    naive = []
    for row in range(7):
        rest = np.arange(7) != row
        weights = np.linalg.solve(kernel[rest][:, rest] + ridge * np.eye(6), targets[rest])
        naive.append(targets[row] - kernel[row, rest] @ weights)
    ours = gaussian_kernel(torch.tensor(points), torch.tensor(points), 0.3)
    np.testing.assert_allclose(left_out_errors(ours, torch.tensor(targets), ridge), naive, atol=1e-8)


def test_columns_that_photos_do_not_show_count_for_little(tmp_path):
    world = World(tmp_path, n_class=120, n_photo=5, n_attribute=3)
    padded = np.hstack([world.attributes, world.chance.uniform(0, 100, (120, 9))])
    weights = encoder_named("weighted").fit(examples(world, padded), {}, 0).columns.weights
    assert weights[:3].min() > 2 * weights[3:].max()


def test_an_unknown_cell_is_guessed_from_the_column_that_goes_with_it():
    generator = torch.Generator().manual_seed(0)
    sizes, others, directions = torch.rand(3, 60, 1, generator=generator)
    columns = WeightedColumns.fit(torch.cat([sizes, 10 * sizes, others], 1), directions, trust=0)
    whole, gapped = columns(torch.tensor([[0.95, 9.5, 0.5], [0.95, torch.nan, 0.5]]))
    assert whole[1] > 0.5 and gapped.tolist() == pytest.approx(whole.tolist(), abs=0.05)


def test_only_many_columns_of_like_size_share_a_unit():
    percent = torch.rand(20, 40, generator=torch.Generator().manual_seed(0)) * torch.linspace(10, 100, 40)
    assert relative_spans(percent)[0] == pytest.approx(0.1, abs=0.02)
    torch.testing.assert_close(relative_spans(percent / 100), relative_spans(percent))
    assert (relative_spans(percent[:, :20]) == 1).all()
    assert (relative_spans(torch.cat([percent, 1000 * percent[:, -1:]], 1)) == 1).all()


def test_the_relation_prototypes_rank_as_the_network_does(world, short_training):
    seen = examples(world, world.attributes)
    encoder = encoder_named("relation").fit(seen, {}, 0)
    photos, classes = encoder.whitening(seen.features) * 24**0.5, encoder.scale(seen.attributes[:8]) * 6**0.5
    by_points = encoder.embed(seen.features) @ encoder.predict(seen.attributes[:8])[0].T
    assert (encoder.network(photos, classes).argmax(1) == by_points.argmax(1)).float().mean() > 0.95


@pytest.mark.parametrize("n_class", [5, 30])
def test_unknown_cells_are_a_ridge_regression_on_the_known_ones(n_class):
    chance = torch.Generator().manual_seed(0)
    attributes, directions = torch.rand(n_class + 1, 8, generator=chance), torch.randn(n_class, 4, generator=chance)
    fitted = WeightedColumns.fit(attributes[1:], directions, 0.5)
    attributes[0, 5:] = torch.nan
    known, unknown = fitted.anchors[:, :5], fitted.anchors[:, 5:]
    slopes = torch.linalg.solve(known.T @ known + FILLING_RIDGE * torch.eye(5), known.T @ unknown)
    row = fitted(attributes)[0]
    torch.testing.assert_close(row[5:], row[:5] @ slopes, atol=1e-5, rtol=0)
