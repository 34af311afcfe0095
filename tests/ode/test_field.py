from dataclasses import replace

import numpy as np
import pytest
import torch

from phoenix_cli.constants import OVERSHOOT, SATURATION
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.experiment.table import Perturbation
from phoenix_cli.ode.forecaster import Forecaster, Intervention
from phoenix_cli.paper import INPUT_VARIANCE, prior_loss
from phoenix_cli.tensors.device import on_device
from phoenix_cli.tensors.linear_algebra import principal_components
from phoenix_cli.tensors.sparse import Sparse
from tests.ode.fields import GENES, REGULATORS, random_field, sparse_of

CPU = torch.device("cpu")
STARTS = np.random.default_rng(0).random((GENES, 3))


def forecast(dynamics, starts, times, intervention=None):
    arms = [Arm(0)] * starts.shape[1]
    forecaster = Forecaster(dynamics, arms[:1], np.arange(REGULATORS), CPU)
    start = forecaster.read(torch.tensor(starts).float(), arms)
    path = forecaster.follow(start, np.array(times), intervention and [intervention] * len(arms))
    return path.expression.numpy()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("knocked_out", [None, 1])
def test_forecasts_match_scipy_over_short_and_long_intervals(seed, knocked_out):
    plain, times = random_field(seed, saturating=seed > 0), [0.0, 0.3, 2.0, 25.0]
    removal = knocked_out and Intervention((Perturbation(knocked_out, "ko"),))
    ours = forecast(plain.dynamics, STARTS, times, removal)
    for column, start in enumerate(STARTS.T):
        np.testing.assert_allclose(
            ours[..., column], plain.solve(start, times, knocked_out), atol=1e-3
        )


def test_the_steady_state_is_where_a_long_solve_ends():
    plain = random_field()
    ours = forecast(plain.dynamics, STARTS[:, :1], [np.inf])[0, :, 0]
    np.testing.assert_allclose(ours, plain.solve(STARTS[:, 0], [150.0])[0], atol=1e-3)


def test_a_held_gene_stays_at_its_value():
    held = forecast(random_field().dynamics, STARTS, [0, 1, 5], Intervention(held=((2, 0.125),)))
    np.testing.assert_allclose(held[:, 2], 0.125, atol=1e-6)


def test_forecasts_saturate_past_the_observed_range_and_are_unchanged_within_it():
    dynamics, starts = random_field().dynamics, np.full((GENES, 1), 0.5)
    dynamics = replace(dynamics, field=replace(dynamics.field, baseline=np.linspace(-4, 4, GENES)))
    ranges = np.tile([[-0.2], [0.0], [1.0]], GENES)
    free, bounded = (
        forecast(replace(dynamics, ranges=r), starts, [0.05, 9]) for r in (None, ranges)
    )
    inside = (free > 0) & (free < 1)
    assert inside.any() and free.max() > 2 and free.min() < -1
    np.testing.assert_allclose(bounded[inside], free[inside], atol=1e-6)
    assert bounded.min() == pytest.approx(-0.2) and 1 < bounded.max() <= 1 + OVERSHOOT / SATURATION


def test_weights_are_the_slopes_of_the_direct_term():
    plain, centre, step = random_field(), np.full(GENES, 0.5), 1e-4 * np.eye(REGULATORS)
    slopes = [(plain.production(centre, h) - plain.production(centre, -h)) / 2e-4 for h in step]
    field, sources = replace(plain.dynamics.field, hidden=None), np.arange(REGULATORS)
    np.testing.assert_allclose(field.effects(sources, sources), slopes * field.rate, atol=1e-4)


def test_a_sparse_product_adds_repeated_entries_and_allows_empty_rows():
    matrix = Sparse.of(np.array([2, 0, 2]), np.array([1, 2, 1]), np.array([1.0, 5, 2]), 4)
    expected = torch.tensor([[0.0, 0, 5], [0, 0, 0], [0, 3, 0], [0, 0, 0]])
    torch.testing.assert_close(on_device(matrix, CPU) @ torch.eye(3), expected)


def test_the_papers_prior_loss_equals_its_dense_form():
    field, prior = (
        random_field().dynamics.field,
        np.random.default_rng(0).integers(-1, 2, (GENES, GENES)),
    )
    dense = np.square(field.hidden.slopes(np.arange(GENES)) - prior).sum() * INPUT_VARIANCE
    ours = prior_loss(on_device(field, CPU), on_device(sparse_of(prior), CPU))
    assert float(ours) == pytest.approx(dense, rel=1e-5)


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
def test_components_match_the_singular_vectors(shape):
    values = np.random.default_rng(0).normal(size=shape)
    vectors, sizes, _ = np.linalg.svd(values)
    loadings, deviations = principal_components(torch.tensor(values).float(), 3)
    np.testing.assert_allclose(np.abs(vectors[:, :3].T @ loadings.numpy()), np.eye(3), atol=1e-4)
    np.testing.assert_allclose(deviations, sizes[:3] / shape[1] ** 0.5, rtol=1e-4)
