"""Sort cells into libraries (one arm, donor, batch and time), and take the cells of one fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from phoenix_cli.dataset.record import Dataset
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import Grouping, group_samples, number_rows
from phoenix_cli.experiment.table import Experiment
from phoenix_cli.expression.sparse_cells import count_slopes, slices
from phoenix_cli.expression.transform import CENTRE
from phoenix_cli.inference.contrasts import source_offsets

MOST_TIMES = 16  # more, as of a pseudotime, are binned
MOST_BINS, FEWEST_BINS, CELLS_PER_BIN = 10, 4, 40
MOST_CELLS, MOST_VALUES = 8000, 2**25  # of the dense sample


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
    donor = np.where(followed, experiment.trajectory, experiment.replicate)
    times = binned(times)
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
    count = int(np.clip(len(times) // CELLS_PER_BIN, FEWEST_BINS, MOST_BINS))
    steps = np.linspace(0, 1, count + 1)[1:-1]
    edges = (np.quantile(times, steps) + times.min() + steps * np.ptp(times)) / 2
    bins = np.unique(np.searchsorted(edges, times), return_inverse=True)[1]
    return (np.bincount(bins, times) / np.bincount(bins))[bins]


def spread_sample(groups: np.ndarray, most: int, generator: np.random.Generator) -> np.ndarray:
    """Return at most this many ascending positions, as evenly over the groups as they allow."""
    order = np.lexsort((generator.random(len(groups)), groups))
    turns = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return np.sort(order[np.argsort(turns, kind="stable")[:most]])


class CellSample:
    """A bounded dense sample, and all of a fit's cells a block at a time.

    Values are x, as genes x cells, without what a batch or a donor adds. The `generator` makes all
    of the fit's draws.
    """

    def __init__(
        self,
        dataset: Dataset,
        libraries: Libraries,
        rows: np.ndarray,
        generator: np.random.Generator,
        device: torch.device,
        training: "CellSample | None" = None,
    ) -> None:
        """Held-out cells lose the offsets that their `training` sample found."""
        assert dataset.cells is not None
        self.dataset, self.cells, self.libraries = dataset, dataset.cells, libraries
        self.all_rows, self.generator, self.device = rows, generator, device
        self.counted = dataset.preparation.transform.scale == "counts"
        self.means = self.tensor(dataset.scaling.means)[:, None]
        most = min(MOST_CELLS, MOST_VALUES // len(dataset.genes))
        self.rows = rows[spread_sample(libraries.library[rows], most, generator)]
        self.library = libraries.library[self.rows]
        self.arm = libraries.grouping.arm[self.library]
        self.times = libraries.grouping.times[self.library]
        self.seen = np.unique(libraries.library[rows])
        self.grouping = libraries.grouping.take(self.seen)
        self._offsets: Tensor | None = None if training is None else training._offsets
        self.values = self._read(self.rows)
        if training is None and len(set(self.grouping.sources)) > 1:
            offsets = source_offsets(self.values, libraries.grouping.take(self.library))
            held_out = libraries.grouping.sources.max() + 1 - offsets.shape[1]
            self._offsets = pad(offsets, (0, held_out))
            self.values -= self._offsets_of(self.library)
        pooled = self.tensor(libraries.states[:, self.seen])
        self.library_states = pooled - self._offsets_of(self.seen)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)

    def _read(self, rows: np.ndarray) -> Tensor:
        values = self.tensor(self.cells.values(rows)).sub(self.means).nan_to_num_()
        values.div_(self.dataset.scaling.spread).add_(CENTRE)
        return values.sub_(self._offsets_of(self.libraries.library[rows]))

    def _offsets_of(self, libraries: np.ndarray) -> Tensor | float:
        sources = self.libraries.grouping.sources[libraries]
        return 0.0 if self._offsets is None else self._offsets[:, sources]

    def blocks(self) -> Iterator[tuple[np.ndarray, Tensor]]:
        if len(self.rows) == len(self.all_rows):
            yield self.rows, self.values
            return
        for part in slices(len(self.all_rows), len(self.means)):
            yield self.all_rows[part], self._read(self.all_rows[part])

    def earliest(self, arm: int) -> np.ndarray:
        """Return the cells that an arm starts from: its own, else its condition's, else any."""
        grouping, first = self.libraries.grouping, self.times == self.times.min()
        conditions = np.array([each.condition for each in grouping.arms])
        alike = (conditions[self.arm] == conditions[arm]) | grouping.shared[self.library]
        plain = ~grouping.perturbed[self.library]
        choices = (self.arm == arm, alike & plain, plain, alike, first)
        return np.flatnonzero(next(first & each for each in choices if (first & each).any()))

    def depths(self, rows: np.ndarray) -> Tensor:
        return self.tensor(self.cells.size_factors[rows])

    def to_counts(self, states: Tensor) -> Tensor:
        """Return normalised counts."""
        logs = (states - CENTRE).mul_(self.dataset.scaling.spread).add_(self.means)
        return logs.exp2_().sub_(self.cells.transform.pseudocount)

    def from_counts(self, counts: Tensor) -> Tensor:
        logs = (counts.clamp(min=0) + self.cells.transform.pseudocount).log2_()
        return logs.sub_(self.means).div_(self.dataset.scaling.spread).add_(CENTRE)

    def slopes(self, states: Tensor) -> Tensor:
        """Return what turns dx/dt there into normalised counts per unit of the user's time."""
        slopes = count_slopes(states.cpu().numpy(), self.dataset.scaling, self.cells.transform)
        return self.tensor(slopes)
