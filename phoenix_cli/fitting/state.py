"""All that a fit has done so far. Running the fit again with it skips that work."""

from dataclasses import dataclass, field

from phoenix_cli.core.parameters import Parameters
from phoenix_cli.fitting.stages import Stage


@dataclass(frozen=True)
class Trial:
    """The outcome of some stages on the training samples."""

    stages: list[Stage]
    parameters: Parameters
    held_out_error: float
    history: list[float]  # the last stage's training errors


@dataclass(frozen=True)
class Refit:
    """The chosen stages, part of the way through, on all samples or on a member's."""

    stages_done: int
    parameters: Parameters
    edges_only: Parameters  # as they last were without hidden units


@dataclass
class FitState:
    """Each stage is seeded by its place, so a resumed fit ends exactly as an unbroken one."""

    trials: list[Trial] = field(default_factory=list)
    refits: dict[int, Refit] = field(default_factory=dict)  # by member; 0 is the fit on all samples
