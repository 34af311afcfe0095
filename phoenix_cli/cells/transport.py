"""Each metacell's velocity: by unbalanced optimal transport between times, or as it was measured.

    plan = argmin <plan, length^2> - BLUR * entropy + GROWTH_COST * KL(plan's rows | earlier cells)

The transport is unbalanced since groups of cells grow at different rates. A pseudotime is not
coupled, or cells at the end of a short branch would be sent on to a long one. Cells travel on
shortest paths from metacell to metacell, so they pass through the states between.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from scipy.sparse.csgraph import csgraph_from_dense, shortest_path
from torch import Tensor

from phoenix_cli.cells.libraries import CellSample
from phoenix_cli.cells.metacells import Atlas
from phoenix_cli.expression.sparse_cells import count_slopes

# Both relative to the mean squared length of the paths between two times' cells.
BLUR, GROWTH_COST = 0.02, 5.0
SINKHORN_ROUNDS = 200
LIFETIMES = (
    6.0  # in the course. With more, the field's small errors swamp the slow cells' velocities
)
LEAST_SLOPE = 0.1
FEWEST_MEASURED = 3  # cells of a metacell with a velocity for a gene
DRAWN_CELLS = 1000


class Paths:
    """The shortest ways between metacells. Long hops cost more, so ways follow the cells."""

    def __init__(self, places: np.ndarray) -> None:
        self.places, goals = places, np.arange(len(places))
        self.hops = np.linalg.norm(places[:, None] - places, axis=2).astype(np.float64)
        costs = csgraph_from_dense(self.hops**2, null_value=np.inf)
        before = shortest_path(costs, return_predecessors=True)[1].T
        # Ways are the same in both directions, so the first step is the last one of the way back.
        self.onward = np.where(before < 0, goals, before)
        self.lengths, here = np.zeros_like(self.hops), goals[:, None]
        while (here != goals).any():
            onward = self.onward[here, goals]
            self.lengths, here = self.lengths + self.hops[here, onward], onward

    def generator(self, moved: np.ndarray, waits: np.ndarray) -> np.ndarray:
        """Return the matrix that turns metacells' states into their velocities.

        `moved` is the mass that goes from each metacell to each, and `waits` that times its time.
        """
        count = len(moved)
        here, goal = np.indices((count, count)).reshape(2, -1)
        flux, stays = np.zeros((count, count)), waits.diagonal().copy()
        mass, slowness = moved.ravel(), (waits / np.maximum(self.lengths, 1e-9)).ravel()
        while (going := here != goal).any():
            here, goal, mass, slowness = (each[going] for each in (here, goal, mass, slowness))
            onward = self.onward[here, goal]
            np.add.at(flux, (here, onward), mass)
            for end in (here, onward):
                stays += np.bincount(end, slowness * self.hops[here, onward] / 2, count)
            here = onward
        net = (flux - flux.T) / 2
        return (net - np.diag(net.sum(1))).T / (stays + 0.02 * stays.mean())

    def ages(self, velocities: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return how long cells take to reach each metacell, by least squares over short hops."""
        here, there = np.nonzero((self.onward == np.arange(len(sizes))) & (self.hops > 0))
        between = (velocities[here] + velocities[there]) / 2
        squares = np.square(between).sum(1)
        usual = np.average(np.square(velocities).sum(1), weights=sizes) + 1e-12
        steps = ((self.places[there] - self.places[here]) * between).sum(1) / (squares + usual / 4)
        differences = np.eye(len(sizes))[there] - np.eye(len(sizes))[here]
        ages = np.linalg.lstsq(differences, steps, rcond=None)[0]
        return ages - ages.min()

    def way(self, start: int, goal: int) -> list[int]:
        passed = [start]
        while passed[-1] != goal:
            passed.append(int(self.onward[passed[-1], goal]))
        return passed


@dataclass(frozen=True)
class Flow:
    velocities: Tensor  # genes x metacells, in x per unit of model time
    ages: Tensor  # per metacell
    span: float
    paths: Paths

    @property
    def rate(self) -> float:
        """Snapshots cannot show each gene's own rate, so all genes share this one."""
        return LIFETIMES / self.span


def estimate_flow(sample: CellSample, atlas: Atlas) -> Flow:
    paths, measured = Paths(atlas.places.T.cpu().numpy()), _measured(sample, atlas)
    if not sample.libraries.timed:
        assert measured is not None
        velocities = measured.nan_to_num()
        ages = paths.ages(
            (atlas.projection @ velocities).T.cpu().numpy(), atlas.sizes.cpu().numpy()
        )
        return Flow(velocities, sample.tensor(ages), float(ages.max()), paths)
    # A metacell's mean time lies nearer the middle than its cells' own, which this undoes.
    ages = atlas.metacells.ages
    slope, level = np.polyfit(sample.times, (ages @ atlas.shares).cpu().numpy(), 1).tolist()
    ages = (ages - level) / max(slope, LEAST_SLOPE)
    ordered = sample.dataset.preparation.pseudotime
    moves = _from_root(sample, atlas, ages) if ordered else _couple(sample, atlas, paths)
    velocities = atlas.metacells.states @ sample.tensor(paths.generator(*moves))
    if measured is not None:
        # Measured velocities have no unit of time of their own, so the times give them one.
        known = ~measured.isnan() * atlas.sizes
        measured = measured.nan_to_num()
        if (measured * velocities * known).sum() > 0:
            scale = (velocities.square() * known).sum() / (measured.square() * known).sum()
            velocities = velocities.lerp(measured * scale.sqrt(), 0.8 * (known > 0))
    return Flow(velocities, ages, float(sample.times.max()), paths)


