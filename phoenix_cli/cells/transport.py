"""Each metacell's velocity: by unbalanced optimal transport between times, or as it was measured.

    plan = argmin <plan, length^2> + BLUR * KL(plan | earlier x later cells)
                                   + GROWTH_COST * KL(plan's rows | earlier cells)
    where the plan's columns sum to the later cells

The transport is unbalanced since groups of cells grow at different rates. A pseudotime is not
coupled, or cells at the end of a short branch would be sent on to a long one. Cells travel on
shortest paths from metacell to metacell, so they pass through the states between.
"""

from itertools import pairwise

import numpy as np
import torch
from scipy.sparse.csgraph import csgraph_from_dense, shortest_path
from torch import Tensor

from phoenix_cli.cells.metacells import Atlas
from phoenix_cli.errors import InputError

# Both relative to the mean squared length of the paths between two times' cells.
BLUR, GROWTH_COST = 0.02, 5.0
SINKHORN_ROUNDS = 200
# Of an mRNA in the time span. With more, the field's small errors swamp slow cells' velocities.
LIFETIMES = 6.0
LEAST_SLOPE = 0.1  # of the metacells' ages on their cells' times
FEWEST_MEASURED = 3  # cells of a metacell with a velocity for a gene
DRAWN_CELLS = 1000  # for each time of a pseudotime
EARLIEST_SHARE = 0.1  # of cells without times, that a fitted start is the mean of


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

    def branches(self, root: int, sizes: np.ndarray) -> list[tuple[list[int], float]]:
        """Return the way to each tip, and its share: at a fork, as the cells beyond it divide."""
        ways = [[metacell] for metacell in range(len(sizes))]
        beyond = np.zeros(len(sizes))
        for way, size in zip(ways, sizes, strict=True):
            while way[0] != root:
                way.insert(0, int(self.onward[way[0], root]))
            beyond[way] += size
        passed = {metacell for way in ways for metacell in way[:-1]}
        return [
            (way, float(np.prod(beyond[way[1:]] / (beyond - sizes + 1e-12)[way[:-1]])))
            for way in ways
            if way[-1] not in passed
        ]


