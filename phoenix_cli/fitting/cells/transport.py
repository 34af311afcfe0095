"""A first estimate of each metacell's velocity, from the times or from measured velocities.

Consecutive times are coupled by unbalanced optimal transport, since groups of cells grow at
different rates. A pseudotime is not, or cells at the end of a short branch would be sent on to a
long one. Cells travel from metacell to metacell, so they pass through the states between.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.data.values.cells import count_slopes
from phoenix_cli.fitting.cells.atlas import Atlas
from phoenix_cli.fitting.cells.paths import Paths
from phoenix_cli.fitting.cells.sample import Sample

# Both relative to the mean squared length of the paths between two times' cells.
BLUR, GROWTH_COST = 0.02, 5.0
SINKHORN_ROUNDS = 200
LIFETIMES = (
    6.0  # in the course. With more, the field's small errors swamp the slow cells' velocities
)
LEAST_SLOPE = 0.1
FEWEST_MEASURED = 3  # cells of a metacell with a velocity for a gene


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


def estimate_flow(sample: Sample, atlas: Atlas) -> Flow:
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


def earliest_cells(sample: Sample, arm: int) -> np.ndarray:
    """Return the cells that an arm starts from: its own, else its condition's, else any."""
    grouping = sample.libraries.grouping
    first = sample.times == sample.times.min()
    conditions = np.array([each.condition for each in grouping.arms])
    alike = (conditions[sample.arm] == conditions[arm]) | grouping.shared[sample.library]
    plain = ~grouping.perturbed[sample.library]
    choices = (sample.arm == arm, alike & plain, plain, alike, first)
    return np.flatnonzero(next(first & each for each in choices if (first & each).any()))


def _from_root(sample: Sample, atlas: Atlas, ages: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Every cell came from the earliest ones, and took its own pseudotime to get there."""
    roots = atlas.shares[:, sample.times == sample.times.min()].mean(1)
    waits = (ages - ages[:, None]).cpu().numpy().astype(np.float64)
    moved = torch.outer(roots, atlas.shares.mean(1)).cpu().numpy() * (waits > 0)
    return moved, moved * waits


def _couple(sample: Sample, atlas: Atlas, paths: Paths) -> tuple[np.ndarray, np.ndarray]:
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


def _measured(sample: Sample, atlas: Atlas) -> Tensor | None:
    """Return the metacells' mean velocities in x per unit of model time, NaN where unknown."""
    if sample.cells.velocities is None:
        return None
    given = sample.tensor(sample.cells.velocities[:, sample.rows])
    known = (~given.isnan()).float() @ atlas.shares.T
    means = given.nan_to_num() @ atlas.shares.T / known
    states = atlas.metacells.states.cpu().numpy()
    slopes = sample.tensor(count_slopes(states, sample.dataset.scaling, sample.cells.transform))
    return torch.where(known >= FEWEST_MEASURED, means / slopes, torch.nan)
