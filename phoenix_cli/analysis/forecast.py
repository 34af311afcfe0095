"""Forecasts on the user's scale, with or without a manipulation, and their intervals."""

from collections.abc import Sequence

import numpy as np

from phoenix_cli.analysis.fits import Origins
from phoenix_cli.analysis.manipulations import Manipulation, Mechanism, entries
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
    mechanism, grid = Mechanism(model), times / model.scaling.time_unit
    # Solved side by side, the two take the same steps, and the solver's error cancels.
    done = [Manipulation()] * len(origins) + list(manipulations)
    origin = np.resize(np.arange(len(origins)), len(done))
    interventions = [
        mechanism.intervention(each, origins.arms[n])
        for n, each in zip(origin.tolist(), done, strict=True)
    ]
    paths = (fit.follow(origins.start(fit).take(origin), grid, interventions) for fit in fits)
    states = np.stack([path.expression.permute(1, 2, 0).cpu().numpy() for path in paths])
    genes, columns, levels = entries([mechanism.shown(each) for each in done])
    states[:, genes, columns] = levels[:, None]
    uncertain = np.ones((len(model.genes), 1), bool)
    uncertain[genes] = False  # a value that is set has no error
    halves = np.split(states.reshape(*states.shape[:2], -1), 1 + bool(manipulations), axis=2)
    return _columns(model, halves, uncertain, size_factors.repeat(len(times)))


def _columns(
    model: Model, states: list[np.ndarray], uncertain: np.ndarray, size_factors: np.ndarray
) -> Columns:
    """`states` are every fit's x without a manipulation and then, if there is one, with it."""
    transform, margins = model.preparation.transform, model.margins
    free, forecasts = states[0], states[-1]
    changes = forecasts - free

    def to_user(x: np.ndarray) -> np.ndarray:
        values = model.scaling.from_state(x)
        if transform.zero is not None:  # without the rounding of the trip through x
            values[np.abs(values - transform.zero) < 1e-6 * model.scaling.spread] = transform.zero
        return transform.invert(values, size_factors)

    columns = {"value": to_user(forecasts[0])}
    if margins is not None:
        width = margins.of_forecasts(forecasts, changes[0]) * uncertain
        columns |= {"lower": to_user(forecasts[0] - width), "upper": to_user(forecasts[0] + width)}
    if len(states) > 1:
        unperturbed = to_user(free[0])
        columns |= {"unperturbed": unperturbed, "change": columns["value"] - unperturbed}
        if margins is not None:
            for name, reach in zip(("lower", "upper"), margins.of_changes(changes), strict=True):
                columns[f"change_{name}"] = to_user(forecasts[0] + reach * uncertain) - unperturbed
    return columns
