"""The parts of an interval that depend on what is asked: the manipulation, and the start."""

from collections.abc import Sequence

import numpy as np

from phoenix_cli.analysis.manipulations import Manipulation
from phoenix_cli.design.arms import Arm
from phoenix_cli.dynamics.spread import MODES
from phoenix_cli.intervals import NORMAL_SQUARE
from phoenix_cli.model import Model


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


def start_variances(model: Model, times: np.ndarray) -> np.ndarray:
    """Return times x genes x 1: how much a culture's own start still moves it by then.

    Held-out forecasts were told that start, and one from the fitted start is not.
    """
    reading, grid = model.dynamics.reading, np.nan_to_num(times / model.scaling.time_unit)
    if reading is None or model.preparation.replication != "trajectories":
        return np.zeros((len(times), 1, 1), np.float32)
    grid = np.minimum(grid, 1e6)[:, None]
    kept = reading.lasting * np.exp(-2 * reading.drift * grid)
    kept += reading.fading * np.exp(-2 * model.dynamics.field.rate * grid)
    return (reading.usual**2 * kept).astype(np.float32)[:, :, None]
