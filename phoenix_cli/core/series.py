"""Time series as tensors, and forecasts along them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.adjoint import advance_with_gradients
from phoenix_cli.core.device import block_length
from phoenix_cli.core.field import Field
from phoenix_cli.core.solver import advance

MOST_STEPS_PER_INTERVAL = 12
LONG_INTERVAL = 4.0  # a longer one gets no more steps, or one gap would slow its whole batch


@dataclass(frozen=True)
class Series:
    """Series laid end to end: a sample's successor is the next one, while any remain.

    The bookkeeping is in NumPy, so that planning a step never waits for a GPU.
    """

    states: Tensor  # genes x samples, gaps filled in so that any sample can be a start
    observed: Tensor | None  # genes x samples, 1 or 0; None when nothing is missing
    durations: np.ndarray  # per sample, the time to its successor
    remaining: np.ndarray  # per sample, the intervals left in its series

    @property
    def starts(self) -> np.ndarray:
        """The samples that have a successor."""
        return np.flatnonzero(self.remaining)

    def start_blocks(self) -> list[np.ndarray]:
        """Return the starts in runs that are small enough to solve at once."""
        length = max(16, block_length(len(self.states), self.states.device))
        return np.split(self.starts, range(length, len(self.starts), length))

    def on_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.states.device, non_blocking=True)

    def at(self, samples: np.ndarray) -> Tensor:
        return self.states.index_select(1, self.on_device(samples))

    def misses(self, forecasts: Tensor, samples: np.ndarray) -> Tensor:
        """Return observed minus forecast, 0 where nothing was observed."""
        return self.masked(self.at(samples) - forecasts, samples)

    def masked(self, values: Tensor, samples: np.ndarray) -> Tensor:
        if self.observed is None:
            return values
        return values * self.observed.index_select(1, self.on_device(samples))

    def steps_from(self, samples: np.ndarray, fineness: float) -> int:
        """Return the solver steps for these intervals, at `fineness` steps per unit of time."""
        wanted = math.ceil(fineness * min(self.durations[samples].max(), LONG_INTERVAL) - 0.05)
        return min(max(wanted, 1), MOST_STEPS_PER_INTERVAL)


def roll_out(
    field: Field, series: Series, starts: np.ndarray, horizon: int, fineness: float
) -> Iterator[tuple[Tensor, np.ndarray]]:
    """Forecast from all starts as one batch; yield the states and samples reached per interval.

    Starts with more intervals ahead come first, and the others drop out as their series end.
    """
    samples = starts[np.argsort(-series.remaining[starts].clip(max=horizon), kind="stable")]
    states = series.at(samples)
    move = advance_with_gradients if torch.is_grad_enabled() else advance
    for _ in range(min(horizon, series.remaining[samples[0]])):
        samples = samples[series.remaining[samples] > 0]
        durations, steps = series.durations[samples], series.steps_from(samples, fineness)
        states = move(field, states[:, : len(samples)], durations, steps)
        samples = samples + 1
        yield states, samples


def forecast_error(
    field: Field, series: Series, starts: np.ndarray, horizon: int, fineness: float
) -> Tensor:
    """Return the mean squared error of forecasts up to `horizon` intervals from the starts."""
    total, cells = series.states.new_zeros(()), 0
    for states, samples in roll_out(field, series, starts, horizon, fineness):
        total = total + series.misses(states, samples).square().sum()
        cells += states.numel()
    return total / cells
