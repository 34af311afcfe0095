"""Everything that a fit needs, and the record of how it was prepared."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from phoenix_cli.experiment.table import Experiment
from phoenix_cli.expression.sparse_cells import Cells
from phoenix_cli.expression.transform import Scaling, Transform
from phoenix_cli.genes.names import ACCESSION
from phoenix_cli.genes.prior import Prior
from phoenix_cli.options.input_files import Mode

if TYPE_CHECKING:
    from phoenix_cli.experiment.design import Design

Replication = Literal["trajectories", "unpaired", "cells"]


@dataclass(frozen=True)
class Series:
    """The samples of one arm, counted."""

    condition: str  # "" where the data has no conditions
    label: str  # what else tells the arm from others, such as its perturbation
    times: list[float]
    counts: list[int]  # samples or cells at each time


@dataclass(frozen=True)
class Preparation:
    """How the inputs were read. It is stored in the model, so it holds no sample's profile."""

    replication: Replication
    condition: str | None = None  # where one condition or lineage was fitted
    notes: list[str] = field(default_factory=list)  # each reading, drop and merge, with its count
    checksums: dict[str, str] = field(default_factory=dict)  # input's role -> SHA-256
    transform: Transform = field(default_factory=Transform)
    dropped: dict[str, list[str]] = field(default_factory=dict)  # reason -> genes
    aliases: dict[str, list[str]] = field(default_factory=dict)  # gene -> its other names
    design: list[Series] = field(default_factory=list)  # of the fitted arms
    conditions: list[str] = field(default_factory=list)  # all that share the genes and scaling
    time_unit: str | None = None  # such as "min", where the input names one
    prior_unsigned: bool = False
    layer: str | None = None  # the matrix that --layer chose
    bins: int = 0  # the most bins in a series; 0 unless cells were binned
    inputs: list[str] = field(default_factory=list)  # the columns of the inputs
    factors: list[str] = field(default_factory=list)  # the columns that name the conditions
    control: str | None = None  # as --control named it
    start: str | None = None  # the name of a control that was sampled only at the start
    prior_inferred: bool = False  # by its columns, from expression data
    input_units: dict[str, str] = field(default_factory=dict)  # of the inputs that have one
    perturbation_mode: Mode | None = None  # as --perturbation-mode named it
    pooled: bool = False  # the samples are cells that were summed by library
    pseudotime: bool = False
    regressed_out: str | None = None  # as --regress-out named the columns
    source_worth: dict[str, float] = field(default_factory=dict)  # in a joined prior; the best is 1

    @cached_property
    def readable_names(self) -> dict[str, str]:
        """What to call each gene that has a second name: never an accession, given a choice."""
        return {
            gene: next((name for name in others if not ACCESSION.fullmatch(name)), gene)
            for gene, others in self.aliases.items()
            if others
        }

    @cached_property
    def times(self) -> np.ndarray:
        """The distinct sampling times, ascending. There are none if only velocities order cells."""
        return np.unique([time for series in self.design for time in series.times])

    @property
    def first_time(self) -> float:
        """The time in the sample sheet from which the model counts."""
        return float(min(self.times[np.isfinite(self.times)], default=0.0))

    @property
    def end_points(self) -> bool:
        """Whether all samples are steady states, so that nothing is known about time."""
        return self.times.tolist() == [np.inf]


@dataclass(frozen=True)
class Dataset:
    """An experiment, ready to fit.

    A regulator's position counts through `genes` and then on through `unmeasured`.
    """

    genes: tuple[str, ...]  # sorted
    unmeasured: tuple[str, ...]  # sorted
    experiment: Experiment
    values: np.ndarray | None  # genes x samples, float32, transformed, NaN where missing
    cells: Cells | None  # in place of `values`
    size_factors: np.ndarray  # per sample or cell, float64
    scaling: Scaling
    prior: Prior | None
    regulators: np.ndarray  # int64 positions, ascending
    preparation: Preparation
    design: "Design"  # the whole sheet as it was read, for `fit --design`
    sampling: np.ndarray | None = None  # the variance of `values` that are means of cells
