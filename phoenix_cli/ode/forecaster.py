"""Solve a fit's field for a batch of starts. Fitting, validation and all commands use this."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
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
from phoenix_cli.ode.landscape import Landscape
from phoenix_cli.ode.solver import Solver
from phoenix_cli.ode.terms import saturated
from phoenix_cli.tensors.device import block_length, on_device
from phoenix_cli.tensors.operations import tanh_

DISTANT = 200.0  # a later time is taken for the steady state
SETTLED = 40.0  # at a rate of 1, which leaves the steady states where they are
FEWEST_COLUMNS = 16  # narrower rows do not fill a CPU's vector registers


@dataclass(frozen=True)
class Start:
    """A column for each forecast."""

    arms: Sequence[Arm]
    clocks: np.ndarray  # how far each is into its arm's trajectory
    states: Tensor
    given: Tensor  # x, as it is reported at time 0
    offsets: Tensor | None = None  # what x has beyond the state and the responses

    def take(self, columns: np.ndarray) -> "Start":
        picked = torch.from_numpy(columns).to(self.states.device)
        states, given = self.states.index_select(1, picked), self.given.index_select(1, picked)
        offsets = None if self.offsets is None else self.offsets.index_select(1, picked)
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
        self.field = on_device(dynamics.field, device)
        self.shrinkage = on_device(dynamics.shrinkage, device)
        self.places = {position: place for place, position in enumerate(regulators.tolist())}
        self.genes = len(self.field.rate)
        self.ranges = None if dynamics.ranges is None else self._tensor(dynamics.ranges)
        self._solved: tuple[list[Arm], Solution] | None = None  # the arms' fitted trajectories

    def like(self, dynamics: Dynamics) -> "Forecaster":
        """Return one for other dynamics of the same experiment."""
        return Forecaster(dynamics, self.arms, np.array(list(self.places)), self.device, self.slack)

    def _nearest(self, arm: Arm) -> int:
        own = self.dynamics.time_basis.own_effect

        def likeness(other: Arm) -> tuple[bool, ...]:
            same_kind = other.treatment(own)[0] == arm.treatment(own)[0]
            return other == arm, same_kind, not other.perturbations, other.schedule == arm.schedule

        return self.arms.index(max(self.arms, key=likeness))

    def fitted(self, arms: Sequence[Arm]) -> Start:
        """Start each arm at its fitted start, or else at that of the nearest fitted arm."""
        assert self.dynamics.starts is not None
        nearest = {arm: self._nearest(arm) for arm in set(arms)}
        columns = [self.dynamics.start_of_arm[nearest[arm]] for arm in arms]
        return self._at_rest(self._tensor(self.dynamics.starts[:, columns]), arms)

    def read(self, values: Tensor, arms: Sequence[Arm]) -> Start:
        """Place samples on their arms' trajectories, with their deviations less the noise."""
        if self.field.landscape is not None:
            return self._read_cells(values, arms, self.field.landscape)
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
            before = saturated(anchors[activity.genes])
            after = saturated((anchors + moved + offsets)[activity.genes])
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
        solver = solver or Solver(slack=self.slack)
        grid, features, wanted = self._plan(start.arms, start.clocks, times, interventions)
        clamps, held_values = self.clamps(start.arms, interventions)
        states, given = start.states.clone(), start.given.clone()
        states[clamps.held] = given[clamps.held] = held_values
        heights = self.genes, len(states) - self.genes, len(states) * keep_states
        path = Solution(*(states.new_empty(times.shape[1], height, count) for height in heights))

        rates, drive = self.field.state_rates, self._drive(features[0], start.offsets, clamps)
        if (wanted == 0).any():
            _record(path, wanted, 0, given, self._activities(states, drive, clamps), states)
        for step in range(1, grid.shape[1]):
            offsets = self._drifted(start.offsets, grid[:, step])
            before, drive = drive, self._drive(features[step], offsets, clamps)
            if (steady := np.isinf(grid[:, step])).any():
                production = partial(self._production, drive, drive, clamps)
                states = solver.advance(production, rates.sign(), states, SETTLED * steady)
            else:
                production = partial(self._production, before, drive, clamps)
                durations = grid[:, step] - grid[:, step - 1]
                states = solver.advance(production, rates, states, durations)
            if (wanted == step).any():
                expression = _outside(self.field.responses, features[step], offsets)
                expression[clamps.held] = 0
                expression += states[: self.genes]
                activities = self._activities(states, drive, clamps)
                _record(path, wanted, step, expression, activities, states)
        if self.ranges is not None:
            _bound(path.expression, given, self.ranges)
        return path

    def clamps(
        self, arms: Sequence[Arm], interventions: Sequence[Intervention]
    ) -> tuple[Clamps, Tensor]:
        """Return them for these columns, and the x of the held genes."""
        activity = self.dynamics.field.activity
        kept = np.ones((0 if activity is None else len(self.places), len(arms)), np.float32)
        added = np.zeros_like(kept)
        for column, (arm, intervention) in enumerate(zip(arms, interventions, strict=True)):
            if activity is None:
                continue
            for each in (*arm.perturbations, *intervention.perturbations):
                row = self.places[each.regulator]
                removed = 1 - activity.remains[row] if each.mode == "kd" else 1
                kept[row, column] = 1 - removed * self.dynamics.reach(arm, each)
                limit = activity.ceiling if each.mode == "oe" else activity.floor
                added[row, column] = limit[row] * (1 - kept[row, column])
        held = [(gene, n, x) for n, each in enumerate(interventions) for gene, x in each.held]
        genes, columns, values = self._tensor(np.array(held).reshape(-1, 3).T, torch.float64)
        clamps = Clamps(self._tensor(kept), self._tensor(added), (genes.long(), columns.long()))
        return clamps, values.float()

    def _at_rest(self, values: Tensor, arms: Sequence[Arm]) -> Start:
        clocks = np.zeros(len(arms))
        states = values - self._responses(arms, clocks)
        if (activity := self.field.activity) is not None:
            proteins = activity.lagged[:, None] * saturated(values[activity.genes])
            states = torch.cat([states, proteins])
        return Start(arms, clocks, states, values)

    def _read_cells(self, values: Tensor, arms: Sequence[Arm], landscape: Landscape) -> Start:
        states, deviations, ages = landscape.read(values)
        clocks = ages.double().cpu().numpy().round(1)
        own = deviations - self._responses(arms, clocks)
        offsets = landscape.metacells.lasting[:, None] * own
        proteins = states.new_zeros(len(self.places), len(arms))  # no activity of cells lags
        return Start(arms, clocks, torch.cat([states, proteins]), values, offsets)

    def _responses(self, arms: Sequence[Arm], clocks: np.ndarray) -> Tensor:
        """Return the genes' fitted responses, this far into each arm."""
        count = len(arms)
        _, features, _ = self._plan(arms, clocks, np.zeros((count, 1)), [Intervention()] * count)
        return self.field.responses @ features[0]

    def _anchors(self, values: Tensor, arms: Sequence[Arm]) -> tuple[Tensor, Tensor, np.ndarray]:
        """Return the expression, state and time of the nearest point on each arm's trajectory."""
        assert self.shrinkage is not None
        distinct, knots = list(dict.fromkeys(arms)), np.array(self.dynamics.time_basis.knots)
        if self._solved is None or not set(distinct) <= set(self._solved[0]):
            self._solved = distinct, self.follow(self.fitted(distinct), knots, keep_states=True)
        distinct, (expression, _, states) = self._solved
        arm = torch.tensor([distinct.index(each) for each in arms], device=self.device)
        place, usual = torch.zeros_like(arm), self.shrinkage.usual[:, None]
        for number in range(len(distinct)):
            centre = expression[0, :, number, None]
            points = (expression[:, :, number].T - centre) / usual
            samples = (values[:, arm == number] - centre) / usual
            distances = torch.cdist(samples.T, points.T).square()
            distances[:, 0] *= LATER_START
            place[arm == number] = distances.argmin(1)
        clocks = knots[place.cpu().numpy()]
        return expression[place, :, arm].T, states[place, :, arm].T.contiguous(), clocks

    def _plan(
        self,
        arms: Sequence[Arm],
        clocks: np.ndarray,
        times: np.ndarray,
        interventions: Sequence[Intervention],
    ) -> tuple[np.ndarray, Tensor, np.ndarray]:
        """Return each column's grid of times, the features there, and each wanted time's step.

        A grid holds the wanted times and every bend of the features, and any steady state last.
        """
        dynamics, grids, tables = self.dynamics, {}, {}
        shift_breaks = dynamics.shift_breaks * any(each.perturbations for each in interventions)
        keys = list(zip(arms, clocks, [row.tobytes() for row in times], strict=True))
        rows = dict(zip(keys, times, strict=True))  # columns that are alike share one plan
        for key, row in rows.items():
            arm, clock, _ = key
            breaks = np.append(dynamics.breaks(arm) - clock, shift_breaks)
            finite = np.append(row[np.isfinite(row)], 0)
            # A bend within rounding of a wanted time would cost a step of its own.
            apart = np.abs(breaks[:, None] - finite).min(1) > 1e-3
            grids[key] = np.union1d(finite, breaks[apart & (breaks > 0) & (breaks < row.max())])
        length = max(map(len, grids.values())) + np.isinf(times).any()
        for key, row in rows.items():
            arm, clock, _ = key
            points = np.pad(grids[key], (0, length - len(grids[key])), "edge")
            if np.isinf(row).any():
                points[-1] = np.inf
            since = points + clock
            own = dynamics.shifted(arm, arm.perturbations, self.places, since)
            tables[key] = points, np.hstack([dynamics.time_basis.features(arm, since), own])
        grid, features = (np.stack([tables[key][part] for key in keys]) for part in (0, 1))
        for column, (arm, each) in enumerate(zip(arms, interventions, strict=True)):
            if each.perturbations:
                added = dynamics.shifted(arm, each.perturbations, self.places, grid[column])
                features[column, :, dynamics.time_basis.size :] += added - added[0]
        wanted = (grid[:, None] < times[:, :, None]).sum(2)
        return grid, self._tensor(features.transpose(1, 2, 0)), wanted

    def _drifted(self, offsets: Tensor | None, times: np.ndarray) -> Tensor | None:
        """Return what is left of a start's offsets at these times."""
        if offsets is None or self.shrinkage is None or not self.shrinkage.drift:
            return offsets
        return offsets * self._tensor(np.exp(-self.shrinkage.drift * times))

    def _drive(self, features: Tensor, offsets: Tensor | None, clamps: Clamps) -> Drive | None:
        if (activity := self.field.activity) is None:
            return None
        landscape = self.field.landscape
        pushes = features[:0] if landscape is None else landscape.pushes(features, offsets)
        # A single cell's offsets are mostly measurement, and do not act through its regulators.
        offsets = None if offsets is None or landscape is not None else offsets[activity.genes]
        expression = _outside(self.field.responses[activity.genes], features, offsets)
        regulators, entries = (activity.genes[:, None] == clamps.held[0]).nonzero().T
        expression[regulators, clamps.held[1][entries]] = 0
        driven = torch.addmm(activity.level[:, None], activity.responses, features)
        return Drive(expression, driven, pushes)

    def _production(
        self, first: Drive | None, last: Drive | None, clamps: Clamps, states: Tensor, share: float
    ) -> Tensor:
        """Within a step of the grid, the drive changes in a straight line."""
        drive = None
        if first is not None and last is not None:
            drive = Drive(*(a.lerp(b, share) for a, b in zip(first, last, strict=True)))
        return self.field.production(states, drive, clamps)

    def _activities(self, states: Tensor, drive: Drive | None, clamps: Clamps) -> Tensor:
        return states[:0] if drive is None else self.field.activities(states, drive, clamps)[0]

    def _tensor(self, array: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=self.device)


