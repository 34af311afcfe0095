"""Train the field through the solver, so that it is fitted as it is used: to forecast.

The regressions that start it see each regulator as it was measured, and are straight or polynomial.
Here the regulators are forecast too, and each gene's production may saturate. The loss is

    sum over genes of n / 2 * log(squared error) + |parameters - start|^2 / 2 deviations^2
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.arrays import on_host
from phoenix_cli.core.field import Field
from phoenix_cli.core.solver import EqualSteps
from phoenix_cli.core.terms.saturation import Saturation
from phoenix_cli.core.training import train
from phoenix_cli.design.arms import Grouping, number_rows, rows_by
from phoenix_cli.dynamics.dynamics import Dynamics
from phoenix_cli.dynamics.forecaster import Forecaster
from phoenix_cli.fitting.starts import window_starts

STEPS, BATCH, INTERVALS = 30, 32, 2
LEARNING_RATE = 0.1  # in the deviations
DEVIATIONS = {"gain": 1.0, "weights": 0.3, "level": 0.1, "rate": 0.5, "centre": 0.2, "bend": 3.0}
FIRST_BEND, LEAST_BEND = 1.0, 1e-3

Weights = dict[str, Tensor]


def refined(
    forecaster: Forecaster, states: Tensor, grouping: Grouping, generator: np.random.Generator
) -> Dynamics:
    """Only a culture that was followed through time has a start to be forecast from."""
    dynamics, origins = forecaster.dynamics, window_starts(grouping, INTERVALS, STEPS * BATCH)
    later = np.flatnonzero(origins >= 0)
    assert dynamics.field.direct is not None
    if not len(later) or not len(dynamics.field.direct.gains.values):
        return dynamics
    later = later[np.argsort(grouping.times[later], kind="stable")]
    runs = [later[rows] for rows in rows_by(number_rows(origins[later], grouping.arm[later]))]
    samples = np.stack([np.pad(run, (0, max(map(len, runs)) - len(run)), "edge") for run in runs])
    times = grouping.times[samples] - grouping.times[origins[samples]]
    arms = [grouping.arms[arm] for arm in grouping.arm[samples[:, 0]]]
    start = forecaster.read(states[:, origins[samples[:, 0]]], arms)
    targets = states[:, samples].permute(2, 0, 1)
    counted = states.new_tensor(np.diff(samples, prepend=-1).T != 0)[:, None]
    parameters, solving = _Parameters(forecaster, states), forecaster.like(dynamics)

    def loss(weights: Weights) -> Tensor:
        batch = np.sort(generator.permutation(len(runs))[:BATCH])
        solving.field = parameters.field(weights)
        path = solving.follow(start.take(batch), times[batch], solver=EqualSteps(1.0)).expression
        squares = ((path - targets[:, :, batch]) * counted[:, :, batch]).square().sum((0, 2))
        penalty = sum(each.square().sum() for each in weights.values())
        return (len(later) * (squares + 1e-4).log().sum() + penalty) / 2

    weights = train(parameters.first, loss, dict.fromkeys(DEVIATIONS, LEARNING_RATE), STEPS)
    return replace(dynamics, field=on_host(parameters.field(weights)))


class _Parameters:
    """Changes to the start, in their deviations. A gene without edges stays as it is."""

    def __init__(self, forecaster: Forecaster, states: Tensor) -> None:
        self.start, direct = forecaster.field, forecaster.dynamics.field.direct
        assert direct is not None
        self.rows = torch.from_numpy(direct.gains.rows).to(states.device)
        self.linear = states.new_tensor(direct.gains.columns < len(direct.scale))
        self.regulated = states.new_tensor(np.diff(direct.gains.offsets) > 0)
        self.centres = (states.amax(1) + states.amin(1)) / 2
        self.first = dict.fromkeys(DEVIATIONS, 0 * self.centres) | {"weights": 0 * self.linear}

    def field(self, weights: Weights) -> Field:
        start, direct = self.start, self.start.direct
        assert direct is not None
        change = {
            name: DEVIATIONS[name] * each * (self.linear if name == "weights" else self.regulated)
            for name, each in weights.items()
        }
        gains, centres = change["gain"].exp(), self.centres + change["centre"]
        values = direct.gains.values * gains.index_select(0, self.rows) * (1 + change["weights"])
        bends = (FIRST_BEND * self.regulated + change["bend"]).abs() + LEAST_BEND
        return replace(
            start,
            rate=start.rate * change["rate"].exp(),
            baseline=centres + gains * (start.baseline - centres) + change["level"],
            direct=replace(direct, gains=replace(direct.gains, values=values)),
            saturation=Saturation(centres, bends),
        )
