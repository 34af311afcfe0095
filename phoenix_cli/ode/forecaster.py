"""Solve a fit's field for a batch of starts. Fitting, validation and all commands use this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.constants import CLEAR, LATER_START, OVERSHOOT
from phoenix_cli.experiment.arms import Arm, number_rows, rows_by
from phoenix_cli.experiment.table import Perturbation
from phoenix_cli.expression.transform import UNIT
from phoenix_cli.ode.dynamics import Dynamics
from phoenix_cli.ode.field import Clamps, Drive
from phoenix_cli.ode.solver import Solver
from phoenix_cli.ode.terms import saturated
from phoenix_cli.tensors.device import block_length, on_device

DISTANT = 200.0  # a later time is taken for the steady state
SETTLED = 40.0  # at a rate of 1, which leaves the steady states where they are
FEWEST_COLUMNS = 16  # narrower rows do not fill a CPU's vector registers


@dataclass(frozen=True)
class Start:
    """A column for each forecast."""

    arms: Sequence[Arm]
    clocks: np.ndarray  # how far each is into its arm's course
    states: Tensor
    given: Tensor  # x, as it is reported at time 0
    offsets: Tensor | None = None  # what x has beyond the state and the responses

    def take(self, columns: np.ndarray) -> "Start":
        picked = torch.from_numpy(columns).to(self.states.device)
        states, given, offsets = (
            None if part is None else part.index_select(1, picked)
            for part in (self.states, self.given, self.offsets)
        )
        assert states is not None and given is not None
        return Start([self.arms[n] for n in columns], self.clocks[columns], states, given, offsets)


@dataclass(frozen=True)
class Intervention:
    """What is done to one column from its start on."""

    perturbations: tuple[Perturbation, ...] = ()
    held: tuple[tuple[int, float], ...] = ()  # genes and their x


class Solution(NamedTuple):
    """Each is times x rows x columns."""

    expression: Tensor
    activities: Tensor
    states: Tensor


class Forecaster:
    def __init__(
        self,
        dynamics: Dynamics,
        arms: Sequence[Arm],
        regulators: np.ndarray,
        device: torch.device,
        slack: float = 1.0,
    ) -> None:
        self.slack = slack  # on the solver's tolerances
        self.dynamics, self.arms, self.device = dynamics, list(arms), device
        self.field, self.shrinkage = (
            on_device(dynamics.field, device),
            on_device(dynamics.shrinkage, device),
        )
        self.places = {position: place for place, position in enumerate(regulators.tolist())}
        self.genes = len(self.field.rate)
        self.ranges = None if dynamics.ranges is None else self._tensor(dynamics.ranges)
        self._courses: tuple[list[Arm], Solution] | None = None

    def like(self, dynamics: Dynamics) -> "Forecaster":
        """Return one for other dynamics of the same experiment."""
        return Forecaster(dynamics, self.arms, np.array(list(self.places)), self.device, self.slack)

    def fitted(self, arms: Sequence[Arm]) -> Start:
        """Start each arm at its fitted start, or else at that of the nearest fitted arm."""
        assert self.dynamics.starts is not None
        nearest = {arm: self.nearest(arm) for arm in set(arms)}
        columns = [self.dynamics.start_of_arm[nearest[arm]] for arm in arms]
        return self._at_rest(self._tensor(self.dynamics.starts[:, columns]), arms)

    def read(self, values: Tensor, arms: Sequence[Arm]) -> Start:
        """Place samples on their arms' fitted courses, with their deviations less the noise."""
        if self.field.landscape is not None:
            return self._read_cells(values, arms)
        if self.shrinkage is None:
            return self._at_rest(values, arms)
        anchors, states, clocks = self._anchors(values, arms)
        usual = self.shrinkage.usual[:, None]
        deviations = values - anchors
        ordinary = deviations.clamp(-CLEAR * usual, CLEAR * usual)
        lasting, fading = self.shrinkage.lasting[:, None], self.shrinkage.fading[:, None]
        offsets = lasting * ordinary + lasting / (lasting + fading + 0.01) * (deviations - ordinary)
        moved = (lasting + fading - 1) * ordinary + deviations - offsets
        states[: self.genes] += moved
        if (activity := self.field.activity) is not None:
            before, after = (
                saturated(x[activity.genes]) for x in (anchors, anchors + moved + offsets)
            )
            states[self.genes :] += activity.lagged[:, None] * (after - before)
        return Start(arms, clocks, states, values, offsets.contiguous())

    def deviations(self, values: Tensor, arms: Sequence[Arm]) -> Tensor:
        return values - self._anchors(values, arms)[0]

    def along_course(
        self, values: Tensor, arms: Sequence[Arm], waits: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        """Return the forecasts that these samples would get without their deviations, and those."""
        if self.shrinkage is None:
            anchors = values.mean(1, keepdim=True).expand_as(values).contiguous()
            start = self._at_rest(anchors, arms)
        else:
            anchors, states, clocks = self._anchors(values, arms)
            start = Start(arms, clocks, states, anchors)
        return self.follow(start, waits[:, None]).expression[0], values - anchors

    def follow(
        self,
        start: Start,
        times: np.ndarray,
        interventions: Sequence[Intervention] | None = None,
        keep_states: bool = False,
        solver: Solver | None = None,
    ) -> Solution:
        """`times` ascend and count from the start: one row for all columns, or a row for each."""
        count = len(start.arms)
        times = np.broadcast_to(np.where(times > DISTANT, np.inf, times), (count, times.shape[-1]))
        interventions = interventions or [Intervention()] * count
        grid, features, wanted = self._plan(start, times, interventions)
        clamps, held_values = self.clamps(start.arms, interventions)
        states, given = start.states.clone(), start.given.clone()
        states[clamps.held] = given[clamps.held] = held_values
        field, solver, rates = (
            self.field,
            solver or Solver(slack=self.slack),
            self.field.state_rates,
        )
        heights = self.genes, len(states) - self.genes, len(states) * keep_states
        path = Solution(*(states.new_empty(times.shape[1], height, count) for height in heights))
        offsets = start.offsets
        drive = self._drive(features[0], offsets, clamps)
        for step in range(grid.shape[1]):
            if step:
                if (
                    start.offsets is not None
                    and self.shrinkage is not None
                    and self.shrinkage.drift
                ):
                    offsets = start.offsets * self._tensor(
                        np.exp(-self.shrinkage.drift * grid[:, step])
                    )
                before, drive = drive, self._drive(features[step], offsets, clamps)
                settles = np.isinf(grid[:, step]).any()
                durations = np.nan_to_num(grid[:, step], posinf=0) - np.nan_to_num(
                    grid[:, step - 1], posinf=0
                )
                if settles:
                    before, durations = drive, SETTLED * np.isinf(grid[:, step])

                def production(
                    now: Tensor, share: float, ends: tuple[Drive | None, ...] = (before, drive)
                ) -> Tensor:
                    first, last = ends
                    between = (
                        first
                        and last
                        and Drive(*(a.lerp(b, share) for a, b in zip(first, last, strict=True)))
                    )
                    return field.production(now, between, clamps)

                states = solver.advance(
                    production, rates.sign() if settles else rates, states, durations
                )
            columns, slots = (
                torch.from_numpy(part).to(self.device) for part in np.nonzero(wanted == step)
            )
            if len(columns):
                outside = self._outside(field.responses, features[step], offsets)
                outside[clamps.held] = 0
                now = [
                    outside.add_(states[: self.genes]) if step else given,
                    states[:0],
                    states[: heights[2]],
                ]
                if drive is not None:
                    now[1] = field.activities(states, drive, clamps)[0]
                for whole, part in zip(path, now, strict=True):
                    if len(columns) == count and (wanted == wanted[0]).all():
                        whole[slots[0]] = part
                    else:
                        whole[slots, :, columns] = part.T[columns]
        if self.ranges is not None:
            self._bound(path.expression, given, self.ranges)
        return path

    @staticmethod
    def _bound(expression: Tensor, given: Tensor, ranges: Tensor) -> None:
        """Edges are straight lines beyond the data, whereas a real gene saturates."""
        least, lowest, highest = ranges[:, :, None]
        within = expression.clamp(given.minimum(lowest), given.maximum(highest))
        expression.sub_(within).div_(OVERSHOOT * UNIT).tanh_().mul_(OVERSHOOT * UNIT).add_(within)
        expression.clamp_(min=given.minimum(least))

    def _read_cells(self, values: Tensor, arms: Sequence[Arm]) -> Start:
        landscape = self.field.landscape
        assert landscape is not None
        states, deviations, ages = landscape.read(values)
        start = Start(arms, ages.double().cpu().numpy().round(1), states, values)
        _, features, _ = self._plan(start, np.zeros((len(arms), 1)), [Intervention()] * len(arms))
        offsets = landscape.metacells.lasting[:, None] * (
            deviations - self.field.responses @ features[0]
        )
        proteins = states.new_zeros(len(self.places), len(arms))  # no activity of cells lags
        return replace(start, states=torch.cat([states, proteins]), offsets=offsets)

    def _anchors(self, values: Tensor, arms: Sequence[Arm]) -> tuple[Tensor, Tensor, np.ndarray]:
        """Return the expression, state and time of the nearest point on each arm's course."""
        assert self.shrinkage is not None
        distinct, knots = list(dict.fromkeys(arms)), np.array(self.dynamics.time_basis.knots)
        if self._courses is None or not set(distinct) <= set(self._courses[0]):
            self._courses = distinct, self.follow(self.fitted(distinct), knots, keep_states=True)
        distinct, courses = self._courses
        arm = torch.tensor([distinct.index(each) for each in arms], device=self.device)
        place, usual = torch.zeros_like(arm), self.shrinkage.usual[:, None]
        for number in range(len(distinct)):
            centre = courses.expression[0, :, number, None]
            points = (courses.expression[:, :, number].T - centre) / usual
            distances = torch.cdist(
                ((values[:, arm == number] - centre) / usual).T, points.T
            ).square()
            distances[:, 0] *= LATER_START
            place[arm == number] = distances.argmin(1)
        return (
            courses.expression[place, :, arm].T,
            courses.states[place, :, arm].T.contiguous(),
            knots[place.cpu().numpy()],
        )

    def _plan(
        self, start: Start, times: np.ndarray, interventions: Sequence[Intervention]
    ) -> tuple[np.ndarray, Tensor, np.ndarray]:
        """Return each column's grid of times, the features there, and each wanted time's step.

        A grid holds the wanted times and every bend of the features, and any steady state last.
        """
        dynamics, plans = self.dynamics, {}
        intervened = any(each.perturbations for each in interventions)
        keys = [
            (arm, clock, row.tobytes())
            for arm, clock, row in zip(start.arms, start.clocks, times, strict=True)
        ]
        for key, row in dict(zip(keys, times, strict=True)).items():
            breakpoints = np.append(
                dynamics.breaks(key[0]) - key[1], dynamics.shift_breaks * intervened
            )
            finite = row[np.isfinite(row)]
            # A bend within rounding of a wanted time would cost a step of its own.
            apart = np.abs(breakpoints[:, None] - np.append(finite, 0)).min(1) > 1e-3
            plans[key] = np.union1d(
                np.append(finite, 0),
                breakpoints[apart & (breakpoints > 0) & (breakpoints < row.max())],
            )
        length, steady = max(map(len, plans.values())), np.isinf(times).any()
        tables = {}
        for key, points in plans.items():
            points = np.pad(points, (0, length + steady - len(points)), "edge")
            if np.isinf(np.frombuffer(key[2])).any():
                points[-1] = np.inf
            arm, since = key[0], points + key[1]
            own = dynamics.shifted(arm, arm.perturbations, self.places, since)
            tables[key] = points, np.hstack([dynamics.time_basis.features(arm, since), own])
        grid, features = (np.stack([tables[key][part] for key in keys]) for part in (0, 1))
        for column, (arm, each) in enumerate(zip(start.arms, interventions, strict=True)):
            if each.perturbations:
                added = dynamics.shifted(arm, each.perturbations, self.places, grid[column])
                features[column, :, dynamics.time_basis.size :] += added - added[0]
        wanted = (grid[:, None] < times[:, :, None]).sum(2)
        return grid, self._tensor(features.transpose(1, 2, 0)), wanted

    def clamps(
        self, arms: Sequence[Arm], interventions: Sequence[Intervention]
    ) -> tuple[Clamps, Tensor]:
        activity = self.dynamics.field.activity
        kept = np.ones((len(self.places) * (activity is not None), len(arms)), np.float32)
        added = np.zeros_like(kept)
        for column, (arm, intervention) in enumerate(zip(arms, interventions, strict=True)):
            for each in (*arm.perturbations, *intervention.perturbations) if activity else ():
                assert activity is not None
                row = self.places[each.regulator]
                removed = 1 - activity.remains[row] if each.mode == "kd" else 1
                kept[row, column] = 1 - removed * self.dynamics.reach(arm, each)
                limit = activity.ceiling if each.mode == "oe" else activity.floor
                added[row, column] = limit[row] * (1 - kept[row, column])
        held = [(gene, n, x) for n, each in enumerate(interventions) for gene, x in each.held]
        genes, columns, values = self._tensor(np.array(held).reshape(-1, 3).T, torch.float64)
        return Clamps(
            self._tensor(kept), self._tensor(added), (genes.long(), columns.long())
        ), values.float()

    def _drive(self, features: Tensor, offsets: Tensor | None, clamps: Clamps) -> Drive | None:
        if (activity := self.field.activity) is None:
            return None
        landscape = self.field.landscape
        pushes = features[:0] if landscape is None else landscape.pushes(features, offsets)
        # A single cell's offsets are mostly measurement, and do not act through its regulators.
        offsets = None if offsets is None or landscape is not None else offsets[activity.genes]
        expression = self._outside(self.field.responses[activity.genes], features, offsets)
        regulators, entries = (activity.genes[:, None] == clamps.held[0]).nonzero().T
        expression[regulators, clamps.held[1][entries]] = 0
        driven = torch.addmm(activity.level[:, None], activity.responses, features)
        return Drive(expression, driven, pushes)

    @staticmethod
    def _outside(responses: Tensor, features: Tensor, offsets: Tensor | None) -> Tensor:
        return (
            responses @ features if offsets is None else torch.addmm(offsets, responses, features)
        )

    def _at_rest(self, values: Tensor, arms: Sequence[Arm]) -> Start:
        start = Start(arms, np.zeros(len(arms)), values, values)
        _, features, _ = self._plan(start, np.zeros((len(arms), 1)), [Intervention()] * len(arms))
        states = values - self.field.responses @ features[0]
        if (activity := self.field.activity) is not None:
            states = torch.cat(
                [states, activity.lagged[:, None] * saturated(values[activity.genes])]
            )
        return replace(start, states=states)

    def nearest(self, arm: Arm) -> int:
        own = self.dynamics.time_basis.own_effect

        def likeness(other: Arm) -> tuple[bool, ...]:
            same_kind = other.treatment(own)[0] == arm.treatment(own)[0]
            return other == arm, same_kind, not other.perturbations, other.schedule == arm.schedule

        return self.arms.index(max(self.arms, key=likeness))

    def _tensor(self, array: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=self.device)


def forecast_samples(
    forecaster: Forecaster,
    values: Tensor,
    arms: Sequence[Arm],
    origins: np.ndarray,
    waits: np.ndarray,
) -> Tensor:
    """Return a column for each arm, origin and wait. An origin is a column of `values`, or -1."""
    forecasts = values.new_empty(len(values), len(origins))
    numbers = {arm: number for number, arm in enumerate(dict.fromkeys(arms))}
    runs = number_rows(origins >= 0, np.array([numbers[arm] for arm in arms]), origins)
    members = rows_by(runs)
    length = max(FEWEST_COLUMNS, block_length(len(values), values.device))
    for given in (False, True):
        chosen = [
            each[np.argsort(waits[each], kind="stable")]
            for each in members
            if (origins[each[0]] >= 0) == given
        ]
        for first in range(0, len(chosen), length):
            batch = chosen[first : first + length]
            grids = [np.unique(waits[each], return_inverse=True) for each in batch]
            longest = max(len(grid) for grid, _ in grids)
            times = np.stack([np.pad(grid, (0, longest - len(grid)), "edge") for grid, _ in grids])
            own = [arms[each[0]] for each in batch]
            start = (
                forecaster.read(values[:, [origins[each[0]] for each in batch]], own)
                if given
                else forecaster.fitted(own)
            )
            path = forecaster.follow(start, times).expression
            columns = np.repeat(np.arange(len(batch)), list(map(len, batch)))
            slots = np.concatenate([slots for _, slots in grids])
            forecasts[:, np.concatenate(batch)] = path[
                torch.from_numpy(slots), :, torch.from_numpy(columns)
            ].T
    return forecasts
