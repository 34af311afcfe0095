"""The changes that many manipulations make, solved in batches of bounded size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from phoenix_cli.analysis.fits import ROUNDING, Origins, batches
from phoenix_cli.analysis.manipulations import Manipulation, Mechanism, entries
from phoenix_cli.analysis.variances import manipulation_squares
from phoenix_cli.core.solver import Solver
from phoenix_cli.dynamics.forecaster import Forecaster, Start
from phoenix_cli.intervals import Intervals
from phoenix_cli.model import Model
from phoenix_cli.progress import Progress, no_progress

CLEAR_WITHOUT_INTERVALS = 0.025  # in x: a tenth of the pooled standard deviation
# Most of the solver's error cancels in a change, so a large field can take longer steps. A small
# one can afford short ones, which make a result independent of its batch mates.
USUAL_TERMS, SLACK = 10_000, (0.1, 10)


@dataclass(frozen=True)
class Changes:
    """Of some manipulations, in x."""

    numbers: np.ndarray  # their places among all
    estimates: np.ndarray  # fits x times x genes x manipulations, averaged over the origins
    own: tuple[np.ndarray, np.ndarray]  # the genes whose value is set, and their columns
    squares: Callable[[], np.ndarray]  # what the manipulations add to the intervals


def screen(
    model: Model,
    fits: Sequence[Forecaster],
    origins: Origins,
    manipulations: Sequence[Manipulation],
    times: np.ndarray,
    *,
    absolute: bool = False,
    progress: Progress = no_progress,
) -> Iterator[Changes]:
    """`times` are in the user's unit. With `absolute`, the changes' sizes are averaged."""
    mechanism, grid = Mechanism(model), times / model.scaling.time_unit
    starts = [origins.start(fit) for fit in fits]
    for numbers, runs in batches(len(manipulations), len(origins), fits[0]):
        chosen = [manipulations[number] for number in numbers]
        genes, columns, levels = entries([mechanism.shown(each) for each in chosen])
        totals = np.zeros((len(fits), len(times), len(model.genes), len(chosen)), np.float32)
        for total, fit, start in zip(totals, fits, starts, strict=True):
            for run in runs:
                paths = _paths(fit, mechanism, start.take(run), [Manipulation(), *chosen], grid)
                paths[:, genes, :, columns + 1] = levels[:, None, None]
                changes = paths[..., 1:] - paths[..., :1]
                changes[np.abs(changes) < ROUNDING] = 0
                total += (np.abs(changes) if absolute else changes).sum(axis=2)
        totals /= len(origins)
        progress("Perturbing", int(numbers[-1]) + 1, len(manipulations))
        squares = partial(manipulation_squares, model, origins.arms[0], chosen, times, totals[0])
        yield Changes(numbers, totals, (genes, columns), squares)


def with_intervals(changes: Changes, intervals: Intervals | None) -> tuple[np.ndarray, ...]:
    """Return the whole fit's changes and their intervals' ends, which are NaN without intervals."""
    change = changes.estimates[0]
    if intervals is None:
        return change, np.full_like(change, np.nan), np.full_like(change, np.nan)
    width = np.sqrt(intervals.of_changes(changes.estimates) + changes.squares(), dtype=np.float32)
    return change, change - width, change + width


def clearly_moving(
    changes: Changes, change: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """Mark the changes beyond half their interval's reach, except the perturbed genes' own.

    A new measurement then has the predicted sign five times in six.
    """
    clear = np.abs(change) > np.nan_to_num((upper - lower) / 4, nan=CLEAR_WITHOUT_INTERVALS)
    clear[:, *changes.own] = False
    return clear


def _paths(
    fit: Forecaster,
    mechanism: Mechanism,
    start: Start,
    manipulations: list[Manipulation],
    grid: np.ndarray,
) -> np.ndarray:
    """Return times x genes x starts x manipulations."""
    each_with_all = start.take(np.arange(len(start.arms)).repeat(len(manipulations)))
    interventions = [
        mechanism.intervention(each, arm) for arm in start.arms for each in manipulations
    ]
    direct = fit.field.direct
    terms = 0 if direct is None else len(direct.gains.values)
    solver = Solver(slack=float(np.clip(terms / USUAL_TERMS, *SLACK)))
    expression = fit.follow(each_with_all, grid, interventions, solver=solver).expression
    return expression.unflatten(2, (-1, len(manipulations))).cpu().numpy()