class Flow:
    """`velocities` are genes x metacells, in x per unit of model time. `ages` are per metacell."""

    def __init__(self, atlas: Atlas) -> None:
        self.atlas, sample, measured = atlas, atlas.sample, _measured(atlas)
        self.paths = Paths(atlas.places.T.cpu().numpy())
        if sample.libraries.timed:
            # A metacell's mean time lies nearer the middle than its cells' own, which this undoes.
            by_cell = (atlas.metacells.ages @ atlas.shares).cpu().numpy()
            slope, level = np.polyfit(sample.times, by_cell, 1).tolist()
            self.ages = (atlas.metacells.ages - level) / max(slope, LEAST_SLOPE)
            self.velocities, self.span = self._transported(measured), float(sample.times.max())
        else:
            assert measured is not None
            self.velocities = measured.nan_to_num()
            on_axes = (atlas.projection @ self.velocities).T.cpu().numpy()
            ages = self.paths.ages(on_axes, atlas.sizes.cpu().numpy())
            self.ages, self.span = sample.tensor(ages), float(ages.max())
            if not self.span > 0:
                raise InputError(
                    "The velocities are 0 or missing in nearly all cells, so they cannot order "
                    "them. Check --velocity-layer, or give the cells' times or a pseudotime."
                )
        # Snapshots cannot show each gene's own rate, so all genes share this one.
        self.rate = LIFETIMES / self.span

    def _transported(self, measured: Tensor | None) -> Tensor:
        atlas, ordered = self.atlas, self.atlas.sample.dataset.preparation.pseudotime
        moves = _from_root(atlas, self.ages) if ordered else _couple(atlas, self.paths)
        velocities = atlas.states @ atlas.sample.tensor(self.paths.generator(*moves))
        if measured is not None:
            # Measured velocities have no unit of time of their own, so the times give them one.
            known = ~measured.isnan() * atlas.sizes
            measured = measured.nan_to_num()
            if (measured * velocities * known).sum() > 0:
                scale = (velocities.square() * known).sum() / (measured.square() * known).sum()
                return velocities.lerp(measured * scale.sqrt(), 0.8 * (known > 0))
        return velocities

    def starts(self) -> Tensor:
        """Return genes x arms: the mean state of each arm's earliest cells."""
        atlas, sample = self.atlas, self.atlas.sample
        ages, starts = self.ages @ atlas.shares, []
        for arm in range(len(sample.libraries.grouping.arms)):
            cells = torch.from_numpy(sample.earliest(arm)).to(sample.device)
            if not sample.libraries.timed:
                cells = cells[ages[cells] <= ages[cells].quantile(EARLIEST_SHARE)]
            starts.append(atlas.states @ atlas.shares[:, cells].mean(1))
        return torch.stack(starts, 1)

    def populations(self, arm: int) -> list[np.ndarray]:
        """Return the arm's cells at each time: those that were sampled then, if any.

        Along a pseudotime each branch has its share of the cells throughout, and stays at its tip.
        """
        sample = self.atlas.sample
        own, first, later = sample.arm == arm, sample.earliest(arm), np.unique(sample.times)[1:]
        if not sample.dataset.preparation.pseudotime:
            return [first, *(np.flatnonzero(own & (sample.times == time)) for time in later)]
        shares, ages = self.atlas.shares.cpu().numpy(), self.ages.cpu().numpy()
        root, sizes = int(shares[:, first].sum(1).argmax()), shares[:, own].sum(1, dtype=np.float64)
        branches, cells = self.paths.branches(root, sizes), np.flatnonzero(own)
        populations = [first]
        for time in later:
            occupied = np.zeros(len(sizes))
            for way, share in branches:
                occupied[way[np.abs(ages[way] - time).argmin()]] += share
            odds = (occupied / sizes) @ shares[:, own]
            populations.append(sample.generator.choice(cells, DRAWN_CELLS, p=odds / odds.sum()))
        return populations


def _from_root(atlas: Atlas, ages: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Every cell came from the earliest ones, and took its own pseudotime to get there."""
    roots = atlas.shares[:, atlas.sample.times == atlas.sample.times.min()].mean(1)
    waits = (ages - ages[:, None]).cpu().numpy().astype(np.float64)
    moved = torch.outer(roots, atlas.shares.mean(1)).cpu().numpy() * (waits > 0)
    return moved, moved * waits


def _couple(atlas: Atlas, paths: Paths) -> tuple[np.ndarray, np.ndarray]:
    """Sum the plans between each condition's consecutive times, for `Paths.generator`."""
    sample, shares = atlas.sample, atlas.shares.cpu().numpy()
    moved, waits = np.zeros((2, len(shares), len(shares)))
    conditions = np.array([arm.condition for arm in sample.libraries.grouping.arms])[sample.arm]
    for condition in np.unique(conditions):
        own = conditions == condition
        cells = {t: np.flatnonzero(own & (sample.times == t)) for t in set(sample.times[own])}
        cells.setdefault(sample.times.min(), sample.earliest(sample.arm[own][0]))
        for before, after in pairwise(sorted(cells)):
            ends = (shares[:, cells[time]].mean(1) for time in (before, after))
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


def _measured(atlas: Atlas) -> Tensor | None:
    """Return the metacells' mean velocities in x per unit of model time, NaN where unknown."""
    sample = atlas.sample
    if sample.cells.velocities is None:
        return None
    given = sample.tensor(sample.cells.velocities[:, sample.rows])
    known = (~given.isnan()).float() @ atlas.shares.T
    means = given.nan_to_num() @ atlas.shares.T / known
    return torch.where(known >= FEWEST_MEASURED, means / sample.slopes(atlas.states), torch.nan)
