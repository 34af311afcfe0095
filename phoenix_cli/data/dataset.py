"""Everything that a fit needs, and the record of how it was prepared."""

from dataclasses import dataclass, field

import numpy as np

from phoenix_cli.data.genes.prior import Prior
from phoenix_cli.data.timecourse import Replication, TimeCourse
from phoenix_cli.data.values.scaling import Scaling
from phoenix_cli.data.values.transform import Transform


@dataclass(frozen=True)
class Series:
    """One trajectory as it was read, or all the unpaired samples of one condition."""

    condition: str  # "" where the data has no conditions
    label: str  # the trajectory's name; "" for unpaired samples
    times: list[float]
    counts: list[int]  # samples or cells at each time


@dataclass(frozen=True)
class Preparation:
    """How the inputs were read. It is stored in the model, so it holds no sample's profile."""

    replication: Replication
    condition: str | None = None
    notes: list[str] = field(default_factory=list)  # each reading, drop and merge, with its count
    checksums: dict[str, str] = field(default_factory=dict)  # input's role -> SHA-256
    transform: Transform = field(default_factory=Transform)
    dropped: dict[str, list[str]] = field(default_factory=dict)  # reason -> genes
    aliases: dict[str, list[str]] = field(default_factory=dict)  # gene -> its other names
    design: list[Series] = field(default_factory=list)  # of the fitted condition
    conditions: list[str] = field(default_factory=list)  # all that share the genes and scaling
    time_unit: str | None = None  # such as "min", where the input names one
    prior_unsigned: bool = False
    layer: str | None = None  # the matrix that --layer chose
    bins: int = 0  # the most bins in a series; 0 unless the samples are single cells


@dataclass(frozen=True)
class Dataset:
    """One condition, ready to fit."""

    course: TimeCourse
    scaling: Scaling
    prior: Prior | None
    regulators: np.ndarray  # int64 gene positions, ascending
    preparation: Preparation