def earliest_cells(sample: CellSample, arm: int) -> np.ndarray:
    """Return the cells that an arm starts from: its own, else its condition's, else any."""
    grouping = sample.libraries.grouping
    first = sample.times == sample.times.min()
    conditions = np.array([each.condition for each in grouping.arms])
    alike = (conditions[sample.arm] == conditions[arm]) | grouping.shared[sample.library]
    plain = ~grouping.perturbed[sample.library]
    choices = (sample.arm == arm, alike & plain, plain, alike, first)
    return np.flatnonzero(next(first & each for each in choices if (first & each).any()))


def _from_root(sample: CellSample, atlas: Atlas, ages: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Every cell came from the earliest ones, and took its own pseudotime to get there."""
    roots = atlas.shares[:, sample.times == sample.times.min()].mean(1)
    waits = (ages - ages[:, None]).cpu().numpy().astype(np.float64)
    moved = torch.outer(roots, atlas.shares.mean(1)).cpu().numpy() * (waits > 0)
    return moved, moved * waits


def _couple(sample: CellSample, atlas: Atlas, paths: Paths) -> tuple[np.ndarray, np.ndarray]:
    shares = atlas.shares.cpu().numpy()
    moved, waits = np.zeros((2, len(shares), len(shares)))
    conditions = np.array([arm.condition for arm in sample.libraries.grouping.arms])[sample.arm]
    for condition in np.unique(conditions):
        own = conditions == condition
        steps = {
            time: np.flatnonzero(own & (sample.times == time)) for time in set(sample.times[own])
        }
        steps.setdefault(sample.times.min(), earliest_cells(sample, sample.arm[own][0]))
        for before, after in pairwise(sorted(steps)):
            ends = (shares[:, steps[time]].mean(1) for time in (before, after))
            plan = own.mean() * _unbalanced_plan(*ends, costs=paths.lengths**2)
            moved, waits = moved + plan, waits + plan * (after - before)
    return moved, waits


def _unbalanced_plan(before: np.ndarray, after: np.ndarray, *, costs: np.ndarray) -> np.ndarray:
    """Sinkhorn's iteration, with a penalty on the growth of the earlier cells."""
    kernel = np.exp(-np.minimum(costs / (BLUR * (before @ costs @ after) + 1e-12), 300))
    onto, power = np.ones(len(after)), GROWTH_COST / (GROWTH_COST + BLUR)
    for _ in range(SINKHORN_ROUNDS):
        out_of = (kernel @ (after * onto)) ** -power
        onto = 1 / ((before * out_of) @ kernel)
    return (before * out_of)[:, None] * kernel * (after * onto)


def _measured(sample: CellSample, atlas: Atlas) -> Tensor | None:
    """Return the metacells' mean velocities in x per unit of model time, NaN where unknown."""
    if sample.cells.velocities is None:
        return None
    given = sample.tensor(sample.cells.velocities[:, sample.rows])
    known = (~given.isnan()).float() @ atlas.shares.T
    means = given.nan_to_num() @ atlas.shares.T / known
    states = atlas.metacells.states.cpu().numpy()
    slopes = sample.tensor(count_slopes(states, sample.dataset.scaling, sample.cells.transform))
    return torch.where(known >= FEWEST_MEASURED, means / slopes, torch.nan)


def populations_of(
    sample: CellSample, atlas: Atlas, flow: Flow, generator: np.random.Generator, arm: int
) -> list[np.ndarray]:
    """Return them for each time: those that were sampled then, or else none.

    Along a pseudotime each branch has its share of the cells throughout, and stays at its tip.
    """
    own, first, later = sample.arm == arm, earliest_cells(sample, arm), np.unique(sample.times)[1:]
    if not sample.dataset.preparation.pseudotime:
        return [first, *(np.flatnonzero(own & (sample.times == time)) for time in later)]
    shares, ages = atlas.shares.cpu().numpy(), flow.ages.cpu().numpy()
    root, sizes = int(shares[:, first].sum(1).argmax()), shares[:, own].sum(1, dtype=np.float64)
    branches, populations = _branches(flow, root, sizes), [first]
    for time in later:
        occupied = np.zeros(len(sizes))
        for way, share in branches:
            occupied[way[np.abs(ages[way] - time).argmin()]] += share
        odds = (occupied / sizes) @ shares[:, own]
        populations.append(generator.choice(np.flatnonzero(own), DRAWN_CELLS, p=odds / odds.sum()))
    return populations


def _branches(flow: Flow, root: int, sizes: np.ndarray) -> list[tuple[list[int], float]]:
    """Return the way to each tip, and its share: at a fork, as the cells beyond it divide."""
    ways = [flow.paths.way(goal, root)[::-1] for goal in range(len(sizes))]
    beyond = np.zeros(len(sizes))
    for way, size in zip(ways, sizes, strict=True):
        beyond[way] += size
    passed = {metacell for way in ways for metacell in way[:-1]}
    return [
        (way, float(np.prod(beyond[way[1:]] / (beyond - sizes + 1e-12)[way[:-1]])))
        for way in ways
        if way[-1] not in passed
    ]
