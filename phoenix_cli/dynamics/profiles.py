"""Fitted summaries of each arm over time. None of them is a single sample's values."""

from dataclasses import dataclass

import numpy as np

SIGN_SOURCES = ("mrna", "prior", "perturbation", "assumed")


@dataclass(frozen=True)
class Replicated:
    """Means of replicates, and how much replicates differ. Variances are moderated across rows."""

    means: np.ndarray  # rows x groups; NaN for a group of one
    within: np.ndarray  # per row: between the samples of a culture, or between unpaired ones
    between: np.ndarray  # between cultures, beyond that
    within_freedom: float
    between_freedom: float  # 0 where no culture was followed


@dataclass(frozen=True)
class Rewiring:
    """For the field's edges, how far each arm's data would move the weight."""

    pairs: np.ndarray  # as in `Evidence`
    arms: tuple[int, ...]
    changes: np.ndarray  # arms x pairs
    variances: np.ndarray


@dataclass(frozen=True)
class Profiles:
    """A group is the samples of one arm at one time. Values are in the field's units."""

    arm: np.ndarray  # per group
    times: np.ndarray
    sizes: np.ndarray
    activities: np.ndarray  # regulators x groups
    errors: np.ndarray
    sign_sources: np.ndarray  # per regulator, a place in SIGN_SOURCES
    genes: Replicated | None = None  # None without replicates
    regulators: Replicated | None = None  # read from each sample without regard to its arm
    rewiring: Rewiring | None = None


@dataclass(frozen=True)
class Readout:
    """What it takes to read activities from the targets of new samples."""

    gene_levels: np.ndarray  # x where all activities are 0
    gene_variances: np.ndarray  # of what the edges do not explain
    hidden_means: np.ndarray  # per regulator, of what its mRNA does not show
    hidden_variances: np.ndarray
