"""Fitted summaries of each arm over time, and what reads activities in new samples.

None of them is a single sample's values.
"""

from dataclasses import dataclass

import numpy as np

from phoenix_cli.tensors.device import Array
from phoenix_cli.tensors.sparse import Sparse

SIGN_SOURCES = ("mrna", "prior", "perturbation", "none")


def culture_shape(number: int, ranks: np.ndarray, lengths: np.ndarray | int) -> np.ndarray:
    """Return a way in which a whole culture can be off, at these places in series of samples.

    The shapes are cosines: level, trend and curvature. They are orthogonal, of mean square 1.
    """
    return np.cos(np.pi * number * (ranks + 0.5) / lengths) * (2**0.5 if number else 1)


@dataclass(frozen=True)
class Replicated:
    """Means of replicates on the fitted scale, and how much replicates differ.

    Variances are moderated across rows. All but the batches' are relative to `trend`.
    """

    means: np.ndarray  # rows x groups; NaN for a group of one
    trend: np.ndarray  # two rows: means, and the usual variance of samples with such a mean
    variances: np.ndarray  # sources x rows: a sample's own, each culture shape's, a batch's
    degrees_of_freedom: np.ndarray  # per source; 0 where the design does not show it
    batches: np.ndarray  # batches x groups: how much of each offset is still in the means


@dataclass(frozen=True)
class Profiles:
    """A group is the samples of one arm at one time. Activities and times are the field's."""

    arm: np.ndarray  # per group; negative for libraries that several arms share
    times: np.ndarray
    sizes: np.ndarray
    activities: np.ndarray  # regulators x groups
    errors: np.ndarray
    sign_sources: np.ndarray  # per regulator, a place in SIGN_SOURCES
    genes: Replicated | None = None  # None without replicates
    regulators: Replicated | None = None  # read from each culture without regard to its arm
    serves: np.ndarray | None = None  # arms x groups; None if a shared library serves every arm
    populations: np.ndarray | None = None  # of cells: genes x groups, means on the fitted scale
    mrna: np.ndarray | None = None  # regulators x groups, on the fitted scale; None from 0.2.0

    def groups_of(self, arm: int) -> np.ndarray:
        """Return an arm's groups by time. Its own samples go before those that it shares."""
        shared = self.arm < 0 if self.serves is None else self.serves[arm]
        groups = np.append(np.flatnonzero(self.arm == arm), np.flatnonzero(shared))
        return groups[np.unique(self.times[groups], return_index=True)[1]]


@dataclass(frozen=True)
class ListedEffects:
    """The mean effect of every listed edge, for the regulators whose edges the data leave open."""

    genes: Array  # int64: those with a listed regulator
    slopes: Sparse  # those genes x regulators
    levels: Array  # x where all activities are 0
    variance: float  # of what the slopes do not explain, the same for all genes


@dataclass(frozen=True)
class Readout:
    """What it takes to read activities from the targets of new samples."""

    gene_levels: Array  # x where all activities are 0
    gene_variances: Array  # of what the edges do not explain
    hidden_means: Array  # per regulator, of what its mRNA does not show
    hidden_variances: Array
    regulons: ListedEffects | None = None
