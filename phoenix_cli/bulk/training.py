"""Train the field through the solver, so that it is fitted as it is used: to forecast.

The regressions that start it see each regulator as it was measured, and are straight or quadratic.
Here the regulators are forecast too, and each gene's production rate may saturate. The loss is

    sum over genes of n / 2 * log(squared error) + |parameters - start|^2 / 2
"""

from dataclasses import astuple, replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.bulk.start_shrinkage import window_starts
from phoenix_cli.constants import LEARNING_RATE, TRAINING_BATCH, TRAINING_STEPS
from phoenix_cli.experiment.arms import Grouping, number_rows, rows_by
from phoenix_cli.ode.dynamics import Dynamics
from phoenix_cli.ode.field import Field
from phoenix_cli.ode.forecaster import Forecaster, Start
from phoenix_cli.ode.solver import EqualSteps
from phoenix_cli.ode.terms import Saturation
from phoenix_cli.tensors.adam import train
from phoenix_cli.tensors.device import on_host

INTERVALS = 2  # the fewest in which a forecast builds on another
# The logs of a gene's gain, curvature and rate; its level and midpoint, in half its range; and the
# log of a regulator's hold by its mRNA.
PARAMETERS = "gain", "curvature", "rate", "level", "midpoint", "mrna"
NO_CURVATURE = 1e-3

Weights = dict[str, Tensor]


def refined(
    forecaster: Forecaster,
    states: Tensor,
    activities: Tensor,
    grouping: Grouping,
    generator: np.random.Generator,
) -> Dynamics:
    """Only a culture that was followed through time has a start to be forecast from.

    For any other sample, a change in its production rate counts as an error.
    """
    dynamics = forecaster.dynamics
    origins = window_starts(grouping, INTERVALS, TRAINING_STEPS * TRAINING_BATCH)
    later = np.flatnonzero(origins >= 0)
    assert dynamics.field.direct is not None
    if not len(later) or not len(dynamics.field.direct.gains.values):
        return dynamics
    later = later[np.argsort(grouping.times[later], kind="stable")]
    runs = [later[rows] for rows in rows_by(number_rows(origins[later], grouping.arm[later]))]
    samples = np.stack([np.pad(run, (0, max(map(len, runs)) - len(run)), "edge") for run in runs])
    times = grouping.times[samples] - grouping.times[origins[samples]]
    arms = grouping.arms_of(samples[:, 0])
    parameters = _Parameters(dynamics.field, states)
    start = parameters.start_of(forecaster.read(states[:, origins[samples[:, 0]]], arms))
    targets = states[parameters.genes][:, samples].permute(2, 0, 1)
    counted = states.new_tensor(np.diff(samples, prepend=-1).T != 0)[:, None]
    solving = forecaster.like(replace(dynamics, field=parameters.part))
    first = solving.field
    assert first.direct is not None
    # Chosen afterwards, since the sparse product cannot take a batch of none.
    lone = first.direct.value(activities.contiguous())[:, ~grouping.followed]
    lone += first.baseline[:, None]

    def loss(weights: Weights) -> Tensor:
        batch = np.sort(generator.permutation(len(runs))[:TRAINING_BATCH])
        solving.field = parameters.changed(first, weights)
        path = solving.follow(start.take(batch), times[batch], solver=EqualSteps(1.0)).expression
        squares = ((path - targets[:, :, batch]) * counted[:, :, batch]).square().sum((0, 2))
        assert solving.field.saturation is not None
        moved = (solving.field.saturation.value(lone) - lone).square().sum(1)
        squares = squares + moved * len(batch) / len(runs)
        penalty = sum(each.square().sum() for each in weights.values())
        return (len(later) * (squares + 1e-4).log().sum() + penalty) / 2

    rates = dict.fromkeys(PARAMETERS, LEARNING_RATE)
    weights = train(parameters.first, loss, rates, TRAINING_STEPS)
    return replace(dynamics, field=parameters.whole(on_host(parameters.changed(first, weights))))


class _Parameters:
    """Changes to the field. Only regulators and their targets are solved."""

    def __init__(self, field: Field, states: Tensor) -> None:
        assert field.direct is not None and field.activity is not None
        self.field, gains, own = field, field.direct.gains, field.activity.genes
        self.genes = genes = np.union1d(gains.rows, own)
        solved_gains = replace(gains, offsets=gains.offsets[np.append(genes, -1)])
        self.part = replace(
            field,
            rate=field.rate[genes],
            baseline=field.baseline[genes],
            responses=field.responses[genes],
            activity=replace(field.activity, genes=genes.searchsorted(own)),
            direct=replace(field.direct, gains=solved_gains),
        )
        self.regulated = states.new_tensor(np.isin(genes, gains.rows))
        lowest, highest = states[genes].aminmax(dim=1)
        self.centres, self.halves = (highest + lowest) / 2, (highest - lowest) / 2 + 1e-3
        self.first = dict.fromkeys(PARAMETERS, 0 * lowest) | {"mrna": states.new_zeros(len(own))}

    def start_of(self, start: Start) -> Start:
        genes, offsets = self.genes, start.offsets
        states = torch.cat([start.states[genes], start.states[len(start.given) :]])
        offsets = None if offsets is None else offsets[genes]
        return replace(start, states=states, given=start.given[genes], offsets=offsets)

    def changed(self, first: Field, weights: Weights) -> Field:
        assert first.activity is not None
        gain, curvature, rate, level, midpoint = (
            weights[name] * self.regulated for name in PARAMETERS[:-1]
        )
        # A production rate starts out saturating at twice its gene's range.
        heights = (2 * self.halves / curvature.exp()).where(self.regulated > 0, 1 / NO_CURVATURE)
        midpoints = self.centres + self.halves * midpoint
        levels, hold = midpoints + self.halves * level, weights["mrna"].exp()
        return replace(
            first,
            rate=first.rate * rate.exp(),
            activity=replace(first.activity, mrna=first.activity.mrna * hold),
            saturation=Saturation(levels, heights, gain.exp() / heights, midpoints),
        )

    def whole(self, part: Field) -> Field:
        assert part.saturation and part.activity and self.field.activity

        def filled(others: np.ndarray | float, values: np.ndarray) -> np.ndarray:
            whole = np.full_like(self.field.rate, others)
            whole[self.genes] = values
            return whole

        straight = Saturation(0.0, 1 / NO_CURVATURE, NO_CURVATURE, 0.0)
        return replace(
            self.field,
            rate=filled(self.field.rate, part.rate),
            activity=replace(self.field.activity, mrna=part.activity.mrna),
            saturation=Saturation(*map(filled, astuple(straight), astuple(part.saturation))),
        )
