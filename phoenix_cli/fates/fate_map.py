"""Fate probabilities: where the earliest of some cells end up, and which groups they pass.

    share_g = sum over followed cells c of softmax(growth_c) * P(group g | c's end)

Without a field to follow, the shares are counted. The paths that lead to them are a `Current`.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import compress

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from phoenix_cli.arms.of_samples import arms_of_cells
from phoenix_cli.dataset.alignment import AnnotatedCells
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.experiment.table import Perturbation
from phoenix_cli.fates.currents import LINKS, Current, neighbour_graph
from phoenix_cli.fates.given_cells import Chart, group_codes, sampling_times, some_cells, states_on
from phoenix_cli.model import Model
from phoenix_cli.ode.forecaster import Forecaster, Intervention
from phoenix_cli.ode.solver import EqualSteps
from phoenix_cli.perturbation.origins import batch_width, forecasters
from phoenix_cli.progress import Progress, no_progress
from phoenix_cli.tensors.device import on_device
from phoenix_cli.wording import examples

logger = logging.getLogger(__name__)

STARTS = 256  # shared among the fits
GROWTH_STEPS = 3
LEAST_CELLS = 0.5  # of the given ones, for a metacell to stand for their groups
REFERENCE_CELLS, EARLIEST_SHARE = 6000, 0.1
TRACE = 1e-4  # the share of a group in which no cell ends, so that it has paths too
FEWEST_ENDS = 20  # cells of an arm, for its shares to be counted
LARGE_GROUP, FEW_OF_ITS_SIZE = 0.05, 0.2  # of the cells; and of that, the share that reach it
TERMINAL_NEEDS_GROUPS = "--terminal names groups of cells. Give their column with --groups."


class _Follower:
    """Follows cells through one fit's field, to see in which groups they end.

    A forecast cell belongs to the groups of the given cells in its nearest metacells.
    """

    def __init__(self, fates: "FateMap", fit: Forecaster, starts: Tensor) -> None:
        assert fit.field.landscape is not None
        self.fit, self.landscape = fit, fit.field.landscape
        self.start = fit.read(starts, [fates.question.arm] * starts.shape[1])
        self.duration = fates.duration / fates.model.scaling.time_unit
        metacells, projection = self.landscape.metacells, self.landscape.projection
        counts = metacells.memberships(projection @ fates.values) @ starts.new_tensor(fates.members)
        used = counts.sum(1) >= min(LEAST_CELLS, counts.sum(1).max())
        self.groups = counts[used] / counts[used].sum(1, keepdim=True)
        self.places = (projection @ metacells.states)[:, used].T

    def shares(self, interventions: Sequence[Intervention]) -> Tensor:
        """Return interventions x groups, after growth."""
        count, landscape, duration = len(self.start.arms), self.landscape, self.duration
        steady = not np.isfinite(duration)
        times = np.array([duration]) if steady else np.linspace(0, duration, GROWTH_STEPS + 1)[1:]
        path = self.fit.follow(
            self.start.take(np.tile(np.arange(count), len(interventions))),
            times,
            [each for each in interventions for _ in range(count)],
            keep_states=True,
            solver=EqualSteps(),
        )
        places = landscape.projection @ path.states[:, : self.fit.genes]
        regions = map(landscape.regions, places, path.activities)
        growth = torch.stack([landscape.growth @ each for each in regions])
        grown = (growth.sum(0) - growth[-1] / 2) * (0 if steady else duration / GROWTH_STEPS)
        nearness = self.places @ places[-1] - self.places.square().sum(1, keepdim=True) / 2
        groups = (nearness.softmax(0).T @ self.groups).unflatten(0, (-1, count))
        return (grown.view(-1, 1, count).softmax(2) @ groups)[:, 0]


@dataclass(frozen=True)
class FateQuestion:
    column: str
    arm: Arm
    terminal: Sequence[str] = ()  # the only groups in which cells may end
    duration: float | None = None  # in the user's unit; by default, to the last fitted time
    arms: Sequence[Arm] = ()  # each given cell's, where known


def has_direction(model: Model, cells: AnnotatedCells) -> bool:
    landscape = model.dynamics.field.landscape
    return landscape is not None or sampling_times(model, cells.obs) is not None


class FateMap:
    """With sampling times, the field carries the earliest cells to their groups.

    An order holds no rates, so there each group gets the share of the cells that it has.
    """

    def __init__(
        self,
        model: Model,
        cells: AnnotatedCells,
        question: FateQuestion,
        device: torch.device,
        chart: Chart | None = None,
    ) -> None:
        if not has_direction(model, cells):
            raise InputError(
                "Fates need a model that followed single cells, or cells with the times of the "
                "fit. Fit them with their times, --order-from or --velocity-layer, and no --bins."
            )
        self.model, self.cells, self.question, self.device = model, cells, question, device
        self.codes, self.groups = group_codes(cells.obs, question.column)
        self.may_end = _marks(self.groups, question.terminal)
        self.times = sampling_times(model, cells.obs)
        self.rows = _reference(cells, self.codes)
        self.values = states_on(model, cells, self.rows, device)
        self.members = np.eye(len(self.groups))[self.codes[self.rows]]
        self.chart = chart or Chart(model, cells, device)
        self.earliest, elapsed = self._earliest()
        self.duration = max(model.time_span - elapsed, 0)
        if question.duration is not None:
            self.duration = question.duration
        self.followers = self._followers()
        self.shares = self._shares()

    def ending(self, shares: np.ndarray) -> np.ndarray:
        """Scale shares to 1 over the groups in which cells may end."""
        shares = (shares + 1e-9) * self.may_end
        return shares / shares.sum(-1, keepdims=True)

    def followed(
        self, interventions: Sequence[Intervention], progress: Progress = no_progress
    ) -> np.ndarray:
        """Return the shares in which the fields leave the cells: fits x interventions x groups."""
        found, fits, count = [], len(self.followers), len(interventions)
        for number, follower in enumerate(self.followers):
            length = max(1, batch_width(follower.fit) // len(follower.start.arms))
            for first in range(0, count, length):
                batch = interventions[first : first + length]
                found.append(follower.shares(batch).cpu().numpy())
                progress("Following cells", number * count + first + len(batch), fits * count)
        return self.ending(np.vstack(found, dtype=float).reshape(fits, count, -1))

    def counted(self, perturbations: Sequence[Perturbation] = ()) -> np.ndarray | None:
        """Return the shares among the given cells of the arm with these, if there are enough."""
        arm = self.question.arm
        arm = replace(arm, perturbations=tuple(sorted({*arm.perturbations, *perturbations})))
        sizes = self._ends_by_arm.get(arm)
        return None if sizes is None or sizes.sum() < FEWEST_ENDS else self.ending(sizes)

    @cached_property
    def visits(self) -> np.ndarray:
        """Groups x groups: the probability that a cell which ends in one has been in the other."""
        return (self.members / self.members.sum(0)).T @ self._current.visits(self.members)

    def probabilities(self, components: np.ndarray) -> np.ndarray:
        """Return cells x the groups that cells may end in. `components` are on the `chart`."""
        count = min(LINKS // 2, len(self.rows))
        near = cKDTree(self._points).query(components, range(1, count + 1))[1]
        fates = self._current.fates(self.members).astype(np.float32)
        return self.ending(reduce(np.add, (fates[each] for each in near.T)))[:, self.may_end]

    @cached_property
    def _points(self) -> np.ndarray:
        return self.chart.components(self.values).cpu().numpy()

    @cached_property
    def _current(self) -> Current:
        ends = self.members @ ((self.shares + TRACE) / self.members.sum(0))
        return Current(neighbour_graph(self._points), 1.0 * self.earliest, ends)

    @cached_property
    def _ends(self) -> np.ndarray:
        """The labelled cells of the time nearest to the end, or all of them."""
        if self.times is None:
            return self.codes >= 0
        waits = np.where(self.codes >= 0, self.times - np.nanmin(self.times), np.nan)
        gaps = np.abs(waits - min(self.duration, np.nanmax(waits)))
        return gaps == np.nanmin(gaps)

    @cached_property
    def _ends_by_arm(self) -> dict[Arm, np.ndarray]:
        sizes: dict[Arm, np.ndarray] = {}
        for arm, code in compress(zip(self.question.arms, self.codes, strict=False), self._ends):
            sizes.setdefault(arm, np.zeros(len(self.groups)))[code] += 1
        return sizes

    def _shares(self) -> np.ndarray:
        if self.followers:
            return self.followed([Intervention()])[:, 0].mean(0)
        every = self.ending(np.bincount(self.codes[self._ends], minlength=len(self.groups)))
        return every if (own := self.counted()) is None else own

    def _followers(self) -> list[_Follower]:
        """One for each fit, with its part of the earliest cells, unless shares are counted."""
        model, question = self.model, self.question
        ordered = model.preparation.pseudotime or not len(model.preparation.times)
        if model.dynamics.field.landscape is None or (ordered and question.duration is None):
            return []
        first = self.rows[self.earliest][: 2 * STARTS]
        if self.times is not None:  # the first cells need no label
            first = some_cells(self.cells, 2 * STARTS, self.times == np.nanmin(self.times))
        fits = forecasters(model, self.device)
        starts = states_on(model, self.cells, first, self.device)
        each = max(STARTS // len(fits), STARTS // 4)
        parts = np.arange(len(fits) * each).reshape(-1, each) % len(first)
        return [
            _Follower(self, fit, starts[:, np.unique(part)])
            for fit, part in zip(fits, parts, strict=True)
        ]

    def _earliest(self) -> tuple[np.ndarray, float]:
        """Return a mask on `rows`, and how long after the fit's first time the earliest cells are.

        Without times, they are the cells that the model takes for the youngest.
        """
        model = self.model
        if self.times is not None:
            times = np.nan_to_num(self.times[self.rows], nan=np.inf)
            return times == times.min(), float(np.nanmin(self.times) - model.preparation.first_time)
        landscape = on_device(model.dynamics.field.landscape, self.device)
        assert landscape is not None
        ages = landscape.read(self.values)[2].cpu().numpy()
        young = ages <= np.quantile(ages, EARLIEST_SHARE)
        return young, float(ages[young].mean() * model.scaling.time_unit)


def _reference(cells: AnnotatedCells, codes: np.ndarray) -> np.ndarray:
    """Draw labelled cells, with some of every group, however rare."""
    drawn = some_cells(cells, len(codes), codes >= 0)
    kept = np.arange(len(drawn)) < REFERENCE_CELLS
    for code in np.unique(codes[drawn]):
        kept[np.flatnonzero(codes[drawn] == code)[:LINKS]] = True
    return drawn[kept]


def _marks(groups: list[str], wanted: Sequence[str]) -> np.ndarray:
    """Mark the wanted groups, in any letter case, or else all."""
    keys, wanted = [name.casefold() for name in groups], [name.strip() for name in wanted]
    if unknown := [name for name in wanted if name.casefold() not in keys]:
        raise InputError(
            f"No cell is in the group {examples(unknown)}, which --terminal names. "
            f"Choose from {examples(groups, 20)}."
        )
    return np.isin(keys, [name.casefold() for name in wanted]) | (not wanted)


def map_fates(
    model: Model,
    cells: AnnotatedCells,
    column: str,
    arm: Arm,
    terminal: str | Sequence[str] | None,
    duration: float | None,
    device: torch.device,
    chart: Chart | None = None,
) -> FateMap:
    """Say where the cells end, and which large groups they hardly reach."""
    try:
        arms = arms_of_cells(model, cells.obs, None, None)
    except InputError:  # then they are all taken to be of this arm
        arms = []
    names = terminal.split(",") if isinstance(terminal, str) else terminal or ()
    fates = FateMap(model, cells, FateQuestion(column, arm, names, duration, arms), device, chart)
    groups = np.array(fates.groups)
    ends = [f"{g} {x:.0%}" for g, x in zip(groups, fates.shares, strict=True) if x >= 0.005]
    how = "Counting the given cells"
    if fates.followers:
        unit = model.preparation.time_unit or "units of time"
        how = f"Following the earliest cells for {fates.duration:.3g} {unit}"
    hint = "" if names else " --terminal names the only groups in which cells may end."
    logger.info("%s, the unperturbed end as %s.%s", how, ", ".join(ends), hint)
    sizes = fates.members.mean(0)
    missed = (sizes > LARGE_GROUP) & (fates.shares @ fates.visits < FEW_OF_ITS_SIZE * sizes)
    if missed.any():
        logger.warning(
            "Hardly any cells reach or pass %s, though many of the given cells are there. Check "
            "the root, the arm and --terminal; the changes for such a group mean little.",
            examples(groups[missed], 8),
        )
    return fates