def _outside(responses: Tensor, features: Tensor, offsets: Tensor | None) -> Tensor:
    """Return x - y, the part of the expression that regulation does not explain."""
    return responses @ features if offsets is None else torch.addmm(offsets, responses, features)


def _record(path: Solution, wanted: np.ndarray, step: int, *parts: Tensor) -> None:
    """Copy this step's parts, rows x columns, to the times of the path that want it."""
    device = path.expression.device
    columns, slots = (torch.from_numpy(each).to(device) for each in np.nonzero(wanted == step))
    all_at_once = len(columns) == len(wanted) and (wanted == wanted[0]).all()
    for whole, part in zip(path, parts, strict=True):
        part = part[: whole.shape[1]]  # no rows, if the states are not kept
        if all_at_once:
            whole[slots[0]] = part
        else:
            whole[slots, :, columns] = part.T[columns]


def _bound(expression: Tensor, given: Tensor, ranges: Tensor) -> None:
    """Edges are straight lines beyond the data, whereas a real gene saturates."""
    least, lowest, highest = ranges[:, :, None]
    within = expression.clamp(given.minimum(lowest), given.maximum(highest))
    tanh_(expression.sub_(within).div_(OVERSHOOT * UNIT)).mul_(OVERSHOOT * UNIT).add_(within)
    expression.clamp_(min=given.minimum(least))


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
    by_wait = [each[np.argsort(waits[each], kind="stable")] for each in rows_by(runs)]
    length = max(FEWEST_COLUMNS, block_length(len(values), values.device))
    for given in (False, True):
        chosen = [each for each in by_wait if (origins[each[0]] >= 0) == given]
        for first in range(0, len(chosen), length):
            batch = chosen[first : first + length]
            grids = [np.unique(waits[each], return_inverse=True) for each in batch]
            longest = max(len(grid) for grid, _ in grids)
            times = np.stack([np.pad(grid, (0, longest - len(grid)), "edge") for grid, _ in grids])
            own = [arms[each[0]] for each in batch]
            if given:
                start = forecaster.read(values[:, [origins[each[0]] for each in batch]], own)
            else:
                start = forecaster.fitted(own)
            path = forecaster.follow(start, times).expression
            columns = torch.from_numpy(np.repeat(np.arange(len(batch)), list(map(len, batch))))
            slots = torch.from_numpy(np.concatenate([slots for _, slots in grids]))
            forecasts[:, np.concatenate(batch)] = path[slots, :, columns].T
    return forecasts
