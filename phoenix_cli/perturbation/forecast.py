"""Forecasts on the user's scale, with or without a manipulation, and their intervals.

`validation/intervals.py` has the intervals' formula.
"""

from collections.abc import Sequence

import numpy as np

from phoenix_cli.experiment.arms import Arm
from phoenix_cli.model import Model
from phoenix_cli.ode.forecaster import Forecaster
from phoenix_cli.ode.propagation import MODES
from phoenix_cli.perturbation.manipulations import Manipulation, Mechanism, changes_from
from phoenix_cli.perturbation.origins import Origins, usable_intervals
from phoenix_cli.validation.intervals import NORMAL_SQUARE

ForecastColumns = dict[str, np.ndarray]
"""The output's columns, each as genes x (starts * times), a start's times side by side."""


def forecast_columns(
    model: Model,
    fits: Sequence[Forecaster],
    origins: Origins,
    size_factors: np.ndarray,
    manipulations: Sequence[Manipulation],
    times: np.ndarray,
) -> ForecastColumns:
    """Each origin has its own size factor and, unless there are none, its own manipulation."""
    transform, intervals = model.preparation.transform, usable_intervals(model)
    # Side by side, with and without their manipulations, the origins take the same steps, so that
    # the solver's error cancels.
    mechanism, done = Mechanism(model), [Manipulation()] * len(origins) + list(manipulations)
    repeated = np.resize(np.arange(len(origins)), len(done))
    paths = (mechanism.solve(fit, origins.start(fit).take(repeated), done, times) for fit in fits)
    states = np.stack(list(paths))  # fits x times x genes x columns
    free, forecasts = states[..., : len(origins)], states[..., -len(origins) :]
    changes = changes_from(free, forecasts)
    forecasts = np.where(changes == 0, free, forecasts)
    uncertain = ~np.isin(np.arange(len(model.genes)), mechanism.set_values(done)[0])[:, None]

    def to_user(x: np.ndarray) -> np.ndarray:
        values = model.scaling.from_state(x.transpose(1, 2, 0).reshape(len(model.genes), -1))
        if transform.zero is not None:  # without the rounding of the trip through x
            values[np.abs(values - transform.zero) < 1e-6 * model.scaling.spread] = transform.zero
        return transform.invert(values, size_factors.repeat(len(times)))

    def interval(squares: np.ndarray) -> list[np.ndarray]:
        if manipulations:
            arm, first = origins.arms[0], manipulations[:1]
            squares = squares + manipulation_squares(model, arm, first, times, changes[0])
        return [to_user(forecasts[0] + side * np.sqrt(squares) * uncertain) for side in (-1, 1)]

    columns = {"value": to_user(forecasts[0])}
    if intervals is not None:
        unknown = _start_variances(model, times) if origins.states is None else 0.0
        columns["lower"], columns["upper"] = interval(intervals.of_forecasts(forecasts, unknown))
    if manipulations:
        unperturbed = to_user(free[0])
        columns |= {"unperturbed": unperturbed, "change": columns["value"] - unperturbed}
        if intervals is not None:
            lower, upper = interval(intervals.of_changes(changes))
            columns |= {"change_lower": lower - unperturbed, "change_upper": upper - unperturbed}
    return columns


def manipulation_squares(
    model: Model,
    arm: Arm,
    manipulations: Sequence[Manipulation],
    times: np.ndarray,
    changes: np.ndarray,
) -> np.ndarray:
    """Return what these add to squared half-widths. Both are times x genes x manipulations.

    `times` are in the user's unit. What was measured in this arm adds nothing but its depth.
    """
    intervals, activity, evidence = model.intervals, model.dynamics.field.activity, model.evidence
    assert intervals is not None
    squares = np.zeros((len(manipulations), len(model.genes)), np.float32)
    for total, manipulation in zip(squares, manipulations, strict=True):
        total += len(manipulation.held) * intervals.scales[0] * intervals.residuals
        for each in model.dynamics.unmeasured(arm, manipulation.perturbations):
            total += intervals.scales[MODES.index(each.mode)] * intervals.residuals
            if evidence is not None and activity is not None and each.regulator in model.regulators:
                source = int(model.regulators.searchsorted(each.regulator))
                depth = (activity.ceiling if each.mode == "oe" else activity.floor)[source]
                targets, variances = evidence.variances_from(source, len(total))
                total[targets] += NORMAL_SQUARE * depth**2 * variances
    onset = -np.expm1(-times / model.scaling.time_unit).astype(np.float32)
    return onset[:, None, None] ** 2 * squares.T + intervals.relative * changes**2


def _start_variances(model: Model, times: np.ndarray) -> np.ndarray:
    """Return times x genes x 1: how much a culture's own start still moves it by then.

    Held-out forecasts were told that start, and one from the fitted start is not.
    """
    shrinkage, grid = model.dynamics.shrinkage, np.nan_to_num(times / model.scaling.time_unit)
    if shrinkage is None or model.preparation.replication != "trajectories":
        return np.zeros((len(times), 1, 1), np.float32)
    grid = np.minimum(grid, 1e6)[:, None]
    kept = shrinkage.lasting * np.exp(-2 * shrinkage.drift * grid)
    kept += shrinkage.fading * np.exp(-2 * model.dynamics.field.rate * grid)
    return (shrinkage.usual**2 * kept).astype(np.float32)[:, :, None]
