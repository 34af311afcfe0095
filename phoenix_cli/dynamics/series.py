"""Forecast an experiment's samples, each from an earlier one or from its arm's fitted start."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.device import block_length
from phoenix_cli.design.arms import Arm, number_rows, rows_by
from phoenix_cli.dynamics.forecaster import Forecaster

FEWEST_COLUMNS = 16  # narrower rows do not fill a CPU's vector registers


def forecast_samples(
    forecaster: Forecaster,
    values: Tensor,
    arms: Sequence[Arm],
    origins: np.ndarray,
    waits: np.ndarray,
) -> Tensor:
    """Return a column for each arm, origin and wait. An origin is a column of `values`, or -1."""
    forecasts = values.new_empty(len(values), len(origins))
    numbers = {arm: number for number, arm in enumerate(dict.fromkeys(arms))}
    runs = number_rows(origins >= 0, np.array([numbers[arm] for arm in arms]), origins)
    members = rows_by(runs)
    length = max(FEWEST_COLUMNS, block_length(len(values), values.device))
    for given in (False, True):
        chosen = [
            each[np.argsort(waits[each], kind="stable")]
            for each in members
            if (origins[each[0]] >= 0) == given
        ]
        for first in range(0, len(chosen), length):
            batch = chosen[first : first + length]
            grids = [np.unique(waits[each], return_inverse=True) for each in batch]
            longest = max(len(grid) for grid, _ in grids)
            times = np.stack([np.pad(grid, (0, longest - len(grid)), "edge") for grid, _ in grids])
            own = [arms[each[0]] for each in batch]
            start = (
                forecaster.read(values[:, [origins[each[0]] for each in batch]], own)
                if given
                else forecaster.fitted(own)
            )
            path = forecaster.follow(start, times).expression
            columns = np.repeat(np.arange(len(batch)), list(map(len, batch)))
            slots = np.concatenate([slots for _, slots in grids])
            forecasts[:, np.concatenate(batch)] = path[
                torch.from_numpy(slots), :, torch.from_numpy(columns)
            ].T
    return forecasts
