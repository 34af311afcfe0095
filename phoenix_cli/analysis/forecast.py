"""Forecasts on the user's scale, with or without a manipulation, and their intervals."""

from collections.abc import Sequence

import numpy as np

from phoenix_cli.analysis.fits import ROUNDING, Origins, usable_intervals
from phoenix_cli.analysis.manipulations import Manipulation, Mechanism, entries
from phoenix_cli.analysis.variances import manipulation_squares, start_variances
from phoenix_cli.dynamics.forecaster import Forecaster
from phoenix_cli.model import Model

Columns = dict[str, np.ndarray]
"""The output's columns, each as genes x (starts * times), a start's times side by side."""


def forecast_columns(
    model: Model,
    fits: Sequence[Forecaster],
    origins: Origins,
    size_factors: np.ndarray,
    manipulations: Sequence[Manipulation],
    times: np.ndarray,
) -> Columns:
    """Each origin has its own size factor and, unless there are none, its own manipulation."""
    transform, intervals = model.preparation.transform, usable_intervals(model)
    states, uncertain = _solved(model, fits, origins, manipulations, times)
    free, forecasts = states[..., : len(origins)], states[..., -len(origins) :]
    forecasts = np.where(np.abs(forecasts - free) < ROUNDING, free, forecasts)
    changes = forecasts - free

    def to_user(x: np.ndarray) -> np.ndarray:
        values = model.scaling.from_state(x.transpose(1, 2, 0).reshape(len(model.genes), -1))
        if transform.zero is not None:  # without the rounding of the trip through x
            values[np.abs(values - transform.zero) < 1e-6 * model.scaling.spread] = transform.zero
        return transform.invert(values, size_factors.repeat(len(times)))

    def interval(squares: np.ndarray) -> list[np.ndarray]:
        if manipulations:
            squares = squares + manipulation_squares(
                model, origins.arms[0], manipulations[:1], times, changes[0]
            )
        return [to_user(forecasts[0] + side * np.sqrt(squares) * uncertain) for side in (-1, 1)]

    columns = {"value": to_user(forecasts[0])}
    if intervals is not None:
        unknown = start_variances(model, times) if origins.states is None else 0.0
        columns["lower"], columns["upper"] = interval(intervals.of_forecasts(forecasts, unknown))
    if manipulations:
        unperturbed = to_user(free[0])
        columns |= {"unperturbed": unperturbed, "change": columns["value"] - unperturbed}
        if intervals is not None:
            lower, upper = interval(intervals.of_changes(changes))
            columns |= {"change_lower": lower - unperturbed, "change_upper": upper - unperturbed}
    return columns


def _solved(
    model: Model,
    fits: Sequence[Forecaster],
    origins: Origins,
    manipulations: Sequence[Manipulation],
    times: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return x as fits x times x genes x columns, and a mask of the genes that are not set.

    The origins come first as they are, and then manipulated. Side by side they take the same steps,
    so that the solver's error cancels.
    """
    mechanism, grid = Mechanism(model), times / model.scaling.time_unit
    done = [Manipulation()] * len(origins) + list(manipulations)
    origin = np.resize(np.arange(len(origins)), len(done))
    interventions = [
        mechanism.intervention(each, origins.arms[n])
        for n, each in zip(origin.tolist(), done, strict=True)
    ]
    paths = (fit.follow(origins.start(fit).take(origin), grid, interventions) for fit in fits)
    states = np.stack([path.expression.cpu().numpy() for path in paths])
    genes, columns, levels = entries([mechanism.shown(each) for each in done])
    states[:, :, genes, columns] = levels
    return states, ~np.isin(np.arange(len(model.genes)), genes)[:, None]
