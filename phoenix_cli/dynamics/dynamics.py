"""All that one fit needs to forecast. Values are the field's x, and times the model's."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phoenix_cli.core.arrays import Array
from phoenix_cli.core.field import Field
from phoenix_cli.data.experiment import Perturbation
from phoenix_cli.design.arms import Arm
from phoenix_cli.design.course import Course


@dataclass(frozen=True)
class Shift:
    """What a measured perturbation did beyond the network, with a feature for each of its times."""

    arm: Arm
    times: tuple[float, ...]

    def features(self, times: np.ndarray) -> np.ndarray:
        """Straight between its times, from 0 at time 0. A steady state counts as any late time."""
        finite = [time for time in self.times if np.isfinite(time)]
        knots = [*finite, max(finite, default=0) + 1][: len(self.times)]
        begins = int(knots[0] > 0)
        places = np.interp(times, [0.0] * begins + knots, np.arange(-begins, len(knots)))
        return np.maximum(0, 1 - np.abs(places[:, None] - np.arange(len(knots))))


@dataclass(frozen=True)
class Carryover:
    """The perturbations of one mode in one treatment."""

    example: Arm
    time: float  # by which their effect has built up
    covariation: float  # the factor on a regulator's loadings

    @property
    def mode(self) -> str:
        return self.example.perturbations[0].mode


@dataclass(frozen=True)
class Spillover:
    """What measured perturbations say about those that were not measured, beyond the network."""

    kinds: tuple[Carryover, ...]  # each has a feature for what all of its kind do
    loadings: np.ndarray  # regulators x programmes: how each goes with a fall in activity
    strength: float = 1.0  # the factor on both
    reach: float = 1.0  # the share of its predicted effect along the edges that came true


@dataclass(frozen=True)
class StartReading:
    """How a start's deviation from its arm's fitted course is split. The rest is noise."""

    lasting: Array  # per gene, the share that stays, as a donor's or a batch's offset does
    fading: Array  # the share that is the state, and so fades at the gene's rate
    usual: Array  # the deviations' standard deviation
    drift: float = 0.0  # the rate at which even the lasting part goes


@dataclass(frozen=True)
class Dynamics:
    """Features are the course's, then each shift's, and then the spillover's."""

    field: Field
    course: Course = dataclasses.field(default_factory=Course)
    shifts: tuple[Shift, ...] = ()
    spillover: Spillover | None = None
    starts: np.ndarray | None = None  # genes x distinct fitted starts
    start_of_arm: tuple[int, ...] = ()  # for each of the model's arms
    reading: StartReading | None = None  # None: a start is taken as it is
    ranges: np.ndarray | None = None  # the least x possible, then the lowest and highest x seen

    def breaks(self, arm: Arm) -> np.ndarray:
        """Return the times between which an arm's own features are straight."""
        steps = [begin + np.array(self.course.knots) for begin, _ in arm.schedule]
        return np.unique(np.concatenate([*steps, self.shift_breaks * bool(arm.perturbations)]))

    @cached_property
    def shift_breaks(self) -> np.ndarray:
        times = [
            time if np.isfinite(time) else 1.0 for shift in self.shifts for time in shift.times
        ]
        onsets = [kind.time for kind in self.spillover.kinds] if self.spillover else []
        return np.unique([0.0, *times, *onsets])

    def shifted(
        self,
        arm: Arm,
        perturbations: Sequence[Perturbation],
        places: dict[int, int],
        times: np.ndarray,
    ) -> np.ndarray:
        """Return times x the features after the course's, for perturbations made in an arm.

        `places` gives each regulator's row.
        """
        width = self.field.responses.shape[1] - self.course.size
        features = np.zeros((len(times), width), np.float32)
        if not perturbations or not width:
            return features
        measured = self._measured.get(arm.treatment(self.course.own_effect), {})
        whole = tuple(sorted(perturbations))
        for part in [whole] if whole in measured else [(each,) for each in whole]:
            if part in measured:
                begin, shift = measured[part]
                features[:, begin : begin + len(shift.times)] += shift.features(times)
            elif (spillover := self.spillover) is not None:
                first, own = (
                    width - len(spillover.kinds) - spillover.loadings.shape[1],
                    self.course.own_effect,
                )
                for column, kind in enumerate(spillover.kinds, first):
                    if (
                        kind.example.treatment(own) == arm.treatment(own)
                        and kind.mode == part[0].mode
                    ):
                        onset = spillover.strength * np.minimum(times / kind.time, 1)
                        loadings = kind.covariation * spillover.loadings[places[part[0].regulator]]
                        features[:, column] += onset
                        features[:, width - len(loadings) :] += np.outer(onset, loadings)
        return features

    def reach(self, regulator: int) -> float:
        """Return how much of a perturbation of this regulator passes along the edges."""
        return 1.0 if self.spillover is None or regulator in self._tried else self.spillover.reach

    @cached_property
    def _tried(self) -> set[int]:
        return {each.regulator for shift in self.shifts for each in shift.arm.perturbations}

    @cached_property
    def _measured(self) -> dict[object, dict[tuple[Perturbation, ...], tuple[int, Shift]]]:
        found: dict[object, dict[tuple[Perturbation, ...], tuple[int, Shift]]] = {}
        begin = 0
        for shift in self.shifts:
            treatment = shift.arm.treatment(self.course.own_effect)
            found.setdefault(treatment, {})[shift.arm.perturbations] = begin, shift
            begin += len(shift.times)
        return found
