"""Solve the field: fixed exponential steps for training, adaptive steps for forecasts."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from phoenix_cli.core.field import Field
from phoenix_cli.errors import PhoenixError

ADAPTIVE_TIME_LIMIT = 200.0
ADAPTIVE_STEP_LIMIT = 20_000
DISTANT_STEP = 0.25
DISTANT_STEP_LIMIT = 500


def advance(field: Field, states: Tensor, durations: Tensor | float, steps: int) -> Tensor:
    """Move each column on by its own duration, in `steps` equal fourth-order steps.

    This is Krogstad's exponential Runge-Kutta method: the decay is integrated exactly, so any rate
    is stable. At equal cost, second-order steps lose the phase of a cycle of fast genes.
    """
    exposure = field.rate[:, None] * (durations / steps)
    half_relaxed, half_linear, _ = _step_weights(exposure / 2)
    relaxed, linear, quadratic = _step_weights(exposure)
    middle_weight, end_weight = 2 * linear - 4 * quadratic, 4 * quadratic - linear
    for _ in range(steps):
        start = field.production(states)
        halfway = torch.lerp(states, start, half_relaxed)
        whole_way = torch.lerp(states, start, relaxed)
        first = field.production(halfway) - start
        second = field.production(torch.addcmul(halfway, half_linear, first, value=2)) - start
        end = field.production(torch.addcmul(whole_way, linear, second, value=2)) - start
        states = whole_way.addcmul(middle_weight, first + second).addcmul(end_weight, end)
    return states


def _step_weights(exposure: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return z * phi_k(-z) for k = 1, 2, 3: the response to 1, t and t^2 / 2 over one step."""
    # The recurrence cancels badly near 0. Doubles push that below what float32 can show.
    z = exposure.double() + 1e-30
    relaxed = -torch.expm1(-z)
    linear = 1 - relaxed / z
    quadratic = torch.where(z > 1e-4, 0.5 - linear / z.clamp(min=1e-4), z / 6)
    return relaxed.to(exposure.dtype), linear.to(exposure.dtype), quadratic.to(exposure.dtype)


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
