"""A fitted model: all that the commands after `fit` need."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from phoenix_cli.core.field import Field
from phoenix_cli.data.dataset import Preparation
from phoenix_cli.data.genes.prior import Prior
from phoenix_cli.data.values.scaling import Scaling
from phoenix_cli.scoring.evidence import Evidence

ModelKind = Literal["full", "paper"]


@dataclass(frozen=True)
class Settings:
    """What the user asked of a fit."""

    kind: ModelKind = "full"
    prior_weight: float | None = None  # None: chosen on held-out data
    members: int = 0
    seed: int = 0


@dataclass(frozen=True)
class Validation:
    """Mean squared errors of one-interval held-out forecasts, on the transformed scale."""

    mse: float
    no_change_mse: float
    gene_mean_mse: float
    decay_mse: float
    beats_baselines: bool
    held_out: str  # in words, such as "30 of 150 trajectories"
    intervals: int


@dataclass(frozen=True)
class CurvePoint:
    """The errors at one step of training, on the transformed scale."""

    stage: str
    step: int
    training_mse: float
    held_out_mse: float | None


@dataclass(frozen=True)
class Member:
    """A field fitted afresh without one of `Settings.members` disjoint groups of samples."""

    number: int  # from 1
    field: Field
    top_edges: np.ndarray  # its own default network, as source * genes + target


@dataclass(frozen=True)
class Model:
    genes: tuple[str, ...]
    regulators: np.ndarray  # int64 gene positions, ascending
    field: Field  # fitted on all samples
    evidence: Evidence | None  # None for the paper's model, which ranks edges by their effects
    members: list[Member]  # fewer than `settings.members` in one job's part of an ensemble
    members_leave_out: Literal["replicates", "cells", "times"]
    scaling: Scaling
    time_span: float  # the longest training series, in the user's unit
    prior: Prior | None
    preparation: Preparation
    settings: Settings
    chosen: dict[str, float]  # the settings that held-out data chose
    validation: Validation | None  # None when there were too few samples to hold any out
    gene_errors: np.ndarray  # per gene, the held-out (else training) one-interval MSE, in x
    curve: list[CurvePoint]
