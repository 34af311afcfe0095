"""Krogstad's fourth-order exponential Runge-Kutta method, for dx/dt = rate * (production(x) - x).

The decay is integrated exactly, so any rate is stable. That matters where genes settle well within
a sampling interval, as most do in real data. torchdiffeq has no such method. Each column has its
own duration, and a step covers the same share of all of them.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

Production = Callable[[Tensor, float], Tensor]
"""Takes states, and the share of the durations that has passed."""


def equal_steps(
    production: Production, rates: Tensor, states: Tensor, durations: np.ndarray, steps: int
) -> Tensor:
    """Gradients pass through."""
    weights = _weights(rates, durations / steps)
    for step in range(steps):
        start = production(states, step / steps)
        states, _ = _step(production, states, start, weights, step / steps, 1 / steps)
    return states


class Adaptive:
    """Chooses its own steps, and starts each call with the length that last worked."""

    def __init__(self, norm: Callable[[Tensor], Tensor], most_steps: int) -> None:
        """`norm` measures a step's errors, in tolerances."""
        self.norm, self.most_steps, self.length = norm, most_steps, 0.25

    def advance(
        self, production: Production, rates: Tensor, states: Tensor, durations: np.ndarray
    ) -> Tensor:
        longest, done = float(durations.max()), 0.0
        start = production(states, 0.0)
        for _ in range(self.most_steps):
            remaining = np.ceil((1 - done) * longest / self.length - 1e-6)
            share = (1 - done) / max(remaining, 1)
            weights = _weights(rates, durations * share)
            moved, last_stage = _step(production, states, start, weights, done, share)
            end = production(moved, done + share)
            # With the production at the new state as the last stage, the method is of third order.
            error = float(self.norm((end - last_stage).mul_(weights[-1])))
            if not np.isfinite(error):
                break
            growth = float(np.clip(0.85 * max(error, 1e-6) ** -0.25, 0.2, 4))
            if error > 1 or remaining > 1:
                self.length = share * longest * growth
            elif error < 0.1:  # a last step may have been cut short, and is no reason to shrink
                self.length = max(share * longest * growth, self.length)
            if error <= 1:
                states, start, done = moved, end, done + share
                if remaining <= 1:
                    return states
        raise ArithmeticError("no step is short enough")


def _step(
    production: Production,
    states: Tensor,
    start: Tensor,
    weights: tuple[Tensor, ...],
    at: float,
    share: float,
) -> tuple[Tensor, Tensor]:
    """Return the new states, and the production of the last stage."""
    half_relaxed, half_linear, relaxed, linear, middle_weight, end_weight = weights
    halfway, whole_way = states.lerp(start, half_relaxed), states.lerp(start, relaxed)
    first = production(halfway, at + share / 2).sub_(start)
    second = production(torch.addcmul(halfway, half_linear, first), at + share / 2).sub_(start)
    end = production(torch.addcmul(whole_way, linear, second), at + share)
    moved = torch.addcmul(whole_way, middle_weight, first + second)
    return moved.addcmul_(end_weight, end - start), end


def _weights(rates: Tensor, lengths: np.ndarray) -> tuple[Tensor, ...]:
    """With z = rate * length, mix z phi_k(-z) for k = 1, 2, 3, and the first two for z / 2.

    They are a gene's response over one step to a production of 1, t and t^2 / 2.
    """
    distinct, kinds = np.unique(lengths, return_inverse=True)
    exposure = (rates[:, None] * rates.new_tensor(distinct)).clamp(min=1e-12)
    half_relaxed = -torch.expm1(exposure / -2)
    relaxed = half_relaxed * (2 - half_relaxed)
    half_linear, linear = 2 - 4 * half_relaxed / exposure, 2 - 2 * relaxed / exposure
    # The recurrence cancels badly near 0, where the series serves instead.
    near_zero = exposure * (4 - exposure) / 6
    quadratic = torch.where(exposure > 0.02, 2 - 2 * linear / exposure.clamp(min=0.02), near_zero)
    middle, end = linear - quadratic, quadratic - linear / 2
    weights = half_relaxed, half_linear, relaxed, linear, middle, end
    if len(distinct) == 1:
        return weights
    columns = torch.from_numpy(kinds).to(rates.device)
    return tuple(each.index_select(1, columns) for each in weights)
