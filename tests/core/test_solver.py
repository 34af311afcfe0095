from dataclasses import replace

import numpy as np
import pytest
import torch
from torchdiffeq import odeint

from phoenix_cli.core.device import choose_device
from phoenix_cli.core.solver import advance, solve
from phoenix_cli.core.tensors import map_tensors
from phoenix_cli.errors import InputError
from tests.core.fields import plain_production, random_field, random_states


def exact(field, states, time):
    def derivative(_, x):
        return field.rate[:, None] * (plain_production(field, x) - x)

    return odeint(derivative, states, torch.tensor([0.0, time]).double(), rtol=1e-9)[-1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("batch", [1, 3, 40])
def test_one_step_is_exact_for_decay_at_any_rate(dtype, batch):
    rates = torch.tensor([0, 1e-6, 1e-3, 0.02, 1, 30, 1e4], dtype=dtype)
    field = replace(random_field(hidden=False, direct=False, dtype=dtype), rate=rates)
    states, durations = random_states(batch=batch, dtype=dtype), np.linspace(5, 0.1, batch)
    level = field.baseline[:, None]
    expected = level + (states - level) * torch.exp(
        -rates[:, None] * torch.tensor(durations).to(dtype)
    )
    torch.testing.assert_close(advance(field, states, durations, 1), expected)


@pytest.mark.parametrize("seed", range(3))
def test_each_column_reaches_torchdiffeqs_answer_for_its_own_duration(seed):
    field, states, durations = random_field(seed), random_states(seed), [0.2, 1.0, 3.0]
    ours = advance(field, states, np.array(durations), 24)
    for column, duration in enumerate(durations):
        expected = exact(field, states[:, [column]], duration)
        torch.testing.assert_close(ours[:, [column]], expected, atol=1e-4, rtol=0)


def test_steps_converge_at_fourth_order():
    # Far above the centre, clear of the kink in the activity's second derivative.
    field, states = random_field(), 3 + random_states()
    coarse, fine, best = (advance(field, states, 0.2, steps) for steps in (1, 2, 64))
    assert 12 < (coarse - best).norm() / (fine - best).norm() < 20


def test_slow_genes_lose_no_accuracy_in_single_precision():
    single = replace(random_field(dtype=torch.float32), rate=torch.logspace(-5, 0, 7))
    double = map_tensors(single, lambda t: t.double() if t.is_floating_point() else t)
    states = random_states()
    ours, expected = advance(single, states.float(), 1.0, 2), advance(double, states, 1.0, 2)
    torch.testing.assert_close(ours.double(), expected, atol=1e-5, rtol=0)


def test_idle_columns_do_not_dilute_the_adaptive_solvers_accuracy():
    field, busy = random_field(), random_states(batch=1)
    at_rest = solve(field, busy, [150.0])[0]
    together = solve(field, torch.cat([busy, at_rest.expand(-1, 500)], 1), [0.0, 2.0])
    torch.testing.assert_close(together[0, :, :1], busy)
    torch.testing.assert_close(together[1, :, :1], exact(field, busy, 2.0), atol=5e-4, rtol=0)


def test_a_distant_time_ends_at_the_steady_state_and_held_genes_stay():
    field, states = random_field().holding(torch.tensor([2])), random_states()
    distant = solve(field, states, [1e6])[0]
    assert field.derivative(distant).abs().max() < 1e-4
    torch.testing.assert_close(distant[2], states[2])


@pytest.mark.parametrize("name", ["gpu", "cuda:99"])
def test_a_device_that_is_not_there_is_refused(name):
    with pytest.raises(InputError, match=name):
        choose_device(name)
