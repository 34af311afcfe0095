import numpy as np
import pytest
import torch
from scipy.linalg import expm

from phoenix_cli.core.solver import Solver, advance
from phoenix_cli.core.training import train
from phoenix_cli.errors import PhoenixError

COUPLING = torch.tensor([[0.2, -2.0], [2.0, 0.5]]).double()
RATES, START = torch.tensor([1.0, 3.0]).double(), torch.tensor([[1.0], [0.0]]).double()


def linear(states, _):
    return COUPLING @ states


def exact(time):
    return torch.tensor(expm((RATES[:, None] * (COUPLING - torch.eye(2))).numpy() * time)) @ START


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_one_step_is_exact_for_decay_at_any_rate_and_duration(dtype):
    rates, durations = (
        torch.tensor([0, 1e-6, 1e-3, 0.02, 1, 30, 1e4], dtype=dtype),
        np.array([5, 0.1, 1]),
    )
    ours = advance(
        lambda x, _: torch.zeros_like(x), rates, torch.ones(7, 3, dtype=dtype), durations, 1
    )
    torch.testing.assert_close(ours, torch.exp(-rates[:, None] * torch.tensor(durations).to(dtype)))


def test_steps_converge_at_fourth_order():
    coarse, fine = (
        (advance(linear, RATES, START, np.ones(1), n) - exact(1)).norm() for n in (8, 16)
    )
    assert 12 < coarse / fine < 20


def test_idle_columns_do_not_dilute_the_accuracy():
    states = torch.cat([START, torch.zeros(2, 500)], 1)
    ours = Solver().advance(linear, RATES, states, np.full(501, 2.0))
    torch.testing.assert_close(ours[:, :1], exact(2), atol=2e-4, rtol=0)


def test_gradients_pass_through_the_steps():
    inputs = RATES.clone().requires_grad_(), START.clone().requires_grad_()
    assert torch.autograd.gradcheck(lambda *x: advance(linear, *x, np.ones(1), 2), inputs)


def test_a_solve_that_runs_away_fails_clearly():
    with pytest.raises(PhoenixError, match="gave up"):
        Solver().advance(lambda x, _: (5 * x).exp(), RATES, START, np.ones(1))


def test_training_finds_a_minimum_and_names_divergence():
    weights = {"x": torch.zeros(2)}
    found = train(weights, lambda w: (w["x"] - 1).square().sum(), {"x": 0.1}, 200)
    torch.testing.assert_close(found["x"], torch.ones(2), atol=1e-2, rtol=0)
    with pytest.raises(PhoenixError, match="diverged"):
        train(weights, lambda w: (w["x"] - 1).log().square().sum(), {"x": 0.1}, 3)
