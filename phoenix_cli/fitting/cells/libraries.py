"""Sort cells into libraries: the cells of one arm, donor and batch at one time."""

from dataclasses import dataclass, replace

import numpy as np

from phoenix_cli.data.dataset import Dataset
from phoenix_cli.data.experiment import Experiment
from phoenix_cli.data.values.scaling import CENTRE
from phoenix_cli.design.arms import Grouping, group_samples, number_rows
from phoenix_cli.errors import InputError

MOST_TIMES = 16  # more, as of a pseudotime, are binned
BINS, FEWEST_BINS, CELLS_PER_BIN = 10, 4, 40


@dataclass(frozen=True)
class Libraries:
    library: np.ndarray  # per cell
    experiment: Experiment  # with a sample for each library
    grouping: Grouping  # the same
    labels: np.ndarray  # libraries x (batch, donor), -1 where unknown
    timed: bool  # False where velocities alone order the cells, and every time is 0
    states: np.ndarray  # genes x libraries: the x of their pooled cells

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.library, minlength=len(self.labels))

    def cells_of(self, libraries: np.ndarray) -> np.ndarray:
        """`libraries` is a mask."""
        return np.flatnonzero(libraries[self.library])


def sort_into_libraries(dataset: Dataset) -> Libraries:
    experiment, unit = dataset.experiment, dataset.scaling.time_unit
    assert dataset.cells is not None
    finite = np.isfinite(experiment.times)
    timed = len(np.unique(experiment.times[~np.isnan(experiment.times)])) > 1
    if not timed and dataset.cells.velocities is None:
        raise InputError(
            "The cells all have one time, so nothing shows how they move. Give their times, "
            "--velocity-layer NAME or --order-from COLUMN=VALUE."
        )
    times = np.zeros(len(finite))
    if timed:
        # A steady state is taken to lie one interval after the last time.
        times = np.where(finite, experiment.times, experiment.times[finite].max() + unit)
    # Along a pseudotime, trajectories are branches, whose differences are no donor's offset.
    followed = (experiment.replicate < 0) & (len(np.unique(times)) <= MOST_TIMES)
    donor, times = np.where(followed, experiment.trajectory, experiment.replicate), binned(times)
    library = number_rows(experiment.arm, times, experiment.batch, donor)
    first = np.unique(library, return_index=True)[1]
    one_each = replace(
        experiment.take(first),
        times=times[first],
        trajectory=np.full(len(first), -1),
        replicate=donor[first],
    )
    labels = np.column_stack([experiment.batch, donor])[first]
    states = dataset.scaling.to_state(dataset.cells.pooled(library))
    grouping = group_samples(one_each, unit)
    return Libraries(library, one_each, grouping, labels, timed, np.nan_to_num(states, nan=CENTRE))


def binned(times: np.ndarray) -> np.ndarray:
    """Give each cell its bin's mean time. Bins lie halfway between equal widths and equal sizes."""
    if len(np.unique(times)) <= MOST_TIMES:
        return times
    steps = np.linspace(0, 1, int(np.clip(len(times) // CELLS_PER_BIN, FEWEST_BINS, BINS)) + 1)[
        1:-1
    ]
    edges = (np.quantile(times, steps) + times.min() + steps * np.ptp(times)) / 2
    bins = np.unique(np.searchsorted(edges, times), return_inverse=True)[1]
    return (np.bincount(bins, times) / np.bincount(bins))[bins]


def spread_sample(groups: np.ndarray, most: int, generator: np.random.Generator) -> np.ndarray:
    """Return at most this many ascending positions, as evenly over the groups as they allow."""
    order = np.lexsort((generator.random(len(groups)), groups))
    turns = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return np.sort(order[np.argsort(turns, kind="stable")[:most]])
