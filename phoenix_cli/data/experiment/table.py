"""The experiment as it was run: all that later code knows about the design."""

from dataclasses import dataclass, replace

import numpy as np

from phoenix_cli.data.options import Mode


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
        taken = {
            key: each[rows] for key, each in vars(self).items() if isinstance(each, np.ndarray)
        }
        return replace(self, samples=tuple(np.array(self.samples, dtype=object)[rows]), **taken)
