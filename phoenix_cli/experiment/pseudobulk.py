"""Pseudobulk: cells that are averaged in bins along time, or summed by arm, time and library.

n cells get 0.8 sqrt(n) bins, from 2 to `MOST_BINS`. The bins are equally wide in the mean of a
time's rank and its value, each scaled to 0..1, and a bin with too few cells joins the next.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.constants import FOLDS
from phoenix_cli.errors import check_limit
from phoenix_cli.experiment.labels import places_of
from phoenix_cli.experiment.perturbations import FEWEST_IN_SCREEN
from phoenix_cli.experiment.table import MOST_BINS, Experiment

FEWEST_IN_BIN = 5
MOST_ARMS_FOLLOWED = 12  # perturbations whose cells a landscape can be trained on
MOST_POOLS = 1500  # the sampler's time grows with the cube of the samples
FEWEST_IN_POOL = 20  # in the typical pool
CELLS_IN_SCREEN = 200  # the same: smaller pools' uneven noise would pass for latent factors
MOST_POOLED_VALUES = 3_000_000  # genes x pools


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

    lineages = cells.lineages if cells.lineage_names else np.ones((len(cells.times), 1))
    cell, lineage = np.nonzero(lineages)
    columns = {"arm": cells.arm, "trajectory": cells.trajectory, "time": cells.times}
    rows = pd.DataFrame({name: each[cell] for name, each in columns.items()})
    rows = rows.assign(cell=cell, lineage=lineage).sort_values(["time", "cell"], ignore_index=True)
    series = ["arm", "lineage", "trajectory"]
    followed = (rows.groupby(series)["time"].nunique() > 1).groupby(series[:2]).sum()
    shares = bool((followed == 1).any() or not followed.any())
    if shares:
        rows["trajectory"] = -1
    in_series = rows.groupby(series)["time"]
    rows["bin"] = in_series.transform(lambda times: assign_bins(times.to_numpy(), wanted))
    in_bin = rows.groupby([*series, "bin"])["time"]
    rows["share"] = in_bin.cumcount() % (5 if in_bin.size().median() >= 50 else 3) if shares else -1
    rows["time"] = in_bin.transform("mean").where(in_bin.transform("nunique") > 1, rows["time"])

    groups = rows.groupby([*series, "share", "bin"])
    first = groups.first().reset_index()
    shape = len(first), len(cells.times)
    members = sparse.csr_matrix((np.ones(len(rows)), (groups.ngroup(), rows["cell"])), shape)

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
        of_path = paths["lineage"].first()
        names = [f"{cells.lineage_names[key]} {n + 1}" for n, key in enumerate(of_path)]
        bins = replace(bins, trajectory=paths.ngroup().to_numpy(), trajectory_names=tuple(names))
    order = bins.order()
    return bins.take(order), members[order]


def is_screen(cells: Experiment) -> bool:
    return len(cells.perturbations) - 1 > MOST_ARMS_FOLLOWED


def pool_cells(label: str, cells: Experiment) -> tuple[Experiment, Any]:
    """The pools, and a sparse matrix of pools x cells with a 1 for each member.

    A library is never split, so replicates stay replicates. Where there would be too many pools or
    too small ones, whole libraries are joined, in the same way for all arms that share them.
    """
    from scipy import sparse

    groups = places_of(pd.Series(cells.arm), pd.Series(cells.times))
    check_limit(label, groups.nunique(), "arms and times in a screen")
    labels = pd.DataFrame(np.c_[cells.batch, cells.replicate, cells.trajectory])
    library = labels.groupby([0, 1, 2]).ngroup()
    pools = places_of(groups, library)
    if library.groupby(groups).nunique().max() > (most := _most_pools(cells, groups, pools)):
        treatments = places_of(pd.DataFrame(np.c_[cells.condition, cells.inputs, cells.times]))
        turns = (library.groupby(treatments).rank("dense").astype(int) - 1) % most
        pools, unknown = places_of(groups, turns), np.full(len(turns), -1)
        cells = replace(
            cells,
            replicate=turns.to_numpy(),
            replicate_names=tuple(f"libraries {n + 1}" for n in range(turns.nunique())),
            batch=unknown,
            batch_names=(),
            trajectory=unknown,
            trajectory_names=(),
        )
    first = np.unique(pools, return_index=True)[1]
    pooled = replace(
        cells.take(first),
        samples=tuple(f"pool {number + 1}" for number in range(len(first))),
        lineages=np.zeros((len(first), 0), bool),
        lineage_names=(),
    )
    members = sparse.csr_matrix((np.ones(len(pools)), (pools, np.arange(len(pools)))))
    order = pooled.order()
    return pooled.take(order), members[order]


def _most_pools(cells: Experiment, groups: pd.Series, pools: pd.Series) -> int:
    """How many pools one arm may have at one time."""
    wanted = CELLS_IN_SCREEN if len(cells.perturbations) > FEWEST_IN_SCREEN else FEWEST_IN_POOL
    if pools.nunique() <= MOST_POOLS and pools.value_counts().median() >= wanted:
        return len(pools)
    size = int(groups.value_counts().median())
    large = min(size // FEWEST_IN_POOL, max(FOLDS, size // wanted))
    return max(1, min(large, MOST_POOLS // groups.nunique()))
