"""Solve dx/dt = rate * (production(x) - x) with torchdiffeq, or else by exponential steps.

Each column has its own duration, so time runs from 0 to 1 and multiplies the derivative.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torchdiffeq import odeint

from phoenix_cli.errors import PhoenixError
from phoenix_cli.ode import exponential
from phoenix_cli.ode.exponential import Production

# Of a step's error estimate, in x, which spans about 0..1. True errors are several times smaller.
TOLERANCE = 1e-4  # for the root mean square in any column, so that idle columns do not dilute it
WORST_TOLERANCE = 5e-3  # for any one gene, so that idle genes do not
EXPLICIT_MARGIN = 0.3  # on both, since Dormand and Prince estimate their error less warily
MOST_STEPS = 5_000
# In lifetimes of the fastest gene. An explicit step cannot be much longer than two, however smooth
# the solution, so a stiff solve would need several for each one that accuracy asks for.
STABLE_STEP, STIFF = 2.0, 8.0
MANY_STATES = 2_000  # with more, torchdiffeq spends longer on storing its stages than on the field


def needs_exponential_steps(rates: Tensor, durations: np.ndarray) -> bool:
    return len(rates) > MANY_STATES or is_stiff(rates, durations)


def is_stiff(rates: Tensor, durations: np.ndarray) -> bool:
    return float(rates.detach().max()) * float(durations.max(initial=1)) > STIFF


class Solver:
    """Chooses its own steps: Dormand and Prince's, or Krogstad's."""

    def __init__(self, slack: float = 1.0) -> None:
        self.slack = slack  # multiplies the tolerances
        self._stiff = exponential.Adaptive(self._error, MOST_STEPS)

    @torch.no_grad()
    def advance(
        self, production: Production, rates: Tensor, states: Tensor, durations: np.ndarray
    ) -> Tensor:
        lifetimes = float(rates.max()) * float(durations.max())
        if lifetimes <= 0:
            return states
        try:
            if needs_exponential_steps(rates, durations):
                return self._stiff.advance(production, rates, states, durations)
            ends = states.new_tensor([0.0, 1.0])
            options = {
                "norm": self._error,
                "first_step": min(1, STABLE_STEP / lifetimes),
                "step_t": ends[1:],
                "max_num_steps": MOST_STEPS,
            }
            derivative = _derivative(production, rates, durations)
            path = odeint(derivative, states, ends, rtol=0, atol=EXPLICIT_MARGIN, options=options)
            return path[1]
        except (AssertionError, ArithmeticError) as error:  # torchdiffeq fails with the first
            raise PhoenixError(
                "The solver gave up. Ask for earlier times, or start closer to the data's range."
            ) from error

    def _error(self, errors: Tensor) -> Tensor:
        squares = errors.square()
        usual, worst = squares.mean(0).max() / TOLERANCE**2, squares.max() / WORST_TOLERANCE**2
        return torch.maximum(usual, worst).sqrt() / self.slack


class EqualSteps(Solver):
    """Fourth-order steps, through which gradients pass. Explicit ones are kept stable."""

    def __init__(self, longest: float | None = None) -> None:
        """Only with a `longest` step, to bound their error, may the steps be exponential."""
        self.longest = longest

    def advance(
        self, production: Production, rates: Tensor, states: Tensor, durations: np.ndarray
    ) -> Tensor:
        duration, steps = float(durations.max(initial=0)), 1
        if self.longest is not None:
            steps = max(1, math.ceil(duration / self.longest - 0.05))
            if needs_exponential_steps(rates, durations):
                return exponential.equal_steps(production, rates, states, durations, steps)
        steps = max(steps, math.ceil(float(rates.detach().max()) * duration / STABLE_STEP))
        grid = torch.linspace(0, 1, steps + 1).to(states)
        return odeint(_derivative(production, rates, durations), states, grid, method="rk4")[-1]


def _derivative(
    production: Production, rates: Tensor, durations: np.ndarray
) -> Callable[[Tensor, Tensor], Tensor]:
    speeds = rates[:, None] * rates.new_tensor(durations)
    return lambda share, states: (production(states, float(share)) - states) * speeds
