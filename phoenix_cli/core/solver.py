"""Solve the field: fixed exponential steps for training, adaptive steps for forecasts."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.field import Field
from phoenix_cli.errors import PhoenixError

FEW_LENGTHS = 16
ADAPTIVE_TIME_LIMIT = 200.0
ADAPTIVE_STEP_LIMIT = 20_000
DISTANT_STEP = 0.25
DISTANT_STEP_LIMIT = 500


def advance(field: Field, states: Tensor, durations: np.ndarray | float, steps: int) -> Tensor:
    """Move each column on by its own duration, in `steps` equal fourth-order steps.

    This is Krogstad's exponential Runge-Kutta method: the decay is integrated exactly, so any rate
    is stable. At equal cost, second-order steps lose the phase of a cycle of fast genes.
    """
    return take_steps(field.production, states, step_weights(field.rate, durations / steps), steps)


def take_steps(
    production: Callable[[Tensor], Tensor], states: Tensor, weights: Tensor, steps: int
) -> Tensor:
    half_relaxed, half_linear, relaxed, linear, middle_weight, end_weight = weights.unbind()
    for _ in range(steps):
        start = production(states)
        gap = start - states
        halfway = torch.addcmul(states, half_relaxed, gap)
        whole_way = torch.addcmul(states, relaxed, gap)
        first = production(halfway) - start
        second = production(torch.addcmul(halfway, half_linear, first)) - start
        end = production(torch.addcmul(whole_way, linear, second)) - start
        states = whole_way.addcmul_(middle_weight, first + second).addcmul_(end_weight, end)
    return states


def step_weights(rate: Tensor, lengths: np.ndarray | float) -> Tensor:
    """Return the method's six weights, each genes x columns, or genes x 1 for equal lengths."""
    distinct, kinds = np.unique(lengths, return_inverse=True)
    if len(distinct) > FEW_LENGTHS:
        return _weights(rate.unsqueeze(1) * torch.tensor(lengths).to(rate, non_blocking=True))
    weights = _weights(rate.unsqueeze(1) * torch.tensor(distinct).to(rate, non_blocking=True))
    if len(distinct) == 1:
        return weights
    # Picking columns by a product is faster than by index, above all for the gradient.
    return weights @ torch.tensor(np.eye(len(distinct))[:, kinds]).to(rate, non_blocking=True)


def _weights(exposure: Tensor) -> Tensor:
    """With z = rate * length, mix z phi_k(-z) for k = 1, 2, 3, and the first two for z / 2.

    They are a gene's response over one step to a production of 1, t and t^2 / 2.
    """
    exposure = exposure.clamp(min=1e-12)
    both = torch.stack([exposure / 2, exposure])
    relaxed = -torch.expm1(-both)
    (half_linear, linear), (half_relaxed, relaxed) = 2 - 2 * relaxed / both, relaxed
    # The recurrence cancels badly near 0, where the series serves instead.
    near_zero = exposure * (4 - exposure) / 6
    quadratic = torch.where(exposure > 0.02, 2 - 2 * linear / exposure.clamp(min=0.02), near_zero)
    middle, end = linear - quadratic, quadratic - linear / 2
    return torch.stack([half_relaxed, half_linear, relaxed, linear, middle, end])


@torch.no_grad()
def solve(field: Field, starts: Tensor, times: Sequence[float]) -> Tensor:
    """Return the states at ascending distinct `times` >= 0, as times x genes x batch.

    An adaptive solver's work grows with the time even at rest, so beyond `ADAPTIVE_TIME_LIMIT` a
    capped number of exponential steps takes over. They find a steady state, not a cycle's phase.
    """
    grid = sorted({0.0, *(min(time, ADAPTIVE_TIME_LIMIT) for time in times)})
    solved = dict(zip(grid, _solve_adaptively(field, starts, grid), strict=True))
    reached = grid[-1]
    for time in times:
        if time > reached:
            steps = min(math.ceil((time - reached) / DISTANT_STEP), DISTANT_STEP_LIMIT)
            solved[time] = advance(field, solved[reached], time - reached, steps)
            reached = time
    states = torch.stack([solved[time] for time in times])
    if not states.isfinite().all():
        raise PhoenixError("The forecast overflowed. Start closer to the training data's range.")
    return states


def _solve_adaptively(field: Field, starts: Tensor, grid: list[float]) -> Tensor:
    if len(grid) == 1:
        return starts[None]
    from torchdiffeq import odeint

    # With the default RMS norm, idle columns would dilute the error of a busy one.
    options = {"norm": lambda error: error.abs().max(), "max_num_steps": ADAPTIVE_STEP_LIMIT}
    try:
        return odeint(
            lambda _, states: field.derivative(states),
            starts,
            torch.tensor(grid, dtype=torch.float64, device=starts.device),
            rtol=1e-4,
            atol=1e-5,
            options=options,
        )
    except AssertionError as error:  # how torchdiffeq reports every failure
        raise PhoenixError(
            f"The solver gave up ({error}). Ask for earlier times, or start closer to the "
            "training data's range."
        ) from error
