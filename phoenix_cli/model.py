"""A fitted model: all that the commands after `fit` need. It holds arrays, and needs no torch."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from phoenix_cli.dataset.record import Preparation
from phoenix_cli.edges.ranking import Evidence, Scorer
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.expression.transform import Scaling
from phoenix_cli.genes.prior import Prior
from phoenix_cli.ode.dynamics import Dynamics
from phoenix_cli.options.commands import ModelKind
from phoenix_cli.profiles import Profiles, Readout
from phoenix_cli.validation.folds import LeftOut
from phoenix_cli.validation.intervals import Intervals
from phoenix_cli.validation.verdict import FoldScores, Validation


@dataclass(frozen=True)
class Settings:
    """What the user asked of a fit."""

    kind: ModelKind = "full"
    prior_weight: float | None = None  # None: estimated from the data
    members: int = 0  # 0: as many as suit the design
    seed: int = 0


@dataclass(frozen=True)
class FoldModel:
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
    members: list[FoldModel] = field(default_factory=list)  # fewer than `folds` in a job's part
    prior_p_value: float | None = None  # that shuffled regulons predict held-out genes as well
    validation: Validation | None = None  # None if no samples were held out, and in a part
    intervals: Intervals | None = None
    profiles: Profiles | None = None
    readout: Readout | None = None

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.genes + self.unmeasured

    @property
    def regulator_names(self) -> list[str]:
        return [self.names[position] for position in self.regulators]

    @property
    def last_time(self) -> float:
        """The time that is meant if none is given: the steady state, if one was measured."""
        return np.inf if self.dynamics.time_basis.steady else self.time_span

    @property
    def has_activities(self) -> bool:
        """Whether they were inferred. Otherwise a regulator acts through its own mRNA alone."""
        return self.settings.kind != "paper" and self.dynamics.starts is not None  # not format 1

    @property
    def complete(self) -> bool:
        return len(self.members) == self.folds

    @property
    def regulation_supported(self) -> bool | None:
        """None where that was not tested."""
        if self.validation is not None:
            return self.validation.regulation_supported
        if self.folds or self.prior_p_value is None:
            return None
        return Validation.passes(self.prior_p_value)

    @property
    def mrna_predicts_targets(self) -> bool:
        """Across regulators. True also where mRNA is taken for the activity without a test."""
        return self.chosen.get("mrna_z", np.inf) > 2

    def scorer(self) -> Scorer:
        return Scorer(self.dynamics.field, self.evidence, self.prior, self.regulators)
