"""All that one fit needs to forecast. Values are the field's x, and times the model's."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phoenix_cli.experiment.arms import Arm
from phoenix_cli.experiment.table import Perturbation
from phoenix_cli.ode.field import Field
from phoenix_cli.ode.propagation import MODES, PARTS, Propagation
from phoenix_cli.ode.time_basis import TimeBasis
from phoenix_cli.tensors.device import Array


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
class StartShrinkage:
    """How a start's deviation from its arm's trajectory is split. The rest is noise."""

    lasting: Array  # per gene, the share that stays, as a donor's or a batch's offset does
    fading: Array  # the share that is the state, and so fades at the gene's rate
    usual: Array  # the deviations' standard deviation
    drift: float = 0.0  # the rate at which even the lasting part goes; 0 after format 2


@dataclass(frozen=True)
class Dynamics:
    """Features are the time basis's, then each shift's, then the propagation's latent factors."""

    field: Field
    time_basis: TimeBasis = dataclasses.field(default_factory=TimeBasis)
    shifts: tuple[Shift, ...] = ()
    propagation: Propagation | None = None
    starts: np.ndarray | None = None  # genes x distinct fitted starts
    start_of_arm: tuple[int, ...] = ()  # for each of the model's arms
    shrinkage: StartShrinkage | None = None  # None: a start is taken as it is
    ranges: np.ndarray | None = None  # the least x possible, then the lowest and highest x seen

    def breaks(self, arm: Arm) -> np.ndarray:
        """Return the times between which an arm's own features are straight."""
        steps = [begin + np.array(self.time_basis.knots) for begin, _ in arm.schedule]
        return np.unique(np.concatenate([*steps, self.shift_breaks * bool(arm.perturbations)]))

    @cached_property
    def shift_breaks(self) -> np.ndarray:
        times = [time for shift in self.shifts for time in shift.times]
        finite = np.where(np.isfinite(times), times, 1.0)
        onsets = self.propagation.onsets.ravel() if self.propagation else np.zeros(0)
        return np.unique([0.0, *finite, *onsets])

    def shifted(
        self,
        arm: Arm,
        perturbations: Sequence[Perturbation],
        places: dict[int, int],
        times: np.ndarray,
    ) -> np.ndarray:
        """Return times x the features after the time basis's, for perturbations made in an arm.

        `places` gives each regulator's row.
        """
        width = self.field.responses.shape[1] - self.time_basis.size
        features = np.zeros((len(times), width), np.float32)
        if not perturbations or not width:
            return features
        for part, measured in self._split(arm, perturbations):
            if measured is not None:
                begin, shift = measured
                features[:, begin : begin + len(shift.times)] += shift.features(times)
            elif self.propagation is not None:
                row, mode = self.propagation_row(arm), MODES.index(part[0].mode)
                weights = self.propagation.weights[row, mode, 1:]
                loadings = weights @ self.propagation_parts(arm, part, places, times)
                if self.propagation.carried is not None:
                    depth = self.reach(arm, part[0]) * (-1 if part[0].mode == "oe" else 1)
                    carried = self.propagation.carried[places[part[0].regulator]]
                    loadings = loadings + np.outer(times > 0, depth * carried)
                features[:, width - loadings.shape[1] :] += loadings
        return features

    def propagation_parts(
        self,
        arm: Arm,
        perturbations: Sequence[Perturbation],
        places: dict[int, int],
        times: np.ndarray,
    ) -> np.ndarray:
        """Return times x the parts of `Propagation` x latent factors, before their weights."""
        if self.propagation is None:
            return np.zeros((len(times), len(PARTS) - 1, 0))
        row = self.propagation_row(arm)
        parts = [
            self.propagation.parts(row, places[each.regulator], each.mode, times)
            for each in perturbations
        ]
        return np.sum(parts, 0)

    def unmeasured(self, arm: Arm, perturbations: Sequence[Perturbation]) -> list[Perturbation]:
        """Return those that were never made in this arm's treatment."""
        return [part[0] for part, measured in self._split(arm, perturbations) if measured is None]

    def reach(self, arm: Arm, perturbation: Perturbation) -> float:
        """Return how much of a perturbation passes along the edges."""
        if self.propagation is None or perturbation.regulator in self._tried:
            return 1.0
        row, mode = self.propagation_row(arm), MODES.index(perturbation.mode)
        return float(self.propagation.weights[row, mode, 0])

    def propagation_row(self, arm: Arm) -> int:
        return self._rows.get(arm.treatment(self.time_basis.own_effect), -1)

    def _split(
        self, arm: Arm, perturbations: Sequence[Perturbation]
    ) -> list[tuple[tuple[Perturbation, ...], tuple[int, Shift] | None]]:
        """Return them whole if they were measured together, or else singly, each with any shift."""
        whole = tuple(sorted(perturbations))
        measured = self._measured.get(arm.treatment(self.time_basis.own_effect), {})
        parts = [whole] if whole in measured else [(each,) for each in whole]
        return [(part, measured.get(part)) for part in parts]

    @cached_property
    def _rows(self) -> dict[object, int]:
        examples = self.propagation.treatments if self.propagation else ()
        return {arm.treatment(self.time_basis.own_effect): row for row, arm in enumerate(examples)}

    @cached_property
    def _tried(self) -> set[int]:
        return {each.regulator for shift in self.shifts for each in shift.arm.perturbations}

    @cached_property
    def _measured(self) -> dict[object, dict[tuple[Perturbation, ...], tuple[int, Shift]]]:
        found: dict[object, dict[tuple[Perturbation, ...], tuple[int, Shift]]] = {}
        begin = 0
        for shift in self.shifts:
            treatment = shift.arm.treatment(self.time_basis.own_effect)
            found.setdefault(treatment, {})[shift.arm.perturbations] = begin, shift
            begin += len(shift.times)
        return found
