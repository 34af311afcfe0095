"""Bins of cells along time, which then serve as bulk samples."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.data.experiment.table import Experiment

MOST_BINS = 30
FEWEST_IN_BIN = 5


def assign_bins(times: np.ndarray, wanted: int | None) -> np.ndarray:
    """A bin for each of these times. Equal times share one, and steady states have their own."""
    if not (finite := np.isfinite(times)).all():
        bins = np.full(len(times), MOST_BINS + (wanted or 0))
        bins[finite] = assign_bins(times[finite], wanted) if finite.any() else 0
        return bins
    distinct, index, counts = np.unique(times, return_inverse=True, return_counts=True)
    number = wanted or int(np.clip(round(0.8 * np.sqrt(len(times))), 2, MOST_BINS))
    if len(distinct) <= number:
        slots = np.arange(len(distinct))
    else:
        # Half by rank and half by time: crowded stretches get more bins, sparse ones still some.
        rank = (np.cumsum(counts) - counts / 2) / len(times)
        position = (rank + (distinct - distinct[0]) / np.ptp(distinct)) / 2
        slots = np.minimum(np.round(position * number, 5).astype(np.int64), number - 1)
    fewest = min(FEWEST_IN_BIN, len(times) // number)
    merged, current, held = [], 0, 0
    for cells in np.bincount(slots, counts):
        merged.append(current)
        held += cells
        if held and held >= fewest:
            current, held = current + 1, 0
    return np.minimum(merged, max(current - 1, 0))[slots][index]


def bin_cells(cells: Experiment, wanted: int | None) -> tuple[Experiment, Any]:
    """The bins, and a sparse matrix of bins x cells with a 1 for each member.

    Each arm, lineage and donor is binned on its own. Without donors to hold out, each bin is dealt
    into shares.
    """
    from scipy import sparse

    cell, lineage = np.nonzero(
        cells.lineages if cells.lineage_names else np.ones((len(cells.times), 1))
    )
    columns = {"arm": cells.arm, "trajectory": cells.trajectory, "time": cells.times}
    rows = pd.DataFrame({name: each[cell] for name, each in columns.items()})
    rows = rows.assign(cell=cell, lineage=lineage).sort_values(["time", "cell"], ignore_index=True)
    series = ["arm", "lineage", "trajectory"]
    followed = (rows.groupby(series)["time"].nunique() > 1).groupby(series[:2]).sum()
    shares = bool((followed == 1).any() or not followed.any())
    if shares:
        rows["trajectory"] = -1
    rows["bin"] = rows.groupby(series)["time"].transform(
        lambda t: assign_bins(t.to_numpy(), wanted)
    )
    in_bin = rows.groupby([*series, "bin"])["time"]
    rows["share"] = in_bin.cumcount() % (5 if in_bin.size().median() >= 50 else 3) if shares else -1
    rows["time"] = in_bin.transform("mean").where(in_bin.transform("nunique") > 1, rows["time"])

    groups = rows.groupby([*series, "share", "bin"])
    first = groups.first().reset_index()
    members = sparse.csr_matrix(
        (np.ones(len(rows)), (groups.ngroup(), rows["cell"])), (len(first), len(cells.times))
    )

    def common(labels: np.ndarray) -> np.ndarray:
        found = pd.Series(labels[rows["cell"]]).groupby(groups.ngroup())
        return found.first().where(found.nunique() == 1, -1).to_numpy()

    bins = replace(
        cells.take(first["cell"].to_numpy()),
        samples=tuple(f"bin {number + 1}" for number in range(len(first))),
        times=first["time"].to_numpy(),
        trajectory=first["trajectory"].to_numpy(),
        replicate=first["share"].to_numpy() if shares else common(cells.replicate),
        replicate_names=tuple(f"share {n + 1}" for n in range(first["share"].max() + 1))
        or cells.replicate_names,
        batch=common(cells.batch),
        lineages=first["lineage"].to_numpy()[:, None] == np.arange(len(cells.lineage_names)),
        shares=shares,
    )
    if len(cells.lineage_names) > 1:  # as trajectories, so that no branches are averaged
        paths = first.groupby(["lineage", "trajectory", "share"])
        names = [
            f"{cells.lineage_names[key]} {n + 1}" for n, key in enumerate(paths["lineage"].first())
        ]
        bins = replace(bins, trajectory=paths.ngroup().to_numpy(), trajectory_names=tuple(names))
    order = bins.order()
    return bins.take(order), members[order]
