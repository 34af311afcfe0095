import numpy as np
import pytest
import torch
from scipy.linalg import expm

from phoenix_cli.errors import PhoenixError
from phoenix_cli.ode.exponential import equal_steps
from phoenix_cli.ode.solver import EqualSteps, Solver, is_stiff
from phoenix_cli.tensors.adam import train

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
    ours = equal_steps(
        lambda x, _: torch.zeros_like(x), rates, torch.ones(7, 3, dtype=dtype), durations, 1
    )
    torch.testing.assert_close(ours, torch.exp(-rates[:, None] * torch.tensor(durations).to(dtype)))


def test_steps_converge_at_fourth_order():
    coarse, fine = (
        (equal_steps(linear, RATES, START, np.ones(1), n) - exact(1)).norm() for n in (8, 16)
    )
    assert 12 < coarse / fine < 20


@pytest.mark.parametrize("time", [2.0, 6.0])
def test_idle_columns_do_not_dilute_the_accuracy_of_either_method(time):
    states, durations = torch.cat([START, torch.zeros(2, 500)], 1), np.full(501, time)
    assert is_stiff(RATES, durations) == (time > 2)
    ours = Solver().advance(linear, RATES, states, durations)
    torch.testing.assert_close(ours[:, :1], exact(time), atol=2e-4, rtol=0)


def test_a_stiff_field_takes_far_fewer_exponential_steps(monkeypatch):
    def evaluations():
        calls = []
        rates = torch.tensor([1.0, 60.0]).double()
        Solver().advance(lambda x, at: calls.append(at) or 0 * x + at, rates, START, np.ones(1))
        return len(calls)

    exponential = evaluations()
    monkeypatch.setattr("phoenix_cli.ode.solver.STIFF", np.inf)
    assert evaluations() > 5 * exponential


@pytest.mark.parametrize("faster", [1, 10])
def test_gradients_pass_through_equal_steps(faster):
    inputs = (faster * RATES).requires_grad_(), START.clone().requires_grad_()
    assert torch.autograd.gradcheck(
        lambda *x: EqualSteps(0.5).advance(linear, *x, np.ones(1)), inputs
    )


@pytest.mark.parametrize("time", [1.0, 9.0])
def test_a_solve_that_runs_away_fails_clearly(time):
    with pytest.raises(PhoenixError, match="gave up"):
        Solver().advance(lambda x, _: (5 * x).exp(), RATES, START, np.full(1, time))


def test_training_finds_a_minimum_and_names_divergence():
    weights = {"x": torch.zeros(2)}
    found = train(weights, lambda w: (w["x"] - 1).square().sum(), {"x": 0.1}, 200)
    torch.testing.assert_close(found["x"], torch.ones(2), atol=1e-2, rtol=0)
    with pytest.raises(PhoenixError, match="diverged"):
        train(weights, lambda w: (w["x"] - 1).log().square().sum(), {"x": 0.1}, 3)
