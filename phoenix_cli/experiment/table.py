"""The `Experiment`, which is all that later code knows about the design, and what it implies."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.options.input_files import Mode

Named = tuple[tuple[str, Mode], ...]
"""Regulators by name, each with its mode, in the order of the names."""
MOST_BINS = 30  # cells with more distinct times have a pseudotime


@dataclass(frozen=True)
class Condition:
    name: str  # "" where the experiment has no conditions
    factors: dict[str, str]  # column -> level


@dataclass(frozen=True, order=True)
class Perturbation:
    regulator: int  # a position among the genes and then the unmeasured regulators
    mode: Mode


@dataclass(frozen=True)
class Experiment:
    """One entry per sample or cell.

    Samples are sorted by condition, perturbation, trajectory and time. Their order within that,
    and every numbering, follows from their values, and never from a label or a file's order.
    A condition, a perturbation and a trajectory together name a series, which may have several
    samples at one time.
    """

    samples: tuple[str, ...]
    times: np.ndarray  # float64, in the user's unit; inf for a steady state; all NaN if none
    time_unit: str | None
    pseudotime: bool
    conditions: tuple[Condition, ...]
    serves: np.ndarray  # bool, samples x conditions; several for a library taken before they part
    perturbations: tuple[tuple[Perturbation, ...], ...]  # the distinct sets; the first is empty
    perturbation: np.ndarray
    input_names: tuple[str, ...]
    inputs: np.ndarray  # float64, samples x inputs; a value acts until its sample is taken
    trajectory_names: tuple[str, ...]
    trajectory: np.ndarray  # -1 where the sample is not followed through time
    replicate_names: tuple[str, ...]
    replicate: np.ndarray  # a donor or the like, which may span arms; -1 if unknown
    batch_names: tuple[str, ...]
    batch: np.ndarray  # -1 if none
    lineage_names: tuple[str, ...]
    lineages: np.ndarray  # bool, samples x lineages; several for a cell of the trunk
    shares: bool = False  # the replicates are shares of a bin's cells, so not biological ones

    @property
    def condition(self) -> np.ndarray:
        """Each sample's condition, or -1 for a library that `serves` several."""
        return np.where(self.serves.sum(axis=1) == 1, self.serves.argmax(axis=1), -1)

    @property
    def arm(self) -> np.ndarray:
        """A number for each distinct set of conditions, perturbation and inputs, per sample."""
        columns = [np.packbits(self.serves, axis=1), self.perturbation, self.inputs]
        return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()

    def order(self) -> np.ndarray:
        """The rows by condition, perturbation, trajectory and time, and otherwise as they are."""
        return np.lexsort((self.times, self.trajectory, self.perturbation, self.condition))

    def with_regulators(self, positions: np.ndarray) -> "Experiment":
        """With each perturbed regulator at its new position."""
        moved = (
            tuple(sorted(Perturbation(int(positions[each.regulator]), each.mode) for each in some))
            for some in self.perturbations
        )
        return replace(self, perturbations=tuple(moved))

    def take(self, rows: np.ndarray) -> "Experiment":
        """These samples, with every numbering as it was."""
        fields = vars(self).items()
        taken = {name: each[rows] for name, each in fields if isinstance(each, np.ndarray)}
        return replace(self, samples=tuple(np.array(self.samples, dtype=object)[rows]), **taken)


def typical_interval(experiment: Experiment, *, cells: bool) -> float:
    """Between the times of a series. Along a pseudotime of cells, the width of a bin."""
    columns = {"arm": experiment.arm, "series": experiment.trajectory, "time": experiment.times}
    places = pd.DataFrame(columns)[np.isfinite(experiment.times)]
    places = places.drop_duplicates().sort_values("time")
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
    columns = order[firsts[row] + offset]
    return sparse.csr_matrix((weights[offset], (row, columns)), (len(firsts), size))


def has_one_time(times: np.ndarray | pd.Series) -> bool:
    """Cells that have only velocities have no time at all, which is NaN."""
    return pd.Series(times).nunique() == 1


def as_end_points(experiment: Experiment) -> Experiment:
    """One time says nothing about rates, so it counts as a steady state."""
    if not has_one_time(experiment.times):
        return experiment
    return replace(
        experiment,
        times=np.full(len(experiment.times), np.inf),
        time_unit=None,
        trajectory_names=(),
        trajectory=np.full(len(experiment.times), -1),
    )


def unlinked_batches(experiment: Experiment) -> list[str]:
    """The groups of batches that share no arm after the start: a disconnected block design."""
    times = experiment.times
    used = (experiment.batch >= 0) & ~((times == times.min()) & (times < times.max()))
    if not used.any():
        return []
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    arm, batch = np.unique(experiment.arm[used], return_inverse=True)[1], experiment.batch[used]
    meet = sparse.csr_matrix((np.ones(len(arm)), (arm, batch)))
    groups, of_arm = connected_components(meet @ meet.T)
    names = np.array(experiment.batch_names)
    found = ("+".join(np.unique(names[batch[of_arm[arm] == group]])) for group in range(groups))
    return sorted(found) if groups > 1 else []
