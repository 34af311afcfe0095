"""How an experiment's samples lie in time."""

from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.data.binning import MOST_BINS
from phoenix_cli.data.experiment.table import Experiment


def typical_interval(experiment: Experiment, *, cells: bool) -> float:
    """Between the times of a series. Along a pseudotime of cells, the width of a bin."""
    columns = {"arm": experiment.arm, "series": experiment.trajectory, "time": experiment.times}
    places = (
        pd.DataFrame(columns)[np.isfinite(experiment.times)].drop_duplicates().sort_values("time")
    )
    if cells and places["time"].nunique() > MOST_BINS:
        return float(np.ptp(places["time"].to_numpy())) / MOST_BINS
    steps = places.groupby(["arm", "series"])["time"].diff().dropna()
    steps = steps if len(steps) else places["time"].drop_duplicates().diff().dropna()
    return float(steps.median()) if len(steps) else 1.0


def contrasts(experiment: Experiment) -> Any:
    """Sparse rows of unit length that are about 0 for any smooth course of values.

    They compare replicates or, where there are none, each sample with its neighbours in time.
    """
    from scipy import sparse

    size = len(experiment.samples)
    order = np.lexsort((experiment.times, experiment.arm))
    arms, times = experiment.arm[order], experiment.times[order]
    pairs = np.flatnonzero((arms[1:] == arms[:-1]) & (times[1:] == times[:-1]))
    firsts, weights = pairs, np.array([1, -1]) / np.sqrt(2)
    if 4 * len(pairs) < size:
        firsts, weights = np.flatnonzero(arms[2:] == arms[:-2]), np.array([1, -2, 1]) / np.sqrt(6)
    row, offset = np.indices((len(firsts), len(weights))).reshape(2, -1)
    return sparse.csr_matrix(
        (weights[offset], (row, order[firsts[row] + offset])), (len(firsts), size)
    )
