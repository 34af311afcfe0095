"""Everything that a fit needs, and the record of how it was prepared."""

from dataclasses import dataclass, field

import numpy as np

from phoenix_cli.data.prior import Prior
from phoenix_cli.data.scaling import Scaling
from phoenix_cli.data.timecourse import Replication, TimeCourse


@dataclass(frozen=True)
class Preparation:
    """How the inputs were read. It is stored in the model, so it holds no sample's profile."""

    replication: Replication
    condition: str | None = None
    notes: list[str] = field(default_factory=list)  # each reading, drop and merge, with its count
    checksums: dict[str, str] = field(default_factory=dict)  # input's role -> SHA-256


@dataclass(frozen=True)
class Dataset:
    """One condition, ready to fit."""

    course: TimeCourse
    scaling: Scaling
    prior: Prior | None
    regulators: np.ndarray  # int64 gene positions, ascending
    preparation: Preparation
