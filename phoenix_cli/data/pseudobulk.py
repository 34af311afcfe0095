"""Cells that are summed by arm, time and library, and then serve as bulk samples."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.constants import FOLDS
from phoenix_cli.data.experiment.design import places_of
from phoenix_cli.data.experiment.perturbations import FEWEST_IN_SCREEN
from phoenix_cli.data.experiment.table import Experiment
from phoenix_cli.data.limits import check_limit

MOST_ARMS_FOLLOWED = 12  # perturbations whose cells a landscape can be trained on
MOST_POOLS = 1500  # the sampler's time grows with the cube of the samples
FEWEST_CELLS = 20  # in the typical pool
CELLS_IN_SCREEN = 200  # the same: smaller pools' uneven noise would pass for programmes
MOST_VALUES = 3_000_000  # genes x pools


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
    """For one arm and time."""
    wanted = CELLS_IN_SCREEN if len(cells.perturbations) > FEWEST_IN_SCREEN else FEWEST_CELLS
    if pools.nunique() <= MOST_POOLS and pools.value_counts().median() >= wanted:
        return len(pools)
    size = int(groups.value_counts().median())
    large = min(size // FEWEST_CELLS, max(FOLDS, size // wanted))
    return max(1, min(large, MOST_POOLS // groups.nunique()))
