"""A fitted model: all that the commands after `fit` need. It holds arrays, and needs no torch."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from phoenix_cli.data.dataset import Preparation
from phoenix_cli.data.genes.prior import Prior
from phoenix_cli.data.values.scaling import Scaling
from phoenix_cli.design.arms import Arm
from phoenix_cli.dynamics.dynamics import Dynamics
from phoenix_cli.dynamics.profiles import Profiles, Readout
from phoenix_cli.intervals import Intervals
from phoenix_cli.scoring.evidence import Evidence, Scorer
from phoenix_cli.verdict import FoldScores, Validation

ModelKind = Literal["full", "paper"]
LeftOut = Literal["replicates", "cells", "times", "perturbations"]  # "cells": in format 2


@dataclass(frozen=True)
class Settings:
    """What the user asked of a fit."""

    kind: ModelKind = "full"
    prior_weight: float | None = None  # None: estimated from the data
    members: int = 0  # 0: as many as suit the design
    seed: int = 0


@dataclass(frozen=True)
class CurvePoint:
    """The errors at one step of training by gradients, on the transformed scale."""

    stage: str
    step: int
    training_mse: float
    held_out_mse: float | None


@dataclass(frozen=True)
class Member:
    """A fit from scratch without one fold of the samples."""

    number: int  # from 1
    dynamics: Dynamics
    top_edges: np.ndarray  # its own default network, as pairs in `Evidence`
    scores: FoldScores | None = None


@dataclass(frozen=True)
class Model:
    genes: tuple[str, ...]
    unmeasured: tuple[str, ...]
    regulators: np.ndarray  # int64, ascending positions among `genes` and then `unmeasured`
    conditions: tuple[str, ...]
    arms: tuple[Arm, ...]
    dynamics: Dynamics  # fitted on all samples; in one job's part of an ensemble, its member's
    evidence: Evidence | None  # None for the paper's model, which ranks edges by their effects
    scaling: Scaling
    time_span: float  # the longest training series, in the user's unit
    prior: Prior | None
    preparation: Preparation
    settings: Settings
    chosen: dict[str, float]  # what the fit estimated of its own settings
    folds: int
    members_leave_out: LeftOut
    members: list[Member] = field(default_factory=list)  # fewer than `folds` in a job's part
    prior_p_value: float | None = None  # that shuffled regulons predict held-out genes as well
    validation: Validation | None = None  # None if no samples were held out, and in a part
    intervals: Intervals | None = None
    profiles: Profiles | None = None
    readout: Readout | None = None
    curve: list[CurvePoint] = field(default_factory=list)

    @property
    def names(self) -> tuple[str, ...]:
        return self.genes + self.unmeasured

    @property
    def regulator_names(self) -> list[str]:
        names = self.names
        return [names[position] for position in self.regulators]

    @property
    def complete(self) -> bool:
        return len(self.members) == self.folds

    @property
    def regulation_supported(self) -> bool | None:
        """None where that was not tested."""
        if self.validation is not None:
            return self.validation.regulation_supported
        return (
            None
            if self.folds or self.prior_p_value is None
            else Validation.passes(self.prior_p_value)
        )

    @property
    def mrna_predicts_targets(self) -> bool:
        """Across regulators. True also where mRNA is taken for the activity without a test."""
        return self.chosen.get("mrna_z", np.inf) > 2

    def scorer(self) -> Scorer:
        return Scorer(self.dynamics.field, self.evidence, self.prior, self.regulators)
